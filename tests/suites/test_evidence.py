"""What a run has not shown is named, and never counts towards its pass."""

import sys
from pathlib import Path

import pytest

from support.copies import FRESH, SHARED, STALE, library, linked_caller
from support.frameworks import Run, cmake_project, gtest_binary, listed, refusal

CALLS = """
import ctypes, os, pytest
def test_it():
    ctypes.CDLL(os.environ["EXTENSION"]).all_reduce()
"""


def suites(**tests):
    for name, text in tests.items():
        Path(f"{name}.py").write_text(text)
    return "--python", sys.executable, *(f"--pytest={name}.py" for name in tests)


def messages(run, code):
    return [finding["message"] for finding in run.result["findings"] if finding["code"] == code]


@pytest.fixture
def on_library(monkeypatch):
    monkeypatch.setenv("EXTENSION", str(linked_caller(library(STALE), *SHARED, name="libext.so")))
    return "--library", library(FRESH)


def test_a_suite_that_never_calls_the_library_is_named(on_library):
    run = Run(*suites(test_calls=CALLS, test_idle="def test_it(): pass"), *on_library)
    (message,) = messages(run, "library_unused")
    assert message.startswith("test_idle.py: no call was bound to")
    assert message in " ".join(run.stdout.split())
    assert len(run.result["jobs"]) == 3  # one listing for both


def test_a_rank_that_calls_it_in_only_one_suite_is_named(on_library):
    only_first = CALLS.replace("    ctypes", "    os.environ['RINGCHECK_RANK'] == '1' or ctypes")
    run = Run(*suites(test_all=CALLS, test_first=only_first), *on_library, "--ranks", 2)
    (message,) = messages(run, "library_unused")
    assert message.startswith("test_first.py on 2 ranks: no call of rank 1")


def test_calls_of_tests_that_did_not_pass_prove_nothing(on_library):
    tests = suites(test_calls=CALLS + "    pytest.xfail()", test_idle="def test_it(): pass")
    assert "in the tests that passed" in Run(*tests, *on_library, expect=1).result["reason"]


def test_a_known_failure_that_matches_no_test_is_named():
    entries = ("Faults.Fails", "*::test_it", "Faults.Renamed", "test_it")
    Path("known.yaml").write_text(
        "known_failures:\n" + "".join(f"- {{test: '{test}', reason: r}}\n" for test in entries)
    )
    flags = ("--gtest", gtest_binary(), "--known-failures=known.yaml", "--filter=Shared.One")
    run = Run(*suites(test_a="def test_it(): pass"), *flags)
    assert messages(run, "known_failure_unmatched") == [
        f"the known failure {test} matches no test" for test in entries[2:]
    ]
    assert not Run("--replay", "run").findings
    assert not Run(*suites(test_a="def broken("), *flags, expect=1).findings


def test_a_profile_s_known_failure_must_match_in_its_own_suite():
    known = "framework: pytest, known_failures: [{test: '*::test_a', reason: r}]"
    suites(test_a="def test_a(): pass", test_b="def test_b(): pass")
    tests = ", ".join(f"{{executable: test_{name}.py, {known}}}" for name in "ab")
    Path("ringcheck.yaml").write_text(f"profiles: {{p: {{tests: [{tests}]}}}}")
    assert len(messages(Run("p"), "known_failure_unmatched")) == 1


def test_a_known_failure_among_skips_does_not_make_a_suite_tested():
    idle = "import pytest\ndef test_a(): pytest.skip()\ndef test_b(): pytest.xfail()"
    run = Run(*suites(test_fine="def test_it(): pass", test_idle=idle), expect=3)
    assert "test_idle.py was skipped or is a known failure" in run.result["reason"]


def test_a_suite_that_no_shard_can_run_gives_no_shard_a_verdict():
    tests = suites(test_idle="import pytest; pytest.importorskip('absent')")
    for shard in ("1/2", "2/2"):
        flags = ("--gtest", gtest_binary(), "--filter=Many/*", "--filter=test_idle.py")
        assert "test_idle.py" in Run(*tests, *flags, "--shard", shard, expect=3).result["reason"]


def test_a_dry_run_has_no_verdict_where_a_suite_has_no_tests():
    Run(*suites(test_fine="def test_it(): pass", test_empty=""), "--dry-run", expect=3)


def test_bazel_s_inherited_filter_drops_no_test(monkeypatch):
    everything = listed("--gtest", gtest_binary())
    monkeypatch.setenv("TESTBRIDGE_TEST_ONLY", "Shared.*")
    assert listed("--gtest", gtest_binary()) == everything


def test_a_run_that_ended_while_listing_cannot_be_repeated_in_part():
    late = "{executable: late, framework: gtest, include: [Shared.*]}"
    typo = f"{{executable: {gtest_binary()}, framework: gtest, include: [Typo]}}"
    Path("ringcheck.yaml").write_text(f"profiles: {{p: {{tests: [{late}, {typo}]}}}}")
    assert "matches no test" in refusal("p", ".")
    Path("late").symlink_to(gtest_binary())
    assert "before its tests were listed" in refusal("--rerun-failed", "run")


def test_fixtures_that_pass_do_not_make_a_suite_tested():
    build = cmake_project("""
        add_test(NAME start COMMAND true)
        add_test(NAME stop COMMAND true)
        add_test(NAME use COMMAND false)
        set_tests_properties(start PROPERTIES FIXTURES_SETUP server)
        set_tests_properties(stop PROPERTIES FIXTURES_CLEANUP server)
        set_tests_properties(use PROPERTIES FIXTURES_REQUIRED server SKIP_RETURN_CODE 1)
    """)
    assert "was skipped" in Run("--ctest", build, expect=3).result["reason"]


def test_inherited_optimisation_removes_no_assertion(monkeypatch):
    Path("helper.py").write_text("def check(): assert 1 + 1 == 3")
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    Run(*suites(test_a="import helper\ndef test_it(): helper.check()"), expect=1)
