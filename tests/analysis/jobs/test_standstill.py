"""Where the ranks of a hung job stood, from each kind of file."""

from pathlib import Path

import pytest

from support.cli import in_process, read_result
from support.jobs import Job, Op, cause_of, steps
from support.logs import RECORDED


def stands(group):
    """By rank, the state in each collective."""
    return {
        rank: {
            column.number: cell.state for column, cell in zip(group.columns, row.cells, strict=True)
        }
        for row in group.rows
        for rank in row.ranks
    }


def without_its_last_calls(size, rank, calls=11, **options):
    programs = [steps() for _ in range(size)]
    del programs[rank][calls:]
    return Job(programs, **options)


def test_a_recorded_rank_that_sleeps_is_behind_in_both_its_groups():
    hang = cause_of(RECORDED / "jobs" / "absent").hang
    done = dict.fromkeys((1, 2, 3), "finished")
    assert list(map(stands, hang.groups)) == [
        {peer: done | {4: "waiting"}, 3: done | {4: "missing"}} for peer in (1, 2)
    ]
    assert (hang.ranks, hang.held, hang.free, hang.more_groups) == (4, (0, 1, 2), (3,), 1)


def test_nothing_is_said_of_a_rank_without_a_record():
    folder = without_its_last_calls(4, 2).write("job", "short pickle")
    Path(folder, "trace_2").unlink()
    hang = cause_of(folder).hang
    assert set(stands(hang.groups[0])[2].values()) == {"unknown"}
    assert 2 not in hang.held + hang.free


def test_a_debug_log_does_not_show_that_a_call_finished():
    folder = without_its_last_calls(4, 2).write("job", "debug")
    hang = cause_of(folder).hang
    assert stands(hang.groups[0])[2] == {1: "entered", 2: "entered", 3: "entered", 4: "missing"}
    assert hang.free == ()


def test_another_call_is_named_in_its_cell():
    programs = [steps() for _ in range(4)]
    programs[2][11] = Op(0, "broadcast")
    [group] = cause_of(Job(programs).write("job", "pickle")).hang.groups
    assert group.columns[-1].name == "all_reduce of 1 float element"
    calls = {row.ranks: row.cells[-1].call for row in group.rows}
    assert calls == {(0, 1, 3): None, (2,): "broadcast of 4,096 float elements"}


def test_a_rank_waits_only_in_the_first_of_the_calls_that_it_has_queued():
    programs = [steps() for _ in range(8)]
    programs[5][10:12] = programs[5][11], programs[5][10]
    column, world = cause_of(Job(programs, ahead=2).write("job", "pickle")).hang.groups
    assert (stands(column)[5][4], stands(world)[5][4]) == ("queued", "waiting")
    assert (stands(column)[1][4], stands(world)[1][4]) == ("waiting", "queued")
    assert {row.ranks: row.note for row in world.rows}[1, 3, 7] == "waits in group 6"


@pytest.mark.parametrize("sources", ["pickle", "log"])
def test_of_many_groups_those_of_the_suspect_are_kept(sources):
    hang = cause_of(without_its_last_calls(64, 37, 9, width=8).write("job", sources)).hang
    assert all(37 in stands(group) for group in hang.groups)
    assert len(hang.groups) + hang.more_groups == 9
    assert len(hang.held) == 63


def test_report_gives_a_hung_job_the_cause_that_explain_gives():
    folder = without_its_last_calls(4, 2).write("job", "pickle")
    verdict = in_process("explain", folder, expect=1).stdout.splitlines()[-1]
    assert in_process("report", folder, "--out", "run", expect=1).stdout.splitlines()[-1] == verdict
    [finding] = read_result("run")["findings"]
    assert (finding["ranks"], finding["hang"]["free"]) == ([2], [2])
