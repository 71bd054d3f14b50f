"""The options of every command that measures collectives."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ringcheck.cli import options
from ringcheck.cli.options import count_option, names_parameter
from ringcheck.model.bench.benchmarks import MAX_MISALIGNMENT, BufferKind, Timing
from ringcheck.model.bench.collectives import (
    COLLECTIVES,
    OPS,
    match_collective,
    parse_collective,
    parse_op,
)
from ringcheck.model.bench.dtypes import DTYPES, parse_dtype
from ringcheck.model.bench.engine_traits import EngineName

if TYPE_CHECKING:
    from ringcheck.bench.matrix import Matrix
    from ringcheck.bench.request import BenchRequest
    from ringcheck.bench.setup import EngineChoice

_MAX_RANKS = 1 << 16


def message_size_option(help: str, *flags: str) -> Any:
    check = options.above_zero("give a size of at least 1 byte", below=math.inf)
    return options.size_option(help, *flags, callback=check)


def parse_benchmark(name: str) -> str:
    """A collective, or any other binary of nccl-tests by its whole name: `hypercube_perf`."""
    if re.fullmatch(r"\w+_perf", name) and not match_collective(name):
        return name.removesuffix("_perf")
    return parse_collective(name)


Collectives = Annotated[
    list[str] | None,
    names_parameter(typer.Argument, "COLLECTIVE", parse_benchmark, COLLECTIVES, "all_reduce"),
]


@dataclass(frozen=True, kw_only=True)
class MatrixFlags:
    """What to measure."""

    min_bytes: Annotated[int | None, message_size_option("The smallest size.  [default: 8]")] = None
    max_bytes: Annotated[
        int | None,
        message_size_option("The largest size.  [default: 1G; 4M on a shared GPU; 16M with MPI]"),
    ] = None
    step_factor: Annotated[
        int, count_option(2, "How many times larger each size is than the last.")
    ] = 2
    step_bytes: Annotated[
        int | None, message_size_option("Step by this many bytes, in place of a factor.")
    ] = None
    dtype: Annotated[
        list[str] | None, names_parameter(typer.Option, "TYPES", parse_dtype, DTYPES, "float")
    ] = None
    op: Annotated[list[str] | None, names_parameter(typer.Option, "OPS", parse_op, OPS, "sum")] = (
        None
    )
    iters: Annotated[int, count_option(1, "Timed calls at each size.")] = 20
    warmup_iters: Annotated[int, count_option(0, "Untimed calls before them.")] = 1
    cycles: Annotated[int, count_option(1, "Passes through all sizes.")] = 1
    graph_launches: Annotated[
        int, count_option(0, "Capture the calls in a CUDA or HIP graph, and replay it this often.")
    ] = 0
    rank_time: Annotated[
        Literal["average", "slowest", "fastest", "first"],
        typer.Option(case_sensitive=False, help="Which of the ranks' times to report."),
    ] = "average"
    misalign: Annotated[
        int, count_option(0, "Shift the buffers by this many elements.", max=MAX_MISALIGNMENT)
    ] = 0
    buffers: Annotated[
        Literal["plain", BufferKind],
        typer.Option(case_sensitive=False, help="Register the buffers, or make a window of them."),
    ] = "plain"

    def matrix(self, collectives: list[str] | None, root: int = 0) -> "Matrix":
        from ringcheck.bench.matrix import Matrix

        return Matrix(
            collectives=tuple(collectives or ["all_reduce"]),
            dtypes=tuple(self.dtype or ["float"]),
            ops=tuple(self.op or ["sum"]),
            min_bytes=self.min_bytes,
            max_bytes=self.max_bytes,
            step_factor=self.step_factor,
            cycles=self.cycles,
            timing=Timing(
                iters=self.iters,
                warmup_iters=self.warmup_iters,
                graph_launches=self.graph_launches,
                rank_time=self.rank_time,
                root=root,
                misalignment=self.misalign,
                buffers=None if self.buffers == "plain" else self.buffers,
            ),
            step_bytes=self.step_bytes,
        )


@dataclass(frozen=True, kw_only=True)
class RankFlags:
    """The library to call, and where its ranks run."""

    engine: Annotated[
        Literal["auto", EngineName], typer.Option(case_sensitive=False, help="The library to call.")
    ] = "auto"
    ranks: Annotated[
        int | None,
        count_option(1, "The number of ranks.  [default: one per GPU, at least 2]", max=_MAX_RANKS),
    ] = None
    ranks_per_process: Annotated[
        int | None, count_option(1, "GPUs that one process drives.  [default: 1]", max=_MAX_RANKS)
    ] = None
    share_gpu: Annotated[
        bool,
        typer.Option(
            "--share-gpu", help="Put a host's ranks on one GPU, to check values, not speed."
        ),
    ] = False
    launch: options.LaunchFlags

    def choice(self) -> "EngineChoice":
        from ringcheck.bench.setup import EngineChoice

        engine = None if self.engine == "auto" else self.engine
        return EngineChoice(engine, self.ranks, self.ranks_per_process or 1, self.share_gpu)


@dataclass(frozen=True, kw_only=True)
class EngineFlags(RankFlags):
    """What measures it, and where."""

    bin_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Run the nccl-tests or rccl-tests binaries in this folder."
        ),
    ] = None
    timeout: Annotated[
        float, options.seconds_option("How long one size may take before it counts as a hang.")
    ] = 180

    def request(self, matrix: "Matrix") -> "BenchRequest":
        from ringcheck.bench.request import BenchRequest

        bin_dir = self.bin_dir.expanduser() if self.bin_dir else None
        return BenchRequest(matrix, self.choice(), self.launch.resolve(), self.timeout, bin_dir)
