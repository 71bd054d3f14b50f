"""What an NCCL or RCCL debug log says. What it does not say is None, or empty."""

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Choice
from ringcheck.model.explain.topology import Search


class Communicator(Struct, frozen=True, kw_only=True):
    """One communicator, from all its ranks' lines. Where they differ, rank 0's count."""

    ranks: int | None = None
    ring_channels: int | None = None  # as searched
    tree_channels: int | None = None
    coll_channels: int | None = None  # final: doubled, capped and raised
    p2p_channels: int | None = None
    first_ring: tuple[int, ...] | None = None
    fallback: bool = False  # some rank's search fell back to simple order
    id: str | None = None
    host_count: int | None = None
    hosts: tuple[str, ...] = ()  # those whose lines are in the log
    nvls_channels: int | None = None
    ring_search: Search | None = None
    tree_search: Search | None = None
    rings: tuple[tuple[int, ...], ...] = ()  # the final rank order of each channel
    rings_cut: bool = False  # the library shortens the line of a long ring
    # Graph ids with a `channels loaded` line. It is printed also for a graph that the file lacks.
    graphs_loaded: tuple[int, ...] = ()
    unfinished_ranks: tuple[int, ...] = ()  # they began to initialise and never completed
    line: int | None = None


class Transport(Struct, frozen=True):
    name: str  # P2P/CUMEM, SHM, NET/IB, NET/Socket, ...
    gpu_direct: bool | None  # GPUDirect RDMA; None within a host
    line: int | None  # the first that shows it
    text: str | None  # of that line


class DebugLog(Struct, frozen=True, kw_only=True):
    """Facts that the log does not tie to one communicator."""

    library: str | None = None  # nccl or rccl
    version: str | None = None
    hosts: tuple[str, ...] = ()
    network: str | None = None
    transports: tuple[Transport, ...] = ()
    choices: tuple[Choice, ...] = ()
    variables: dict[str, str] = {}  # the first value of each; none that may be a secret
    left_out_from: int | None = None  # the line at which a list reached its limit
