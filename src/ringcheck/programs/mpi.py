"""Programs in MPI's C interface."""

from collections.abc import Collection

from ringcheck.model.check.calls import COLLECTIVES, OPS
from ringcheck.model.check.offer import Offer
from ringcheck.model.check.program import Mode, Program, Step
from ringcheck.programs.blocks import Block
from ringcheck.programs.layout import Conventions, Layout, Placed
from ringcheck.programs.script import (
    WORLD,
    Address,
    Argument,
    Dialect,
    Instruction,
    Numbers,
    Phase,
    Reference,
    StepScript,
    call,
    helper,
    membership,
)

TYPES = {
    "float": "MPI_FLOAT",
    "double": "MPI_DOUBLE",
    **{
        f"{sign}int{bits}": f"MPI_{sign}int{bits}_t".upper()
        for bits in (32, 64, 8, 16)
        for sign in ("", "u")
    },
    **{
        name: f"MPI_{name.upper()}" for name in ("int", "long", "unsigned", "unsigned_long", "byte")
    },
    "int_pair": "MPI_2INT",
}
REDUCTIONS = {op: f"MPI_{op.upper()}" for op in OPS if op not in ("avg", "premul_sum")}

_NAMES = {
    "all_reduce": "Allreduce",
    "all_gather": "Allgather",
    "broadcast": "Bcast",
    "reduce": "Reduce",
    "reduce_scatter": "Reduce_scatter_block",
    "alltoall": "Alltoall",
    "gather": "Gather",
    "scatter": "Scatter",
    "scan": "Scan",
    "exscan": "Exscan",
    "all_gatherv": "Allgatherv",
    "gatherv": "Gatherv",
    "scatterv": "Scatterv",
    "alltoallv": "Alltoallv",
    "reduce_scatterv": "Reduce_scatter",
}
_MODES: tuple[Mode, ...] = ("plain", "non_blocking", "persistent")
_STATUS = Reference("status")
_DATA_TAG, _BARRIER_TAG = 0, 1  # one tag for all data, so that messages must keep their order
_LATE_MICROSECONDS = 300


def _function(name: str, mode: Mode, large_count: bool) -> str:
    spelt = {"non_blocking": f"I{name.lower()}", "persistent": f"{name}_init"}.get(mode, name)
    return f"MPI_{spelt}{'_c' if large_count else ''}"


class Mpi(Dialect):
    conventions = Conventions(broadcast_has_one_buffer=True, reduce_scatter_in_place_at_start=True)
    template = "mpi.c"
    functions = (
        *(
            _function(name, mode, large_count)
            for name in (*_NAMES.values(), "Send", "Recv")
            for mode in _MODES
            for large_count in (False, True)
        ),
        *("MPI_Sendrecv", "MPI_Sendrecv_c", "MPI_Sendrecv_replace", "MPI_Sendrecv_replace_c"),
        *("MPI_Barrier", "MPI_Iprobe", "MPI_Start", "MPI_Wait", "MPI_Waitall", "MPI_Test"),
        *("MPI_Request_free", "MPI_Comm_dup", "MPI_Comm_split", "MPI_Comm_create"),
        *("MPI_Comm_group", "MPI_Group_incl", "MPI_Group_free", "MPI_Comm_free"),
    )

    def __init__(self, functions: Collection[str]) -> None:
        self._present = functions

    def offer(self, ranks_per_process: int) -> Offer:
        is_mpi_4 = "MPI_Allreduce_init" in self._present
        lacks = {
            **dict.fromkeys(("groups", "streams", "graphs"), "only NCCL and RCCL have them"),
            **dict.fromkeys(("registered_buffers", "windows"), "only NCCL and RCCL have them"),
            "premultiplied_sums": "only NCCL and RCCL have them",
            "abort": "MPI cannot abort one communicator alone",
        }
        return Offer(
            collectives=tuple(COLLECTIVES),
            in_place=frozenset(COLLECTIVES) - {"broadcast", "send", "barrier"},
            dtypes=tuple(TYPES),
            ops=tuple(REDUCTIONS),
            modes=_MODES if is_mpi_4 else _MODES[:-1],
            memories=("reused", "fresh"),
            origins=("duplicate", "split", "new"),
            counts_are_int=True,
            large_count_api="MPI_Allreduce_c" in self._present,
            cheap_communicators=True,
            lacks=lacks if is_mpi_4 else {**lacks, "persistent": "they came with MPI 4"},
        )

    def create(self, program: Program, index: int, rank: int) -> list[Phase]:
        communicator, made = program.communicator(index), Reference(f"comm[{index}]")
        if communicator.origin == "duplicate":
            return [Phase([call("MPI_Comm_dup", WORLD, made)])]
        if communicator.origin == "split":
            place = membership(program, index, rank) or ("MPI_UNDEFINED", 0)
            return [Phase([call("MPI_Comm_split", WORLD, *place, made)])]
        order = Numbers("int", communicator.groups[0])
        instructions = [
            call("MPI_Comm_group", WORLD, Reference("everyone")),
            call("MPI_Group_incl", "everyone", program.ranks, order, Reference("members")),
            call("MPI_Comm_create", WORLD, "members", made),
            *(call("MPI_Group_free", Reference(group)) for group in ("members", "everyone")),
        ]
        return [Phase(instructions)]

    def destroy(self, program: Program, index: int, rank: int) -> list[Phase]:
        free = call("MPI_Comm_free", Reference(f"comm[{index}]"))
        return [Phase([free] if membership(program, index, rank) else [])]

    def step(self, step: Step, layout: Layout) -> StepScript:
        is_fresh = step.memory == "fresh"
        setup = [Phase([helper("allocate" if is_fresh else "reserve", layout.size)])]
        teardown = [Phase([helper("release")] * is_fresh)]
        issued = [_instructions(placed, step.mode) if placed else [] for placed in layout.calls]
        if step.mode == "plain":
            return StepScript(setup, [Phase(each) for each in issued], teardown)
        requests: list[Reference] = []
        info = ("MPI_INFO_NULL",) if step.mode == "persistent" else ()
        for each, given in zip(issued, step.calls, strict=True):
            for position, (function, arguments, _) in enumerate(each):
                requests.append(Reference(f"request[{len(requests)}]"))
                extra = () if COLLECTIVES[given.collective].paired else info
                each[position] = call(function, *arguments, *extra, requests[-1])
        phases, completion = [Phase(each) for each in issued], _complete(step, requests)
        if step.mode == "non_blocking":
            return StepScript(setup, [*phases, completion], teardown)
        start, free = (
            Phase([call(function, request) for request in requests])
            for function in ("MPI_Start", "MPI_Request_free")
        )
        return StepScript([*setup, *phases], [start, completion], [free, *teardown])

    def between_rounds(self) -> list[Phase]:
        # By its profiling name, so that a fault in a barrier is not put down to every program.
        return [Phase([call("PMPI_Barrier", WORLD)])]


