import shlex
from datetime import date, timedelta
from pathlib import Path

import pytest

from support.copies import FRESH, library
from support.frameworks import (
    Run,
    catch2_binary,
    cmake_project,
    gtest_binary,
    journal,
    listed,
    refusal,
)

# In the form of rocRoller's test-profiles.yaml.
THREE_FRAMEWORKS = """
profiles:
  nightly:
    description: "A little of everything"
    tests:
    - executable: "test/ring"
      framework: "gtest"
      include:
      - "Shared.*:*/1?"
      exclude: ["*.Two"]
    - executable: "test/catch"
      framework: "catch2"
      include:
      - "[fine]"
      exclude:
      - "[!mayfail]"
    - executable: "ctest"
      framework: "ctest"
      include: []
      exclude: [["-LE", "GTEST|CATCH"]]
"""


@pytest.fixture
def build():
    Path("build/test").mkdir(parents=True)
    Path("build/test/ring").symlink_to(gtest_binary())
    return Path("build")


def write_suite(keys, above=""):
    entry = f"{{executable: test/ring, framework: gtest, {keys}}}"
    Path("ringcheck.yaml").write_text(f"{above}\nprofiles: {{p: {{tests: [{entry}]}}}}")


def test_a_profile_runs_three_frameworks_in_one_pool_and_a_dry_run_lists_just_that(build):
    cmake_project("""
add_test(NAME own COMMAND true)
add_test(NAME duplicate COMMAND false)
set_tests_properties(duplicate PROPERTIES LABELS GTEST)
""")
    (build / "test/catch").symlink_to(catch2_binary())
    Path("test-profiles.yaml").write_text(THREE_FRAMEWORKS)
    arguments = ("nightly", "--config", "test-profiles.yaml", "-j", 2)

    dry = Run(*arguments, "--dry-run").stdout.splitlines()
    assert not Path("run").exists()
    run = Run(*arguments, "-v")

    assert dry == [f"{case['suite']}\t{case['id']}" for case in run.result["cases"]]
    ring = ["Shared.One", "Many/Fine.Passes/10", "Many/Fine.Passes/11"]
    assert list(run.statuses) == [*ring, "passes", "own"]
    assert {job["worker"] for job in run.result["jobs"] if job["cases"]} == {1, 2}
    assert any(f"[G0{worker}] [       OK ] Shared.One" in run.stdout for worker in (1, 2))
    loads = run.stdout.partition("workers' seconds")[2].splitlines()
    assert loads[0].split() == ["workers", "processes", "total", "mean", "min", "max"]
    assert {line.split()[0] for line in loads[1:4]} == {"test/ring", "test/catch", "ctest"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "timout: 3",
            "ringcheck.yaml: profiles.p.tests[0]: unknown key 'timout'; did you mean 'timeout'?",
        ),
        ("timeout: soon", "profiles.p.tests[0].timeout: expected a plain number"),
        ("timeout: -1", "profiles.p.tests[0].timeout: expected a plain number > 0"),
        ("gpus: many", "profiles.p.tests[0].gpus: 'many' is neither"),
        ("known_failures: [{test: a, reason: b, expires: 1/2/27}]", "expires: write the date as"),
        ("ranks: 0", "profiles.p.tests[0].ranks"),
        ("include: [[gpu]]", "tests[0].include: expected a list of patterns; put quotes"),
        ("include: [Nothing.*]", "tests[0]: include 'Nothing.*' matches no test of test/ring"),
        ("env: {HIP_VISIBLE_DEVICES: 1}", "use the key 'gpus'"),
        (
            "known_failures: [{test: A.B}]",
            "known_failures[0]: add the key 'reason'",
        ),
    ],
)
def test_a_mistake_in_a_suite_names_its_place(build, keys, message):
    write_suite(keys)
    assert message in refusal("p")


def test_other_mistakes_offer_the_cure(build):
    assert "name a profile" in refusal()
    assert "--config" in refusal("smoke")
    Path("ringcheck.yaml").write_text(THREE_FRAMEWORKS.replace('"catch2"', "catch"))
    assert "unknown profile 'nigthly'; did you mean 'nightly'?" in refusal("nigthly")
    assert "tests[1].framework: unknown framework 'catch'; did you mean 'catch2'?" in refusal(
        "nightly"
    )
    write_suite("")
    assert "no build directory" in refusal("p", "elsewhere")
    assert "I from 1 to N" in refusal("p", "--shard", "0/2")
    assert "ARCH=N" in refusal("p", "--worker-cap", "gfx1201")
    assert "build holds no " in refusal("--replay", "build")


def test_a_suite_s_timeout_beats_the_settings_and_a_flag_beats_both(build):
    write_suite("include: [Odd.HangsSilently], timeout: 0.1", above="test: {timeout: 100}")
    assert Run("p", expect=1).cases["Odd.HangsSilently"]["reason"] == "did not finish in 0.1 s"
    assert "0.2 s" in Run("p", "--timeout", 0.2, expect=1).cases["Odd.HangsSilently"]["reason"]


