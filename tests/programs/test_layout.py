"""Lays out generated programs for all ranks, and holds the ranks' views against each other."""

from itertools import islice, pairwise

import pytest

from ringcheck.check.generate import Generator
from ringcheck.model.check.calls import COLLECTIVES, TYPES
from ringcheck.model.check.program import Call, Communicator, Program, Step
from ringcheck.programs.layout import GUARD, PAGE, lay_out
from ringcheck.programs.mpi import Mpi
from ringcheck.programs.nccl import Nccl

DIALECTS = {"mpi": Mpi(Mpi.functions), "nccl": Nccl(Nccl.functions)}
DATA = ("input", "consumed", "output")


@pytest.fixture(
    scope="module", params=[(name, ranks) for name in DIALECTS for ranks in (1, 2, 5)], ids=str
)
def steps(request):
    """Each step of some programs, with its layout on every rank."""
    name, ranks = request.param
    dialect = DIALECTS[name]
    programs = islice(Generator(dialect.offer(1), ranks, 1 << 20, seed=ranks).programs(), 30)
    return [
        (program, step, [lay_out(program, step, r, dialect.conventions) for r in range(ranks)])
        for program, _ in programs
        for step in program.steps
    ]


def parts(steps):
    return [
        placed for _, _, layouts in steps for each in layouts for placed in each.calls if placed
    ]


def groups(steps):
    """Yields the parts that the ranks of one communicator have in one call, in their order."""
    for program, step, layouts in steps:
        for number, call in enumerate(step.calls):
            for group in program.communicator(call.communicator).groups:
                yield call, [layouts[rank].calls[number] for rank in group]


def stretches(placed, *roles):
    spans = (span for span in placed.spans if span.size and (span.role in roles or not roles))
    return sorted((span.offset, span.offset + span.size) for span in spans)


def are_apart(stretches):
    return all(end <= start for (_, end), (start, _) in pairwise(sorted(stretches)))


def test_calls_lie_apart_in_memory_of_one_size_on_all_ranks(steps):
    for _, _, layouts in steps:
        [size] = {layout.size for layout in layouts}
        for layout in layouts:
            extents = [(at, at + length) for at, length in (p.extent for p in layout.calls if p)]
            assert are_apart([(0, 0), *extents, (size, size)])


def test_spans_overlap_only_where_a_call_is_in_place(steps):
    for placed in parts(steps):
        if not placed.in_place:
            assert are_apart(stretches(placed)), placed.call
        for roles in (("input", "consumed"), ("output",)):
            guards = {span.role for span in placed.spans} - set(DATA)
            assert are_apart(stretches(placed, *roles, *guards)), placed.call


def test_every_byte_near_the_data_is_watched(steps):
    for placed in parts(steps):
        watched = []
        for start, end in stretches(placed):
            if watched and start <= watched[-1][1]:
                watched[-1][1] = max(end, watched[-1][1])
            else:
                watched.append([start, end])
        for start, end in stretches(placed, *DATA):
            assert any(low <= start - GUARD and end + GUARD <= high for low, high in watched)


def test_buffers_have_the_alignment_that_the_call_asks_for(steps):
    for placed in parts(steps):
        call, size = placed.call, TYPES[placed.call.dtype].size
        assert (
            min(placed.output, placed.input if placed.in_place else placed.output) % PAGE
            == call.output_offset * size
        )
        assert placed.in_place or placed.input % PAGE == call.input_offset * size


def test_exactly_the_ranks_of_the_communicator_take_part(steps):
    for program, step, layouts in steps:
        for number, call in enumerate(step.calls):
            members = set().union(*program.communicator(call.communicator).groups)
            assert {rank for rank, each in enumerate(layouts) if each.calls[number]} == members
    for _, group in groups(steps):
        assert [(p.rank, p.size) for p in group] == [(n, len(group)) for n in range(len(group))]


def test_what_a_rank_expects_is_what_its_peer_sends(steps):
    for call, group in groups(steps):
        collective = COLLECTIVES[call.collective]
        if collective.reduces or call.collective == "barrier":
            continue
        sent = {}
        for placed in group:
            inputs = (span for span in placed.spans if span.role in ("input", "consumed"))
            for block, span in zip(placed.sends, inputs, strict=True):
                to_all = collective.family in ("all_gather", "broadcast")
                for target in range(len(group)) if to_all else [block.peer]:
                    sent[placed.rank, target] = span.size, span.content
        expected = {
            (block.peer, placed.rank): (span.size, span.content)
            for placed in group
            for block, span in zip(placed.receives, outputs(placed), strict=True)
        }
        assert sent == expected, call


def test_the_blocks_that_are_reduced_have_the_length_and_columns_of_the_result(steps):
    for call, group in groups(steps):
        if not COLLECTIVES[call.collective].reduces:
            continue
        for target in group:
            for result in outputs(target):
                reduced = {"scan": target.rank + 1, "exscan": target.rank}.get(call.collective)
                assert (result.content.is_result, result.content.row) == (
                    True,
                    reduced or len(group),
                )
                for source in group:
                    inputs = [s for s in source.spans if s.role in ("input", "consumed")]
                    share = inputs[target.rank if len(inputs) > 1 else 0]
                    assert share.size == result.size
                    assert share.content == result.content._replace(
                        row=source.rank, is_result=False
                    )


def outputs(placed):
    return [span for span in placed.spans if span.role == "output"]


@pytest.mark.parametrize(
    ("dialect", "collective", "input_ahead"),
    [
        ("nccl", "all_reduce", 0),
        ("nccl", "all_gather", 40),
        ("nccl", "gather", 40),
        ("nccl", "reduce_scatter", -40),
        ("nccl", "scatter", -40),
        ("mpi", "all_gather", 40),
        ("mpi", "reduce_scatter", 0),
    ],
)
def test_in_place_is_what_the_manual_says(dialect, collective, input_ahead):
    step = Step(calls=(Call(collective=collective, count=5, root=2, in_place=True),))
    [placed] = lay_out(Program(ranks=3), step, 2, DIALECTS[dialect].conventions).calls
    assert placed.input - placed.output == input_ahead


def test_no_two_blocks_of_an_exchange_hold_the_same_data_even_across_a_split():
    split = Communicator(groups=((0, 1, 2), (3, 4, 5)), origin="split")
    step = Step(calls=(Call(collective="alltoall", count=8, communicator=1),))
    program = Program(ranks=6, communicators=(split,))
    blocks = [
        span.content.one_period(repeat).low[: span.size]
        for rank in range(6)
        for span in outputs(lay_out(program, step, rank, Nccl.conventions).calls[0])
        for repeat in (0, 1)
    ]
    assert len(set(blocks)) == len(blocks) == 6 * 3 * 2