def _complete(step: Step, requests: list[Reference]) -> Phase:
    """Goes from the last request to the first, which the library must not mind."""
    if step.completion == "wait_all":
        return Phase([helper("wait_for_all", len(requests))])
    if step.completion == "test":
        return Phase([helper("test_until_done", request) for request in reversed(requests)])
    return Phase([call("MPI_Wait", request, _STATUS) for request in reversed(requests)])


def _instructions(placed: Placed, mode: Mode) -> list[Instruction]:
    """Returns the calls, without the arguments that a request adds."""
    given = placed.call
    collective, comm = COLLECTIVES[given.collective], f"comm[{given.communicator}]"
    if collective.family == "barrier":
        return _barrier(placed, comm)
    if collective.paired:
        return _point_to_point(placed, mode, comm)
    input: Argument = Address(placed.input)
    output: Argument = Address(placed.output)
    if placed.in_place and collective.family == "scatter":
        output = "MPI_IN_PLACE"
    elif placed.in_place:
        input = "MPI_IN_PLACE"
    dtype = TYPES[given.dtype]
    sent = _counts(placed, placed.sends, collective.splits_input)
    received = _counts(placed, placed.receives, collective.splits_output)
    if collective.family == "broadcast":
        arguments: list[Argument] = [output, given.count, dtype]
    elif collective.reduces:
        arguments = [input, output, sent[0], dtype, REDUCTIONS[given.op]]
    else:
        arguments = [input, *sent, dtype, output, *received, dtype]
    root = [placed.root] if collective.has_root else []
    function = _function(_NAMES[given.collective], mode, given.large_count_api)
    return [call(function, *arguments, *root, comm)]


def _counts(placed: Placed, blocks: list[Block], is_split: bool) -> list[Argument]:
    """Returns one count, or the arrays of counts and displacements."""
    given = placed.call
    if not COLLECTIVES[given.collective].uneven:
        return [given.count]
    if not is_split:
        return [blocks[0].length]
    _, starts, lengths = zip(*blocks or [Block(0, 0, 0)] * placed.size, strict=True)
    if given.large_count_api:
        return [Numbers("MPI_Count", lengths), Numbers("MPI_Aint", starts)]
    return [Numbers("int", lengths), Numbers("int", starts)]


def _point_to_point(placed: Placed, mode: Mode, comm: str) -> list[Instruction]:
    given = placed.call
    sends, receives = (
        [(Address(start), b.length, TYPES[given.dtype], b.peer, _DATA_TAG) for b in blocks]
        for start, blocks in ((placed.input, placed.sends), (placed.output, placed.receives))
    )

    def spell(name: str, *arguments: Argument) -> Instruction:
        return call(_function(name, mode, given.large_count_api), *arguments)

    if mode == "plain" and placed.in_place:
        return [spell("Sendrecv_replace", *sends[0], *receives[0][-2:], comm, _STATUS)]
    if mode == "plain" and given.collective == "sendrecv":
        return [spell("Sendrecv", *sends[0], *receives[0], comm, _STATUS)]
    status = [_STATUS] if mode == "plain" else []
    return [
        *(spell("Recv", *message, comm, *status) for message in receives),
        *(spell("Send", *message, comm) for message in sends),
    ]


def _barrier(placed: Placed, comm: str) -> list[Instruction]:
    """A rank reports to the root before and after. The root looks for both before it enters.

    Without the first report, a rank that comes late itself would hide a broken barrier.
    """
    barrier, late = call("MPI_Barrier", comm), placed.root
    witness = (late + 1) % placed.size
    if placed.size == 1 or placed.rank not in (late, witness):
        return [barrier]
    nothing = (Address(placed.input), 0, "MPI_BYTE")
    if placed.rank == witness:
        send = call("MPI_Send", *nothing, late, _BARRIER_TAG, comm)
        return [send, barrier, send]
    probe = call("MPI_Iprobe", witness, _BARRIER_TAG, comm, Address(placed.output), _STATUS)
    receive = call("MPI_Recv", *nothing, witness, _BARRIER_TAG, comm, _STATUS)
    # The first probe may only make the library look for news.
    return [receive, helper("usleep", _LATE_MICROSECONDS), probe, probe, barrier, receive]
