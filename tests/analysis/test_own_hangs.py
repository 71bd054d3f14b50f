"""Where the ranks of ringcheck's own launches stood."""

from pathlib import Path

from ringcheck.analysis.own_hangs import hang_of_positions, hang_of_stacks
from ringcheck.model.bench.engine import Position
from ringcheck.model.launch.stacks import Frame, Stack
from ringcheck.runner.hang_evidence import HangEvidence


def stack(process, function):
    return Stack(process, (Frame("main", "", False), Frame(function, "", False)))


def rows(hang):
    return {
        row.ranks: (*(cell and cell.state for cell in row.cells), row.note)
        for row in hang.groups[0].rows
    }


def test_processes_are_set_against_the_steps_of_the_engine():
    positions = {0: Position(8, "calling", busy=True), 1: Position(7, "filling", busy=False)}
    hang = hang_of_positions(positions, {2}, range(4), ["a", "b"], lambda p: (2 * p, 2 * p + 1))
    assert [column.name for column in hang.groups[0].columns] == ["a", "b: filling", "b: calling"]
    assert rows(hang) == {
        (0, 1): ("finished", "finished", "here", "using the CPU"),
        (2, 3): ("finished", "here", "missing", "asleep"),
        (4, 5): ("finished", "finished", "finished", None),
        (6, 7): ("finished", "unknown", "unknown", "did not answer"),
    }
    assert (hang.ranks, hang.held, hang.free) == (8, (0, 1, 2, 3), (4, 5))


def test_stacks_say_where_a_rank_is_and_not_how_far_it_came():
    stacks = [stack(0, "MPI_Bcast"), stack(1, "pause"), stack(2, "MPI_Bcast"), stack(3, "read")]
    hang = hang_of_stacks([*stacks, Stack(4, problem="it has ended")], finished={3})
    assert [column.name for column in hang.groups[0].columns] == ["pause", "MPI_Bcast"]
    assert rows(hang) == {
        (0, 2): (None, "here", None),
        (1,): ("here", None, None),
        (3,): (None, None, "had finished"),
        (4,): ("unknown", "unknown", "it has ended"),
    }


def test_without_frames_there_is_no_picture():
    assert hang_of_stacks([Stack(0), Stack(1)]) is None


def test_the_stacks_begin_with_the_suspects_even_where_others_look_the_same():
    stacks = [stack(0, "read"), *(stack(process, "MPI_Bcast") for process in (1, 2, 3, 4))]
    seen = HangEvidence(Path("stacks.txt"), [], None, [], stacks, {}, lambda process: (process,))
    seen.save_stacks([3, 4])
    heads = [line for line in Path("stacks.txt").read_text().splitlines() if line.endswith(":")]
    assert heads == ["ranks 3-4:", "rank 0:", "ranks 1-2:"]
