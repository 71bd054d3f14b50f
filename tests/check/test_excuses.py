"""A known failure excuses what it names, and nothing that was seen beside it."""

import pytest

from ringcheck.check.generate import Generator
from ringcheck.model.check.program import Call, Program, Step
from support.check import check, check_faulty, faulty_mpi, known, statuses
from support.cli import in_process, read_result

TAIL = "all_reduce, sum, 100 floats, *not written"
LARGE, BROADCAST = Call(count=777), Call(collective="broadcast", count=1)


@pytest.fixture
def search(monkeypatch):
    """Makes each call a program of its own. The other areas are not run, which fails the run."""

    def run(faults, excused, *calls):
        programs = [(Program(ranks=1, steps=(Step(calls=(call,)),)), False) for call in calls]
        monkeypatch.setattr(Generator, "programs", lambda _: programs)
        library = ("--library", faulty_mpi(), "--env", f"FAULTS={faults}", "--ranks", 1)
        in_process("check", *library, *known(excused), "--out", "run", expect=1)
        return read_result("run")

    return run


def errors(result):
    return [finding["code"] for finding in result["findings"] if finding["severity"] == "error"]


def excused(result):
    return sorted((fault["area"], fault["is_known"]) for fault in result["check"]["faults"])


def test_a_known_area_passes():
    result = check_faulty("tail", *known("all_reduce"), seconds=6, expect=0)
    assert statuses(result)["all_reduce"] == "known_failure"


def test_a_known_fault_excuses_no_other_in_its_area():
    result = check_faulty("tail,input", *known("all_reduce, sum, *not written"))
    is_known = {fault["summary"][-7:]: fault["is_known"] for fault in result["check"]["faults"]}
    assert is_known == {"written": True, " rank 1": False}
    assert statuses(result)["all_reduce"] == "failed"


def test_an_entry_that_matches_nothing_is_named():
    result = check("--seconds", 0.001, *known("allreduce"), expect=1)
    assert [finding["code"] for finding in result["findings"]] == ["known_failure_unmatched"]


def test_an_expired_entry_excuses_nothing():
    result = check_faulty("tail", *known("all_reduce", expires="2020-01-01"), seconds=0.5)
    assert statuses(result)["all_reduce"] == "failed"
    assert "known_failure_expired" in [finding["code"] for finding in result["findings"]]


@pytest.mark.parametrize(
    ("fault", "calls"),
    [
        ("tail", [BROADCAST, LARGE]),
        ("sometimes", [*[LARGE] * 40, BROADCAST]),
        ("sometimes", [*[LARGE] * 40, *[Call(collective="gather", count=1)] * 9, BROADCAST]),
    ],
    ids=["before", "right_after", "long_after"],
)
def test_a_failure_that_shows_once_is_not_put_down_to_a_known_fault(search, fault, calls):
    result = search(f"{fault},once", "all_reduce", *calls)
    assert excused(result) == [("all_reduce", True), ("broadcast", False)]


def test_a_known_fault_of_large_calls_excuses_none_of_small_calls(search):
    result = search("tail,after_broadcast", TAIL, LARGE, BROADCAST, Call(count=1))
    assert excused(result) == [("all_reduce", False), ("all_reduce", True)]


def test_a_crash_that_only_shrinking_meets_is_a_fault(search):
    assert errors(search("tail,pair", TAIL, LARGE))[0] == "rank_died"


def test_a_crash_in_the_shutdown_of_an_earlier_launch_counts(search):
    result = search("tail,corrupt", TAIL, LARGE)
    assert "shutdown" in result["reason"]


def test_the_shutdown_is_tried_even_if_a_known_fault_has_ended_the_ranks(search):
    result = search("error,shutdown", "all_reduce", LARGE)
    assert "shutdown" in result["reason"]


def test_a_search_that_known_faults_have_cut_short_does_not_pass(search, monkeypatch):
    monkeypatch.setattr("ringcheck.check.search.MAX_FAULTS", 1)
    assert errors(search("tail", TAIL, LARGE)) == ["too_many_faults"]
