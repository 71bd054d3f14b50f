"""What ringcheck and the processes of the built-in engine say to each other.

ringcheck leads: it sends every process a request and waits for all replies. So each row is in the
record before the next begins, and the processes idle while ringcheck works.
"""

from typing import Literal

from msgspec import Struct

from ringcheck.model.bench.benchmarks import BufferKind, series_id
from ringcheck.model.bench.collectives import BUILT_IN, Collective, Shape
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine_traits import EngineName
from ringcheck.model.bench.inspection import Inspect, Inspected
from ringcheck.model.check.messages import ProgramRan, RunProgram
from ringcheck.model.launch.machine import Rank

# What allocates, registers and deregisters each kind of buffer.
BUFFER_FUNCTIONS: dict[BufferKind, tuple[str, str, str]] = {
    "registered": ("ncclMemAlloc", "ncclCommRegister", "ncclCommDeregister"),
    "symmetric": ("ncclMemAlloc", "ncclCommWindowRegister", "ncclCommWindowDeregister"),
}

CheckedCall = Literal["first", "timed", "last"]  # at one size and in one placement
Place = Literal["output", "input", "before_output", "after_output", "before_input", "after_input"]


class Operation(Struct, frozen=True):
    collective: str
    dtype: str
    op: str

    @property
    def id(self) -> str:
        return series_id(self.collective, self.dtype, self.op)

    @property
    def traits(self) -> Collective:
        return BUILT_IN[self.collective]

    def shape(self, size: int, ranks: int) -> Shape:
        return self.traits.shape(size, DTYPES[self.dtype].itemsize, ranks)

    def row_bytes(self, size: int, ranks: int) -> int:
        """The size that a call really has, after rounding to elements and ranks."""
        return self.shape(size, ranks).span * DTYPES[self.dtype].itemsize


class _Message(Struct, frozen=True, tag=True):
    pass


class Load(_Message, frozen=True, kw_only=True):
    engine: EngineName
    library: str | None  # None for MPI, which the dynamic loader picks
    node: str
    ranks: int
    own_ranks: tuple[int, ...]
    first_device: int
    share_gpu: bool
    one_host: bool
    operations: tuple[Operation, ...]
    functions: tuple[str, ...] = ()  # further ones that will be called if the library has them


class Loaded(_Message, frozen=True):
    ranks: tuple[Rank, ...]
    unsupported: dict[str, str]  # the reason, by operation id
    unique_id: bytes | None  # from rank 0, where the library needs one
    functions: frozenset[str]  # those of the request's that the library has
    uuids: tuple[bytes, ...] = ()  # of its ranks' GPUs


class Connect(_Message, frozen=True):
    unique_id: bytes | None


class Connected(_Message, frozen=True):
    ranks: int  # in the communicator, as the library counts them
    free_bytes: int  # in the memory that this process's buffers come from


class Allocate(_Message, frozen=True):
    size: int
    misalignment: int = 0
    buffers: BufferKind | None = None


class Core(Struct, frozen=True):
    cpu: int
    surroundings: int  # a hash of its host, its NUMA node, and the cores that the thread may use


class Measure(_Message, frozen=True):
    operation: Operation
    size: int
    warmup_iters: int
    iters: int
    graph_launches: int
    root: int = 0
    single_calls: int = 0  # further ones, each timed by itself
    checks: bool = True  # False for more times of a size that has just been checked
    stays_awake: bool = False  # afterwards, until the next request; not while others measure
    core: Core | None = None  # to move to first


class Mismatch(Struct, frozen=True):
    """The first wrong element of the first call that did harm on one rank."""

    rank: int
    call: CheckedCall
    place: Place
    wrong: int
    index: int  # from the start of the buffer
    length: int  # of the buffer
    got: str
    expected: str
    unwritten: bool


class Sample(Struct, frozen=True):
    seconds: float  # for one call
    checked: bool
    mismatches: tuple[Mismatch, ...] = ()


class Measured(_Message, frozen=True):
    out_of_place: Sample
    in_place: Sample | None
    single_calls: tuple[float, ...] = ()  # in seconds
    core: Core | None = None  # on which the calls ended


class Finish(_Message, frozen=True):
    pass


class Done(_Message, frozen=True):
    lack: str | None = None  # why the library cannot do what was asked for


class Working(_Message, frozen=True):
    """Sent now and then before the reply to a long request, while that makes progress."""


class Failure(_Message, frozen=True):
    """Stands in for any reply."""

    message: str
    step: int | None = None  # of the program that was running
    of_host: bool = False  # the host lacks something that any build would need


class Where(_Message, frozen=True):
    """Answered at once by a thread of its own, also while the library hangs."""


class Position(_Message, frozen=True):
    step: int  # every process takes the same steps, so the lowest is furthest behind
    doing: str
    busy: bool  # whether its main thread uses the CPU
    python_stack: str = ""  # as faulthandler prints it


Request = Load | Connect | Allocate | Measure | RunProgram | Inspect | Finish | Where
Reply = Loaded | Connected | Measured | ProgramRan | Inspected | Working | Done | Failure | Position
