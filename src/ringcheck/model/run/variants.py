"""What the record keeps of the probe launch of each variant in an experiment."""

from msgspec import Struct


class GraphSummary(Struct, frozen=True, kw_only=True):
    """A ring, tree or other graph that the library searched for or loaded."""

    id: int | None = None
    pattern: int | None = None
    channels: int | None = None
    bandwidth_intra: float | None = None  # GB/s per channel
    bandwidth_inter: float | None = None
    path_intra: str | None = None
    path_inter: str | None = None
    same_channels: bool | None = None
    orders: tuple[str, ...] = ()  # of a dump: each channel's ranks, or else its devices


class ProbedVariant(Struct, frozen=True, kw_only=True):
    """It has only its name until its probe has run."""

    name: str
    ring: GraphSummary | None = None  # as the debug log shows it
    tree: GraphSummary | None = None
    dumped: tuple[GraphSummary, ...] = ()
    coll_channels: int | None = None
    p2p_channels: int | None = None
    final_rings: tuple[str, ...] = ()  # each channel's ranks
    fallback: bool = False
    ring_loaded: bool = False  # the log says that it came from a file
    tree_given: bool = False  # that file has a tree
    exit_status: int | None = None
    signature: str | None = None  # the text that it had to fail with
    signature_seen: bool = False
