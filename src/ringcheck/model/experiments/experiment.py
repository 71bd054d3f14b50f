"""An experiment: one benchmark, a baseline, and variants that each change something."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from ringcheck.model.experiments.expectations import Expectation
from ringcheck.model.explain.topology import GRAPH_NAMES

FORMAT = 1  # of experiment files
GRAPH_IDS = {GRAPH_NAMES[id].lower(): id for id in range(4)}  # those that a file can name


class GraphEdit(Struct, frozen=True, kw_only=True):
    """Changes to the graphs that the baseline dumped. With none, they are replayed as they are."""

    keep: tuple[int, ...] | None = None
    orders: dict[int, str] = {}  # by graph id: one channel, in this order
    bad_device: int | None = None  # takes the place of the ring's first GPU


class TopologyEdit(Struct, frozen=True, kw_only=True):
    gpu_links: Annotated[int, Meta(ge=0, le=1000)] | None = None  # of each NVLink and xGMI
    pcie_width: Annotated[int, Meta(ge=1, le=32)] | None = None
    pcie_speed: float | None = None  # GT/s


class VariantSpec(Struct, frozen=True, kw_only=True):
    name: str
    env: dict[str, str | None] = {}  # None unsets
    library: Path | None = None
    graph: GraphEdit | None = None
    topology: TopologyEdit | None = None
    needs: tuple[Expectation, ...] = ()  # of the baseline's facts; else the variant is skipped
    expect: tuple[Expectation, ...] = ()
    must_fail: str | None = None  # with this text in its logs
    timed: bool = True


class RootLayout(Struct, frozen=True):
    """Where things are below the folder that `--root` names."""

    bin_dir: str | None = None
    out: str | None = None


class Experiment(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    benchmark: dict[str, Any]  # options of the command, as the file has them
    root: RootLayout
    variants: tuple[VariantSpec, ...]  # the baseline first; the others start from its settings
