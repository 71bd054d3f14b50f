"""What a benchmark runs on: the library, the ranks and the launcher."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.launch.launchers import Launcher
from ringcheck.library.find.named import resolve_library
from ringcheck.library.inject.injection import Injection
from ringcheck.model.bench.engine_traits import ENGINES, EngineName
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import Host, Placement, place
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions

_GPU_MAX_BYTES, _HOST_MAX_BYTES, _SHARED_MAX_BYTES = 1 << 30, 16 << 20, 4 << 20


@dataclass(frozen=True)
class EngineChoice:
    """What the user asked for. None leaves the choice to ringcheck."""

    engine: EngineName | None = None
    ranks: int | None = None
    ranks_per_process: int = 1
    share_gpu: bool = False
    assumed_engine: EngineName = "nccl"  # of binaries that do not show their library


@dataclass(frozen=True)
class EngineSetup:
    engine: EngineName
    library: Path | None
    library_is_required: bool  # the user named it, so no other may serve the calls
    ranks: int
    share_gpu: bool
    launcher: Launcher
    placement: Placement
    remote: bool
    env: EnvChanges  # of each rank
    gpu_findings: Sequence[Finding] = ()  # known before any launch, and reported with each
    needs_aliases: bool = False  # the library is an MPI whose name mpi4py does not know
    injection: Injection | None = None  # for binaries; the built-in engine opens the file itself
    assumes_no_gpus: bool = False  # of other hosts, only because this machine shows none

    @property
    def on_gpu(self) -> bool:
        return ENGINES[self.engine].on_gpu

    @property
    def ranks_per_process(self) -> int:
        return self.ranks // self.placement.processes

    @property
    def default_max_bytes(self) -> int:
        if not self.on_gpu:
            return _HOST_MAX_BYTES
        return _SHARED_MAX_BYTES if self.share_gpu else _GPU_MAX_BYTES

    def ranks_of(self, process: int) -> tuple[int, ...]:
        first = process * self.ranks_per_process
        return tuple(range(first, first + self.ranks_per_process))

    def lines(self) -> Iterator[str]:
        """Yields what `--dry-run` says of it."""
        sharing = " sharing one GPU" if self.share_gpu else ""
        yield f"engine   {self.engine} on {counted(self.ranks, 'rank')}{sharing}"
        if self.library:
            yield f"library  {self.library}"

    def with_ranks(self, ranks: int) -> "EngineSetup":
        """Returns the setup for no more ranks than it has, on the first of its hosts."""
        if ranks == self.ranks:
            return self
        per_process = math.gcd(ranks, self.ranks_per_process)
        per_process = ranks if ranks < self.ranks_per_process else per_process
        hosts = [Host(name, n * self.ranks_per_process) for name, n in self.placement.hosts]
        placement = place(ranks, hosts, per_process)
        return replace(
            self, ranks=ranks, placement=placement, share_gpu=self.share_gpu and ranks > 1
        )


def requested_library(
    choice: EngineChoice, options: LaunchOptions
) -> tuple[Path | None, EngineName | None]:
    """Returns the file that --library names, and the engine that it or --engine asks for."""
    if options.library is None:
        return None, choice.engine
    library, kind = resolve_library(options.library, choice.engine)
    if not (kind or choice.engine):
        raise UsageError(f"--library: {library} is neither NCCL, RCCL nor MPI, and links to none")
    if kind and choice.engine and kind != choice.engine:
        raise UsageError(
            f"--library names a library for the {kind} engine, not for {choice.engine}"
        )
    return library, kind or choice.engine
