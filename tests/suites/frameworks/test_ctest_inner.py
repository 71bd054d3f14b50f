"""CTest tests that are whole test programs."""

import sys
from pathlib import Path

import pytest

from support.frameworks import AGES, Run, catch2_binary, cmake_project, gtest_binary, quirky_binary

SKIP_RULE = r"SKIP_REGULAR_EXPRESSION [=[\[  SKIPPED \]]=]"  # that of gtest_discover_tests
# By name: the script, its properties, the status, and words of the reason.
ENTRIES = {
    "fine": ("$G=Shared.*:Faults.Skips", "", "passed", ""),
    "no_match": ("$G=Sharde.*", "", "failed", "ran no test"),
    "no_match_in_colour": ("$G=Sharde.* --gtest_color=yes", "", "failed", "ran no test"),
    "no_match_in_brief": ("$G=Sharde.* --gtest_brief=1", "", "failed", "ran no test"),
    "no_match_unheard": ("$G=Sharde.* >/dev/null", "", "failed", "ran no test"),
    "no_match_by_rule": ("$G=Sharde.*", "PASS_REGULAR_EXPRESSION PASSED", "failed", "ran no test"),
    "no_match_in_second": ("$G=Shared.* && $G=Sharde.*", "", "failed", "ran no test"),
    "bad_flag": ("$G=Shared.* --gtest_shufle", "", "failed", "usage"),
    "skips": ("$G=Faults.Skips", "", "skipped", "1 test skipped"),
    "skips_in_brief": ("$G=Faults.Skips --gtest_brief=1", "", "skipped", "skipped"),
    "skips_tagged": ("$G=Faults.Skips | sed 's/^/[1,0]<stdout>:/'", "", "skipped", "skipped"),
    "skips_unheard": ("QUIET=1 $G=Faults.Skips", "", "skipped", "skipped"),
    "skips_globally": ("FAULT='global skip' $G=Shared.*", "", "skipped", "skipped"),
    "disabled": ("$G=Faults.DISABLED_Off", "", "skipped", "disabled"),
    "fails": ("$G=Faults.Fails:Shared.*:Odd.NeedsA*", "", "failed", "Faults.Fails, Odd.NeedsA"),
    "fails_unnoticed": ("$G=Faults.Fails; true", "", "failed", "Faults.Fails failed"),
    "fails_by_rule": (
        "$G=Faults.Fails",
        "PASS_REGULAR_EXPRESSION PASSED",
        "failed",
        "Faults.Fails",
    ),
    "fails_and_skips": ("$G=Faults.Fails:Faults.Skips", SKIP_RULE, "failed", "Faults.Fails"),
    "fails_globally": ("FAULT='global assert' $G=Shared.*", SKIP_RULE, "failed", ""),
    "fails_in_tear_down": ("FAULT='teardown expect' $G=Shared.*; true", "", "failed", ""),
    "fails_in_tear_down_unheard": (
        "QUIET=1 FAULT='teardown expect' $G=Shared.*; true",
        "",
        "failed",
        "tear-down",
    ),
    "fails_as_it_must": ("$G=Faults.Fails", "WILL_FAIL ON", "passed", ""),
    "fails_as_matched": ("$G=Faults.Fails", "PASS_REGULAR_EXPRESSION FAILED", "passed", ""),
    "exits": ("$G=Faults.Exits", "", "crashed", "in Faults.Exits"),
    "segfaults": ("exec $G=Faults.Segfaults", "", "crashed", "in Faults.Segfaults"),
    "hangs": ("exec $G=Faults.Hangs", "", "timed_out", "in Faults.Hangs"),
    "isolates": ("$G=Isolated.Child*", "", "passed", ""),
    "redirects": ("REDIRECT=dup2 $QUIRKS --gtest_filter=*Naps*", "", "passed", ""),
    "catch2_fine": ("$CATCH2 passes", "", "passed", ""),
    "catch2_no_match": ("$CATCH2 absent; true", "", "failed", "ran no test"),
    "catch2_fails": ("$CATCH2 passes,fails", "", "failed", ": fails failed"),
    "catch2_fails_unnoticed": ("$CATCH2 passes,fails | cat", "", "failed", "fails failed"),
    "catch2_may_fail": ("$CATCH2 [fine]", "", "passed", ""),
    "plain": ("echo OK; echo 'FAILED: 0'; echo 'wrote a.py in 0.1s'", "", "passed", ""),
}
PYTHON_TESTS = """
import unittest
class Ring(unittest.TestCase):
    def test_passes(self): pass
    def test_fails(self): self.fail()
    def test_skips(self): self.skipTest("no device")
"""
PYTHON_ENTRIES = {
    f"{runner}_{name}": (f"{sys.executable} -B -m {runner} {target} {rest}", "", status, words)
    for runner, target in [("pytest", "../test_it.py"), ("unittest", "discover ..")]
    for name, rest, status, words in [
        ("fine", "-k passes", "passed", ""),
        ("skips", "-k skips", "skipped", "1 test skipped"),
        ("fails", "", "failed", "test_fails"),
        ("fails_unnoticed", "; true", "failed", "test_fails"),
        ("no_match", "-k absent; true", "failed", "ran no test"),
    ]
}


