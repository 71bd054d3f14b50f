"""Sets the ranks of one of ringcheck's own launches against the places in which they hung."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ringcheck.analysis.stacks import place_of
from ringcheck.model.bench.engine import Position
from ringcheck.model.launch.stacks import Stack
from ringcheck.model.run.hangs import (
    CallState,
    Hang,
    HangCell,
    HangColumn,
    HangGroup,
    Stand,
    rows_of,
)

RanksOf = Callable[[int], Sequence[int]]

_MAX_PLACES = 6


def hang_of_positions(
    positions: Mapping[int, Position],
    answered: Collection[int],
    processes: Iterable[int],
    work: Sequence[str],
    ranks_of: RanksOf,
) -> Hang:
    """`work` ends with what hung. All had finished the rest, and those that `answered` that too."""
    *earlier, current = work
    steps = sorted({position.step for position in positions.values()})[:_MAX_PLACES]
    names = [
        Counter(p.doing for p in positions.values() if p.step == step).most_common(1)[0][0]
        for step in steps
    ]

    def stand(process: int) -> Stand:
        before = (HangCell("finished"),) * len(earlier)
        if (own := positions.get(process)) is None:
            state: CallState = "finished" if process in answered else "unknown"
            note = None if process in answered else "did not answer"
            return before + (HangCell(state),) * (len(steps) or 1), note
        cells = (
            HangCell("here", None if own.doing == name else own.doing)
            if step == own.step
            else HangCell("finished" if step < own.step else "missing")
            for step, name in zip(steps, names, strict=True)
        )
        return (*before, *cells), "using the CPU" if own.busy else "asleep"

    columns = [*earlier, *([f"{current}: {name}" for name in names] or [current])]
    stands = {process: stand(process) for process in processes}
    return _hang(columns, stands, positions, answered, ranks_of)


def hang_of_stacks(
    stacks: Sequence[Stack],
    finished: Collection[int] = (),
    ranks_of: RanksOf = lambda process: (process,),
) -> Hang | None:
    """Returns None unless there are several processes, and a stack shows where one of them is."""
    places = {s.process: place_of(s) for s in stacks if s.frames and s.process not in finished}
    if not places or len(stacks) < 2:
        return None
    columns = [place for place, _ in Counter(places.values()).most_common(_MAX_PLACES)][::-1]

    def stand(stack: Stack) -> Stand:
        place = places.get(stack.process)
        cells = tuple(HangCell("here") if each == place else None for each in columns)
        if stack.process in finished:
            return cells, "had finished"
        if stack.stopped:
            return cells, "stopped by a signal"
        if place is None:
            return (HangCell("unknown"),) * len(columns), stack.problem
        return cells, None if place in columns else f"in {place}"

    return _hang(columns, {s.process: stand(s) for s in stacks}, places, finished, ranks_of)


def _hang(
    columns: Sequence[str],
    stands: Mapping[int, Stand],
    held: Iterable[int],
    free: Iterable[int],
    ranks_of: RanksOf,
) -> Hang:
    def ranks(processes: Iterable[int]) -> tuple[int, ...]:
        return tuple(rank for process in sorted(processes) for rank in ranks_of(process))

    by_rank = {rank: stand for process, stand in stands.items() for rank in ranks_of(process)}
    group = HangGroup(None, tuple(map(HangColumn, columns)), rows_of(by_rank))
    return Hang(ranks=max(by_rank) + 1, held=ranks(held), free=ranks(free), groups=(group,))
