"""Programs in NCCL's interface, which RCCL shares."""

from collections.abc import Collection

from ringcheck.model.check.calls import COLLECTIVES
from ringcheck.model.check.calls import TYPES as ELEMENTS
from ringcheck.model.check.offer import Offer
from ringcheck.model.check.program import MAX_STREAMS, Memory, Origin, Program, Step
from ringcheck.programs.layout import Conventions, Layout, Placed
from ringcheck.programs.script import (
    WORLD,
    Address,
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
from ringcheck.programs.values import scalar_bits

TYPES = {
    "float": "ncclFloat32",
    "double": "ncclFloat64",
    **{
        name: f"nccl{name.title()}"
        for name in ("int32", "int64", "uint32", "uint64", "int8", "uint8")
    },
    "half": "ncclFloat16",
    "bfloat16": "ncclBfloat16",
    "f8e4m3": "ncclFloat8e4m3",
    "f8e5m2": "ncclFloat8e5m2",
}
REDUCTIONS = {op: f"nccl{op.title()}" for op in ("sum", "max", "min", "prod", "avg")}
UNIQUE_ID_BYTES = 128

# The first name that the library has is used. With none, the collective is made of sends.
_FUNCTIONS = {
    "all_reduce": ("ncclAllReduce",),
    "all_gather": ("ncclAllGather",),
    "broadcast": ("ncclBroadcast",),
    "reduce": ("ncclReduce",),
    "reduce_scatter": ("ncclReduceScatter",),
    "alltoall": ("ncclAlltoAll", "ncclAllToAll"),
    "gather": ("ncclGather",),
    "scatter": ("ncclScatter",),
    "send": (),
    "sendrecv": (),
    "alltoallv": (),
}
_ALLOCATOR = ("ncclMemAlloc", "ncclMemFree")
# The functions that an area needs, which came with later releases.
_OPTIONAL = {
    "splits": ("ncclCommSplit",),
    "abort": ("ncclCommAbort",),
    "premultiplied_sums": ("ncclRedOpCreatePreMulSum", "ncclRedOpDestroy"),
    "registered_buffers": ("ncclCommRegister", "ncclCommDeregister", *_ALLOCATOR),
    "windows": ("ncclCommWindowRegister", "ncclCommWindowDeregister", *_ALLOCATOR),
}
GROUP_START, GROUP_END = call("ncclGroupStart"), call("ncclGroupEnd")
_STREAM = "stream[0]"


class Nccl(Dialect):
    conventions = Conventions(
        broadcast_has_one_buffer=False, reduce_scatter_in_place_at_start=False
    )
    template = "nccl.c"
    functions = (
        *(name for names in (*_FUNCTIONS.values(), *_OPTIONAL.values()) for name in names),
        *("ncclSend", "ncclRecv", "ncclGroupStart", "ncclGroupEnd"),
        *("ncclGetUniqueId", "ncclCommInitRank", "ncclCommDestroy"),
    )

    def __init__(self, functions: Collection[str]) -> None:
        self._present = functions
        self._native = {
            collective: name
            for collective, names in _FUNCTIONS.items()
            for name in reversed(names)
            if name in functions
        }

    def offer(self, ranks_per_process: int) -> Offer:
        lacks = dict.fromkeys(("scan", "barrier", "persistent"), "only MPI has them")
        lacks["non_blocking"] = "every call on a stream is so, and the other areas cover that"
        for area, needed in _OPTIONAL.items():
            if missing := [name for name in needed if name not in self._present]:
                lacks[area] = f"the library has no {missing[0]}"
        if ranks_per_process > 1:
            lacks["graphs"] = "they may deadlock with several ranks in a process, says the manual"
        memories: dict[Memory, str] = {"registered": "registered_buffers", "window": "windows"}
        origins: tuple[Origin, ...] = ("duplicate", "split", "new")
        in_place = self._native.keys() - {"alltoall"}
        return Offer(
            collectives=tuple(_FUNCTIONS),
            in_place=frozenset(in_place),
            dtypes=tuple(TYPES),
            ops=(*REDUCTIONS, *["premul_sum"] * ("premultiplied_sums" not in lacks)),
            modes=("plain", "group") if "graphs" in lacks else ("plain", "group", "graph"),
            memories=("reused", "fresh", *(m for m, area in memories.items() if area not in lacks)),
            origins=("new",) if "splits" in lacks else origins,
            aborts="abort" not in lacks,
            streams=MAX_STREAMS,
            lacks=lacks,
        )

    def create(self, program: Program, index: int, rank: int) -> list[Phase]:
        communicator, made = program.communicator(index), Reference(f"comm[{index}]")
        if communicator.origin != "new":
            place = membership(program, index, rank) or ("NCCL_SPLIT_NOCOLOR", 0)
            return [Phase([call("ncclCommSplit", WORLD, *place, made, "NULL")], joint=True)]
        draw = [call("ncclGetUniqueId", Reference("id")), helper("upload_id")]
        share = ("scratch", "scratch", UNIQUE_ID_BYTES, "ncclUint8", 0, WORLD, _STREAM)
        new_rank = communicator.groups[0].index(rank)
        return [
            Phase(draw if rank == 0 else []),
            Phase([call("ncclBroadcast", *share)], joint=True),
            Phase([helper("wait_for", _STREAM), helper("download_id")]),
            Phase([call("ncclCommInitRank", made, program.ranks, "id", new_rank)], joint=True),
        ]

    def destroy(self, program: Program, index: int, rank: int) -> list[Phase]:
        """Waits for all ranks first, since an abort may drop data that another has yet to get."""
        barrier = ("scratch", "scratch", 1, "ncclFloat32", "ncclSum", WORLD, _STREAM)
        end = "ncclCommAbort" if program.communicator(index).aborted else "ncclCommDestroy"
        return [
            Phase([call("ncclAllReduce", *barrier)], joint=True),
            Phase([helper("wait_for", _STREAM)]),
            Phase([call(end, f"comm[{index}]")] if membership(program, index, rank) else []),
        ]

    def step(self, step: Step, layout: Layout) -> StepScript:
        setup, teardown = _memory(step, layout)
        parts = [placed for placed in layout.calls if placed]
        scaled = [placed for placed in parts if placed.call.op == "premul_sum"]
        setup.append(Phase([_create_op(placed) for placed in scaled]))
        destroy = [call("ncclRedOpDestroy", f"op[{p.number}]", _comm(p)) for p in scaled]
        teardown.insert(0, Phase(destroy))

        issued = [self._instructions(placed) if placed else [] for placed in layout.calls]
        calls = [Phase(each, joint=True) for each in issued]
        if step.mode == "group":
            grouped = (calls[number] for number in _order_in_group(step))
            calls = [Phase([GROUP_START]), *grouped, Phase([GROUP_END])]
        if step.mode == "graph":
            setup += [Phase([helper("begin_graph")]), *calls, Phase([helper("end_graph")])]
            calls = [Phase([helper("launch_graph")])]
            teardown.insert(0, Phase([helper("destroy_graph")]))
        # Nothing but the stream keeps a call behind its upload and before its download.
        upload, download = (
            Phase([helper(way, *placed.extent, _stream(placed)) for placed in parts])
            for way in ("upload", "download")
        )
        streams = dict.fromkeys([_STREAM, *map(_stream, parts)])
        wait = Phase([helper("wait_for", stream) for stream in streams])
        return StepScript(setup, [upload, *calls, download, wait], teardown)

    def between_rounds(self) -> list[Phase]:
        return []

    def _instructions(self, placed: Placed) -> list[Instruction]:
        given = placed.call
        collective, dtype = COLLECTIVES[given.collective], TYPES[given.dtype]
        last = (_comm(placed), _stream(placed))
        if function := self._native.get(given.collective):
            op = [REDUCTIONS.get(given.op, f"op[{placed.number}]")] if collective.reduces else []
            root = [placed.root] if collective.has_root else []
            buffers = (Address(placed.input), Address(placed.output))
            return [call(function, *buffers, given.count, dtype, *op, *root, *last)]
        size = ELEMENTS[given.dtype].size
        transfers = [
            call(function, Address(start + at * size), length, dtype, peer, *last)
            for function, start, blocks in (
                ("ncclSend", placed.input, placed.sends),
                ("ncclRecv", placed.output, placed.receives),
            )
            for peer, at, length in blocks
        ]
        return [GROUP_START, *transfers, GROUP_END] if len(transfers) > 1 else transfers


def _order_in_group(step: Step) -> list[int]:
    """Before 2.26, a process launches a group's communicators in the order of its first calls.

    A send leaves some ranks out, so these could take another order than the rest, and deadlock.
    """
    numbers = range(len(step.calls))
    if any(each.collective == "send" for each in step.calls):
        return sorted(numbers, key=lambda number: step.calls[number].communicator)
    return list(numbers)


def _memory(step: Step, layout: Layout) -> tuple[list[Phase], list[Phase]]:
    """Returns how the step gets its memory, and how it gives that back."""
    reserve = Phase([helper("reserve", layout.size)])
    if step.memory == "reused":
        return [reserve], []
    if step.memory == "fresh":
        return [reserve, Phase([helper("allocate", layout.size)])], [Phase([helper("release")])]
    comm = f"comm[{step.calls[0].communicator}]"
    region = (comm, "memory", layout.size)
    if step.memory == "registered":
        register = call("ncclCommRegister", *region, Reference("handle"))
        deregister = call("ncclCommDeregister", comm, "handle")
    else:
        flags = "NCCL_WIN_COLL_SYMMETRIC"
        register = call("ncclCommWindowRegister", *region, Reference("window"), flags)
        deregister = call("ncclCommWindowDeregister", comm, "window")
    is_member = any(layout.calls)
    return (
        [
            reserve,
            Phase([call("ncclMemAlloc", Reference("memory"), layout.size)]),
            Phase([register] * is_member, joint=step.memory == "window"),
        ],
        [Phase([deregister] * is_member), Phase([call("ncclMemFree", "memory")])],
    )


def _create_op(placed: Placed) -> Instruction:
    dtype = placed.call.dtype
    scalar = Numbers(f"uint{8 * ELEMENTS[dtype].size}_t", (scalar_bits(dtype, placed.rank),))
    arguments = (scalar, TYPES[dtype], "ncclScalarHostImmediate", _comm(placed))
    return call("ncclRedOpCreatePreMulSum", Reference(f"op[{placed.number}]"), *arguments)


def _comm(placed: Placed) -> str:
    return f"comm[{placed.call.communicator}]"


def _stream(placed: Placed) -> str:
    return f"stream[{placed.call.stream}]"