def project(entries):
    lines = []
    for name, (script, properties, *_) in entries.items():
        Path(f"{name}.sh").write_text(script)
        lines.append(f"add_test(NAME {name} COMMAND sh -f ../{name}.sh)")
        lines.append(f"set_tests_properties({name} PROPERTIES LABELS sh {properties})")
    return cmake_project("\n".join(lines))


def check(entries):
    run = Run("--ctest", project(entries), "-j", 2, expect=1)
    assert run.statuses == {name: status for name, (*_, status, _) in entries.items()}
    for name, (*_, words) in entries.items():
        assert words in (run.cases[name]["reason"] or ""), name


@pytest.mark.parametrize("age", AGES)
def test_an_entry_is_judged_by_the_tests_inside_it(age, monkeypatch):
    monkeypatch.setenv("G", f"{gtest_binary(age)} --gtest_filter")
    monkeypatch.setenv("QUIRKS", str(quirky_binary(age)))
    monkeypatch.setenv("CATCH2", str(catch2_binary(age)))
    check(ENTRIES)
    assert not list(Path("run/logs").rglob("*.json"))


def test_so_is_one_that_runs_python_s_tests():
    Path("test_it.py").write_text(PYTHON_TESTS)
    check(PYTHON_ENTRIES)


def test_catch2_3_may_be_told_to_exit_with_0_after_skipping():
    entries = {"all": (f"{catch2_binary('new')} skips --allow-running-no-tests", "")}
    assert Run("--ctest", project(entries), expect=3).statuses == {"all": "skipped"}


@pytest.mark.parametrize("output", ["xml", "xml:own.xml", "json:own.json", "xml:reports/"])
@pytest.mark.parametrize("by_flag", [True, False])
def test_an_entry_s_own_report_tells_a_redirection_from_an_exit(by_flag, output):
    flag, variable = (
        (f"--gtest_output={output}", "A=B") if by_flag else ("", f"GTEST_OUTPUT={output}")
    )
    build = cmake_project(f"""
        add_test(NAME t COMMAND {quirky_binary()} --gtest_filter=*Wrong* {flag})
        set_tests_properties(t PROPERTIES ENVIRONMENT {variable})
    """)
    Path("journal.tried").touch()
    assert Run("--ctest", build, "--env=REDIRECT=dup2").statuses == {"t": "passed"}
    assert [*build.rglob("*.xml"), *build.glob("own.json")]

    Path("journal.tried").unlink()
    run = Run("--ctest", build, "--env=REDIRECT=dup2", "--env=FAULT=exit", expect=1)
    assert run.statuses == {"t": "crashed"}


def test_entries_that_only_skip_give_no_verdict():
    Path("test_it.py").write_text("import pytest\ndef test_it(): pytest.skip()")
    entries = {
        "gtest": (f"{gtest_binary()} --gtest_filter=Faults.Skips", ""),
        "pytest": (f"{sys.executable} -m pytest ../test_it.py", ""),
    }
    assert Run("--ctest", project(entries), expect=3).statuses == dict.fromkeys(entries, "skipped")


def test_inherited_variables_drop_no_inner_test(monkeypatch):
    monkeypatch.setenv("GTEST_TOTAL_SHARDS", "2")
    monkeypatch.setenv("GTEST_SHARD_INDEX", "0")
    build = project({"all": (f"{gtest_binary()} --gtest_filter=Shared.One:Faults.Fails", "")})
    assert Run("--ctest", build, expect=1).statuses == {"all": "failed"}
