import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.cli import is_alive
from support.frameworks import (
    AGES,
    FINE,
    FIXTURES,
    Run,
    gtest_binary,
    journal,
    listed,
    noted_pids,
    refusal,
)
from support.needs import missing

SHARED = ["Shared.One", "Shared.Two"]


@pytest.fixture(params=AGES)
def binary(request):
    return gtest_binary(request.param)


@pytest.mark.parametrize(("age", "workers"), [("system", 1), ("new", 1), ("system", 40)])
def test_each_fault_is_charged_to_its_test_and_the_rest_runs(age, workers):
    others = ("--exclude=Odd.*", "--exclude=Isolated.*")
    run = Run("--gtest", gtest_binary(age), *others, "-j", workers, expect=1)

    assert run.statuses == {
        **dict.fromkeys([*FINE, *SHARED, "Faults.LeavesADaemon"], "passed"),
        **dict.fromkeys(
            ["Faults.Fails", "Faults.PrintsBadBytes", "Faults.ImitatesMarks"], "failed"
        ),
        **dict.fromkeys(["Faults.Segfaults", "Faults.Exits"], "crashed"),
        **dict.fromkeys(["Faults.Skips", "Faults.DISABLED_Off"], "skipped"),
        "Faults.Hangs": "timed_out",
    }
    assert "SIGSEGV" in run.cases["Faults.Segfaults"]["reason"]
    assert "status 0" in run.cases["Faults.Exits"]["reason"]
    assert run.cases["Faults.Skips"]["reason"] == "no device"
    failure = run.cases["Faults.Fails"]
    assert failure["reason"].startswith("gtest_faults.cc:")
    assert failure["output"].startswith("said by the failing test")
    assert run.stdout.count("said by the failing test") == 1
    assert "\x1b" not in run.stdout
    assert len([line for line in journal() if not line.startswith("pid")]) == len(FINE)
    assert not any(map(is_alive, noted_pids()))
    junit = ElementTree.parse("run/junit.xml").getroot()
    assert len(list(junit.iter("testcase"))) == len(run.cases)
    assert "bad \\xff\\xfe" in junit.find(".//*[@name='Faults.PrintsBadBytes']/system-out").text

    again = subprocess.run(failure["rerun"], shell=True, capture_output=True, text=True)
    assert (again.returncode, again.stdout.count("[ RUN ")) == (1, 1)


@pytest.mark.parametrize(
    ("fault", "status", "exit_status"),
    [
        ("global assert", "failed", 1),
        ("global expect", "failed", 1),
        ("global skip", "skipped", 3),
        ("global segfault", "crashed", 1),
        ("global exit", "crashed", 1),
    ],
)
def test_a_bad_global_set_up_is_no_pass(binary, fault, status, exit_status):
    run = Run(
        "--gtest", binary, "--filter", "Many/*", "--env", f"FAULT={fault}", expect=exit_status
    )
    assert run.statuses == dict.fromkeys(FINE, status)


@pytest.mark.parametrize(
    ("fault", "status"),
    [("assert", "failed"), ("segfault", "crashed"), ("hang", "timed_out")],
)
def test_a_bad_suite_set_up_costs_only_that_suite(binary, fault, status, monkeypatch):
    monkeypatch.setenv("FAULT", f"suite {fault}")
    filters = ("--filter", "Many/*", "--filter", "Shared.*")
    run = Run("--gtest", binary, *filters, "-j", 1, expect=1)
    assert run.statuses == dict.fromkeys(FINE, "passed") | dict.fromkeys(SHARED, status)


@pytest.mark.parametrize("fault", ["expect", "segfault", "exit"])
def test_a_fault_after_the_last_test_fails_the_run(binary, fault):
    run = Run(
        "--gtest", binary, "--filter", "Shared.One", "--env", f"FAULT=teardown {fault}", expect=1
    )
    assert run.statuses == {"Shared.One": "passed"}
    assert Path(run.findings["fault_outside_tests"]["evidence"]["path"]).is_file()


def test_a_program_without_the_default_printer_is_judged_by_its_report(binary, monkeypatch):
    monkeypatch.setenv("QUIET", "1")
    filters = ("--filter=Shared.One", "--filter=Faults.Fails", "--filter=Faults.Skips")
    run = Run("--gtest", binary, *filters, expect=1)
    assert run.statuses == {
        "Shared.One": "passed",
        "Faults.Fails": "failed",
        "Faults.Skips": "skipped",
    }

    monkeypatch.setenv("FAULT", "global skip")
    assert Run("--gtest", binary, filters[0], expect=1).statuses == {"Shared.One": "not_run"}


@pytest.mark.parametrize(("age", "seed"), [("system", 1), ("new", 2), ("system", 3), ("new", 4)])
def test_a_test_that_runs_itself_in_a_child_gets_the_parent_s_result(age, seed):
    run = Run(
        "--gtest", gtest_binary(age), "--filter=Isolated.*", "-j", 1, "--seed", seed, expect=1
    )
    assert run.statuses == {
        "Isolated.ChildFails": "passed",
        "Isolated.ChildDies": "passed",
        "Isolated.ParentDies": "crashed",
    }
    assert not run.findings


def test_inherited_gtest_variables_drop_no_test(binary, monkeypatch):
    for name, value in {"SHARD_INDEX": 0, "TOTAL_SHARDS": 4, "FILTER": "x", "BRIEF": 1}.items():
        monkeypatch.setenv(f"GTEST_{name}", str(value))
    run = Run("--gtest", binary, "--filter", "Many/*", "--seed", 2**31)
    assert run.statuses == dict.fromkeys(FINE, "passed")


def test_suites_that_cannot_be_listed_fail_by_name_while_the_rest_runs():
    Path("dies").write_text("#!/bin/sh\necho no driver >&2\nexit 7\n")
    Path("dies").chmod(0o755)
    broken = (
        "--gtest=absent",
        "--gtest=dies",
        "--gtest=/bin/true",
        "--catch2=/bin/false",
        "--ctest=.",
    )
    run = Run("--gtest", gtest_binary(), *broken, "--filter", "Shared.*", expect=1)

    names = ["absent", "dies", "true", "false", Path.cwd().name]
    assert run.statuses == dict.fromkeys(SHARED, "passed") | dict.fromkeys(names, "failed")
    assert "No such file" in run.cases["absent"]["reason"]
    (log,) = (job["log"] for job in run.result["jobs"] if job["id"] == run.cases["dies"]["job"])
    assert Path("run", log).read_text().endswith("no driver\n")


def test_a_filter_that_matches_nothing_is_refused():
    assert "'Sharde.*' matches no test" in refusal(
        "--gtest", gtest_binary(), "--filter", "Shared.*", "--filter", "Sharde.*"
    )
    assert not journal()


def test_googletest_s_samples_give_the_results_of_a_direct_run():
    folder = Path("/usr/src/googletest/googletest/samples")
    if not folder.is_dir():
        missing("googletest's samples are not installed (package googletest)")
    sources = [FIXTURES / "samples.cc"]
    samples = gtest_binary("system", "samples", sources, f"-I{folder}", "-lgtest_main")
    subprocess.run([samples, "--gtest_output=json:direct.json"], check=True, capture_output=True)
    direct = {
        f"{suite['name']}.{test['name']}": "failed" if "failures" in test else "passed"
        for suite in json.loads(Path("direct.json").read_text())["testsuites"]
        for test in suite["testsuite"]
    }

    assert len(direct) > 40
    assert Run("--gtest", samples, "-j", 3).statuses == direct
    assert listed("--gtest", samples) == list(direct)
