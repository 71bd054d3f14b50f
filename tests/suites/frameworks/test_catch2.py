import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.cli import is_alive
from support.frameworks import AGES, Run, catch2_binary, journal, listed, noted_pids, refusal

NAMES = [
    *("a", "b", "a,b", "~a", "exclude:a", "star*", "starlight", "*light", "Case", "case"),
    *("[not a tag", "#hash", "-dash", "\"quoted\" 'name'", "back\\slash", "<xml> & größe"),
    "a name that is much longer than the eighty columns at which Catch2 wraps the lines of its "
    "listing",
]


@pytest.fixture(params=AGES)
def binary(request):
    return catch2_binary(request.param)


def profile(binary, include, exclude=()):
    entry = f"executable: {binary}, framework: catch2, include: {include}, exclude: {[*exclude]}"
    Path("ringcheck.yaml").write_text(f"profiles: {{p: {{tests: [{{{entry}}}]}}}}")
    return "p", "."


@pytest.mark.parametrize(("age", "workers"), [("system", 1), ("new", 1), ("new", 20)])
def test_each_fault_is_charged_to_its_test_and_the_rest_runs(age, workers):
    run = Run(*profile(catch2_binary(age), ["[faults]", "[fine]"]), "-j", workers, expect=1)

    assert run.statuses == {
        **dict.fromkeys(["passes", "may fail", "leaves a daemon"], "passed"),
        **dict.fromkeys(["fails", "prints bad bytes"], "failed"),
        **dict.fromkeys(["segfaults", "exits"], "crashed"),
        "hangs": "timed_out",
    }
    assert not run.findings
    assert "SIGSEGV" in run.cases["segfaults"]["reason"]
    assert "<" not in run.cases["hangs"]["output"]
    failure = run.cases["fails"]
    assert failure["reason"].endswith("CHECK 1 + 1 == 3 is 2 == 3")
    assert failure["output"].splitlines()[:3] == [
        "section: inner part",
        "said by the failing test",
        "some context",
    ]
    assert not any(map(is_alive, noted_pids()))
    assert len(list(ElementTree.parse("run/junit.xml").iter("testcase"))) == len(run.cases)
    again = subprocess.run(failure["rerun"], shell=True, capture_output=True, text=True)
    assert "test cases: 1 | 1 failed" in again.stdout


@pytest.mark.parametrize("workers", [1, 20])
def test_awkward_names_select_their_own_test(binary, workers):
    run = Run(*profile(binary, ["[names]"]), "-j", workers)

    assert run.statuses == dict.fromkeys(NAMES, "passed")
    runs = Counter(journal())
    assert runs.keys() == set(NAMES)
    assert {name for name in runs if runs[name] > 1} <= {"Case", "case"}  # Catch2 ignores case


def test_includes_add_up_and_excludes_take_away(binary):
    assert listed(*profile(binary, ["[fine]", "hidden", "star*"], ["[!mayfail]", "starlight"])) == [
        "hidden",
        "passes",
        "star*",
    ]
    assert "hidden" not in listed("--catch2", binary)
    assert "include '[fein]' matches no test" in refusal(*profile(binary, ["[fine]", "[fein]"]))


def test_a_suite_that_only_skips_denies_the_run_its_pass():
    binary = catch2_binary("new")
    entries = ", ".join(
        f"{{executable: {binary}, framework: catch2, name: {name}, include: [{name}]}}"
        for name in ("skips", "passes")
    )
    Path("ringcheck.yaml").write_text(f"profiles: {{p: {{tests: [{entries}]}}}}")
    run = Run("p", ".", expect=3)

    assert run.statuses == {"skips": "skipped", "passes": "passed"}
    assert run.cases["skips"]["reason"] == "no device"
    assert run.findings.keys() == {"nothing_tested"}
    Run("p", ".", "--allow-empty")