def test_a_suite_s_environment_reaches_its_tests_and_its_rerun_command_but_not_the_record(build):
    write_suite("include: [Odd.NeedsASetting, Faults.Fails], env: {SPEED: slow, TOKEN: hunter2}")
    run = Run("p", expect=1)
    assert run.statuses == {"Odd.NeedsASetting": "passed", "Faults.Fails": "failed"}
    assert not any(b"hunter2" in p.read_bytes() for p in Path("run").rglob("*") if p.is_file())

    again = Run(*shlex.split(run.cases["Faults.Fails"]["rerun"])[2:], expect=1)
    assert again.statuses == {"Faults.Fails": "failed"}


def test_a_rerun_through_the_profile_keeps_library_ranks_and_variables(build):
    write_suite("include: [Faults.Fails], env: {TOKEN: hunter2}")
    flags = {f"--library={library(FRESH)}", "--ranks=1", "--env=NCCL_DEBUG=WARN"}
    rerun = Run("p", *flags, "--env", "KEY=hunter3", expect=1).cases["Faults.Fails"]["rerun"]
    assert flags <= set(shlex.split(rerun))
    assert "hunter" not in rerun


def test_a_suite_that_needs_more_gpus_than_there_are_has_no_verdict(build):
    write_suite("include: [Shared.One], gpus: 2")
    assert Run("p", expect=3).cases["Shared.One"]["reason"] == "needs 2 GPUs; found 0"


def test_known_failures_are_excused_until_they_expire_and_reported_when_they_pass(build):
    today = date.today()
    write_suite("known_failures: [{test: Shared.One, reason: was broken}]")
    entries = "known_failures:\n- {{test: 'Faults.*s', reason: bug 7, expires: {}}}"
    arguments = ("p", "--known-failures", "known.yaml", "--retries", 1, "--filter", "Shared.One")
    arguments += ("--filter", "Faults.Fails", "--filter", "Faults.Segfaults")

    Path("known.yaml").write_text(entries.format(today + timedelta(1)))
    run = Run(*arguments)
    assert run.statuses == {
        "Shared.One": "unexpected_pass",
        "Faults.Fails": "known_failure",
        "Faults.Segfaults": "known_failure",
    }
    assert "UNEXPECTED PASS Shared.One" in run.stdout

    Path("known.yaml").write_text(entries.format(today - timedelta(1)))
    run = Run(*arguments, expect=1)
    assert run.statuses["Faults.Fails"] == "failed"
    assert "known_failure_expired" in run.findings


def test_a_dry_run_of_a_missing_executable_fails_and_keeps_the_log(build, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    assert listed("--gtest", "build/test/ring", "--filter", "*.Two") == ["Shared.Two"]
    assert not list(Path().glob("ringcheck-*/logs"))
    run = Run("--gtest", "absent", "--dry-run", expect=1)
    assert "cannot list the tests of absent" in run.stderr
    assert list(Path().glob("ringcheck-*/logs/*.log"))


def test_a_profile_takes_gtest_s_filter(build):
    write_suite("include: ['Shared.*:Many/*-*.Two:Many/*/?']")
    assert listed("p") == ["Shared.One", "Many/Fine.Passes/10", "Many/Fine.Passes/11"]


def test_labels_narrow_ctest_and_what_a_profile_excludes_stays_out():
    labels = {"a": "gpu;quick", "b": "gpu;slow", "c": "gpu;broken", "d": "cpu;quick"}
    cmake_project(
        "".join(
            f"add_test(NAME {name} COMMAND true)\n"
            f'set_property(TEST {name} PROPERTY LABELS "{own}")\n'
            for name, own in labels.items()
        )
    )
    entry = "{executable: ctest, framework: ctest, exclude: [[-LE, broken]]}"
    Path("ringcheck.yaml").write_text(f"profiles: {{p: {{tests: [{entry}]}}}}")

    assert listed("--ctest", "build", "-L", "gpu", "--label", "qui") == ["a"]
    assert listed("--ctest", "build", "-LE", "slow", "--label-exclude", "cpu") == ["a", "c"]
    assert listed("p", "-LE", "slow") == ["a", "d"]
    assert "matches no test" in refusal("--ctest", "build", "-L", "none")
    assert "labels choose among CTest's tests" in refusal("--gtest", gtest_binary(), "-L", "gpu")


def test_a_suite_s_order_and_repeats_lose_to_the_command_line(build):
    write_suite("include: ['Many/*/1?'], order: declared, batch: test, repeat: 2, cwd: test")
    Run("p", "-j", 1)
    assert len({line.split()[0] for line in journal()}) == len(journal()) == 4
    Run("p", "--repeat", 1, "--batch", "suite", out="two")
    (pid, first), second = (line.split() for line in journal()[4:])
    assert [first, *second] == ["10", pid, "11"]
