"""`ringcheck compare` on runs of tests."""

import json
from pathlib import Path

import pytest

from ringcheck.model.run.events import CasesPlanned, FindingMade, RunEnded
from ringcheck.model.run.findings import Finding
from support.cli import in_process, read_result, ringcheck
from support.records import case, sweep, write_run

FINE = case("fine")


def compare(*flags, baseline="old", candidate="new", **options):
    return in_process(
        "compare", "--baseline", baseline, "--candidate", candidate, *flags, **options
    )


@pytest.mark.parametrize(
    ("before", "now", "line", "status"),
    [
        ("passed", "failed", "new failure", 1),
        ("flaky", "timed_out", "new failure", 1),
        ("passed", "not_run", "new failure", 1),
        ("skipped", "crashed", "new failure", 1),
        ("not_run", "failed", "new failure", 1),
        (None, "failed", "new failure", 1),
        ("failed", "crashed", "old failure", 0),
        ("known_failure", "failed", "old failure", 0),
        ("failed", "passed", "fixed", 0),
        ("known_failure", "unexpected_pass", "fixed", 0),
        ("passed", None, "vanished", 0),
        ("failed", "skipped", "vanished", 0),
        ("passed", "known_failure", "vanished", 0),
        ("skipped", None, None, 0),
        (None, "passed", None, 0),
        ("known_failure", "known_failure", None, 0),
    ],
)
def test_only_a_new_failure_fails(before, now, line, status):
    write_run("old", FINE, *[case("test", before)] * bool(before))
    write_run("new", FINE, *[case("test", now)] * bool(now))
    _, *listed, _ = compare(expect=status).stdout.splitlines()
    assert [each.partition(" test (unit)")[0] for each in listed] == [line] * bool(line)


def test_much_slower_takes_both_a_factor_and_some_time():
    times = {"slow": (1, 2.5), "tiny": (0.001, 0.1), "long": (60, 100), "untimed": (None, 9)}
    for side, name in enumerate(("old", "new")):
        write_run(name, *(case(id, seconds=pair[side]) for id, pair in times.items()))
    assert compare().stdout.splitlines()[1:] == [
        "slower slow (unit): 1.00 s became 2.50 s",
        "PASSED: no new failure, 1 much slower",
    ]


@pytest.mark.parametrize(
    ("events", "options", "status", "reason"),
    [
        ([FINE], {}, 3, "no result of 1 suite of the baseline: mpi"),
        ([FINE, case("x", "skipped", "mpi")], {}, 3, "no result of 1 suite"),
        ([case("a"), case("b", suite="mpi")], {}, 3, "no test has a result on both sides"),
        ([], {"end": RunEnded(at=1, refusal="no such file")}, 3, "was refused: no such file"),
        ([FINE, case("x", suite="mpi")], {"end": False}, 1, "did not run to its end"),
        ([FINE, case("x", suite="mpi")], {"shard": "1/2"}, 1, "shard 2 of 2 is missing"),
        ([CasesPlanned(suite="unit", ids=("fine",))], {}, 1, "1 new failure"),
        (
            [
                FINE,
                case("x", suite="mpi"),
                FindingMade(finding=Finding.of("wrong_library", "pip's")),
            ],
            {},
            1,
            "pip's",
        ),
    ],
)
def test_missing_evidence_is_no_pass(events, options, status, reason):
    write_run("old", FINE, case("x", suite="mpi"))
    write_run("new", *events, **options)
    assert reason in compare(expect=status).stdout.splitlines()[-1]


def test_a_few_tests_that_are_left_do_not_speak_for_the_rest():
    write_run("old", FINE, case("a"), case("b"))
    write_run("new", FINE, case("a", "skipped"))
    assert "no result of 2 of the baseline's 3 tests" in compare(expect=3).stdout


@pytest.mark.parametrize("content", ["", "<testsuites/>"])
def test_an_empty_report_among_others_is_missed(content):
    write_run("old", FINE)
    write_run("new/run", FINE)
    Path("new/more.xml").write_text(content)
    assert "more.xml lists no test" in compare(expect=3).stdout


def test_a_baseline_that_never_began_excuses_nothing():
    write_run("old", end=RunEnded(at=1, refusal="no such file"))
    write_run("new", FINE)
    assert "no test has a result on both sides" in compare(expect=3).stdout


def test_shards_count_together_and_one_may_be_set_against_itself():
    for night, status in (("old", "passed"), ("new", "failed")):
        write_run(f"{night}/1", FINE, shard="1/2")
        write_run(f"{night}/2", case("test", status), shard="2/2")
    assert "1 new failure" in compare(expect=1).stdout
    compare(baseline="old/1", candidate="new/1")


def test_of_several_results_the_worst_counts():
    write_run("old", FINE)
    write_run("new/a", case("fine", "failed"))
    write_run("new/b", FINE)
    compare(expect=1)


def test_junit_files_of_other_runners():
    def junit(name, *failing):
        crash = "<failure>Segmentation fault</failure>"
        cases = "".join(
            f'<testcase name="{id}">{crash * (id in failing)}</testcase>' for id in "abc"
        )
        Path(name).write_text(f'<testsuite name="unit">{cases}</testsuite>')

    junit("old", "a")
    junit("new", "a")
    assert "no new failure, 1 old failure" in compare().stdout
    junit("new", "a", "b")
    assert "new failure b" in compare(expect=1).stdout
    Path("new").write_text(Path("old").read_text()[:-40])
    assert "PASSED" not in compare(expect=1).stdout
    Path("new").write_text("no report")
    assert "the candidate has no tests" in compare(expect=2).stderr


def test_json_and_a_run_directory_agree():
    write_run("old", FINE, case("broke"), case("old", "failed"))
    write_run("new", FINE, case("old", "failed"), case("broke", "failed", output="why"))
    sides = ("--baseline", "old", "--candidate", "new")
    printed = json.loads(ringcheck("compare", *sides, "--json", expect=1).stdout)
    assert "new failure broke" in compare("--out", "both", expect=1).stdout
    stored = read_result("both")
    assert printed["reason"] == "1 new failure, 1 old failure"
    assert all(printed[key] == stored[key] for key in printed)
    assert "new failure broke" in in_process("report", "both", expect=1).stdout
    assert "why" in Path("both/summary.md").read_text()


def test_tests_are_not_taken_for_a_benchmark_that_died():
    write_run("old", case("all_reduce", "crashed"), command="bench")
    write_run("new", case("all_reduce"), *sweep(), command="bench")
    assert "has no benchmark" in compare(expect=2).stderr
