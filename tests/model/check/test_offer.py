"""Each bad program differs in one way from one that is allowed."""

import dataclasses

import pytest

from ringcheck.model.check.offer import MAX_INT, tidy
from ringcheck.model.check.program import Call, Communicator, Program, Step
from ringcheck.programs.mpi import Mpi
from ringcheck.programs.nccl import Nccl

NCCL, MPI = Nccl(Nccl.functions).offer(1), Mpi(Mpi.functions).offer(1)
OLD_NCCL, OLD_MPI = Nccl(["ncclAllReduce"]).offer(1), Mpi([]).offer(1)
DUPLICATE = Communicator(groups=((0, 1),))


def one_call(ranks=2, mode="plain", memory="reused", **fields):
    step = Step(calls=(Call(**{"count": 1} | fields),), mode=mode, memory=memory)
    return Program(ranks=ranks, steps=(step,))


def making(*groups, **fields):
    return Program(ranks=3, communicators=(Communicator(groups=groups, **fields),))


def on_two_communicators(stream=0, **fields):
    calls = (Call(count=1), Call(count=1, communicator=1, stream=stream))
    return Program(ranks=2, communicators=(DUPLICATE,), steps=(Step(calls=calls, **fields),))


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (Program(ranks=2), "makes no call"),
        (Program(ranks=2, steps=(Step(calls=()),)), "makes no call"),
        (making(origin="split"), "an empty group"),
        (making((0,), (), origin="split"), "an empty group"),
        (making((0, 1), (1, 2), origin="split"), "a rank twice"),
        (making((0, 3), origin="split"), "a rank that the program lacks"),
        (making((2, 1, 0)), "only a split"),
        (making((0, 1)), "only a split"),
        (making((0, 1), (2,), origin="new"), "only a split"),
        (one_call(collective="gossip"), "has no gossip"),
        (one_call(dtype="quad"), "has no quad"),
        (one_call(op="median"), "no median"),
        (one_call(communicator=1), "not there"),
        (one_call(ranks=1, collective="send"), "needs two ranks"),
        (one_call(collective="send", in_place=True), "cannot be in place"),
        (one_call(root=1), "of no use"),
        (one_call(collective="reduce", root=2), "of no use"),
        (one_call(collective="broadcast", op="max"), "of no use"),
        (one_call(uneven=1), "of no use"),
        (one_call(spacing="gaps"), "of no use"),
        (one_call(in_place=True, input_offset=1), "of no use"),
        (one_call(dtype="uint32", values="negative"), "of no use"),
    ],
)
def test_no_library_is_given(program, words):
    assert words in NCCL.objection(program)
    assert words in MPI.objection(program)


@pytest.mark.parametrize(
    ("program", "allows", "refuses", "words"),
    [
        (making((2, 0), origin="split"), NCCL, OLD_NCCL, "cannot make or end"),
        (making((0, 1, 2), aborted=True), NCCL, MPI, "cannot make or end"),
        (one_call(mode="group"), NCCL, MPI, "no group calls"),
        (one_call(mode="persistent"), MPI, OLD_MPI, "no persistent calls"),
        (one_call(mode="graph"), NCCL, Nccl(Nccl.functions).offer(2), "no graph calls"),
        (one_call(memory="window"), NCCL, OLD_NCCL, "on window memory"),
        (one_call(memory="registered"), NCCL, OLD_NCCL, "on registered memory"),
        (one_call(collective="scan"), MPI, NCCL, "has no scan"),
        (one_call(dtype="half"), NCCL, MPI, "has no half"),
        (one_call(op="premul_sum"), NCCL, OLD_NCCL, "no premul_sum"),
        (one_call(stream=2), NCCL, MPI, "not there"),
        (one_call(collective="alltoall", in_place=True), MPI, NCCL, "cannot be in place"),
        (one_call(collective="gather", in_place=True), NCCL, OLD_NCCL, "cannot be in place"),
        (one_call(large_count_api=True), MPI, OLD_MPI, "no large-count functions"),
        (one_call(count=MAX_INT + 1), NCCL, MPI, "does not fit an int"),
        (
            one_call(dtype="f8e5m2"),
            NCCL,
            dataclasses.replace(NCCL, unreducible=frozenset({"f8e5m2"})),
            "cannot be checked",
        ),
    ],
)
def test_only_some_libraries_are_given(program, allows, refuses, words):
    assert allows.objection(program) is None
    assert words in refuses.objection(program)


@pytest.mark.parametrize(
    ("offer", "good", "bad", "words"),
    [
        (
            NCCL,
            on_two_communicators(mode="group"),
            on_two_communicators(mode="graph"),
            "one communicator",
        ),
        (NCCL, on_two_communicators(), on_two_communicators(stream=1), "one communicator"),
        (
            NCCL,
            on_two_communicators(memory="fresh"),
            on_two_communicators(memory="window"),
            "one communicator",
        ),
        (NCCL, one_call(mode="graph"), one_call(mode="graph", stream=1), "a graph must"),
        (NCCL, one_call(mode="graph"), one_call(mode="graph", memory="fresh"), "a graph must"),
        (
            NCCL,
            one_call(memory="window"),
            one_call(memory="window", collective="reduce"),
            "in such a step",
        ),
        (
            NCCL,
            one_call(32, dtype="int8", op="avg"),
            one_call(33, dtype="int8", op="avg"),
            "cannot be checked",
        ),
        (MPI, one_call(dtype="int", op="band"), one_call(op="band"), "cannot be checked"),
        (
            MPI,
            one_call(dtype="int_pair", op="maxloc"),
            one_call(dtype="int_pair"),
            "cannot be checked",
        ),
        (
            MPI,
            one_call(collective="barrier", count=0),
            one_call(collective="barrier", count=0, mode="non_blocking"),
            "in such a step",
        ),
        (
            MPI,
            one_call(collective="sendrecv", in_place=True),
            one_call(collective="sendrecv", in_place=True, mode="non_blocking"),
            "cannot be in place",
        ),
        (
            MPI,
            one_call(collective="gather", count=MAX_INT),
            one_call(collective="gatherv", count=MAX_INT),
            "does not fit an int",
        ),
    ],
)
def test_the_manual_draws_a_line(offer, good, bad, words):
    assert offer.objection(good) is None
    assert words in offer.objection(bad)


def test_tidying_leaves_a_call_that_is_allowed_and_tidy():
    busy = {"op": "max", "root": 5, "input_offset": 1, "uneven": 9, "spacing": "gaps"}
    for collective in MPI.collectives:
        call = tidy(Call(collective=collective, count=4, values="fractions", **busy), 3)
        assert tidy(call, 3) == call
        assert MPI.objection(Program(ranks=3, steps=(Step(calls=(call,)),))) is None
