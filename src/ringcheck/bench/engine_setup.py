"""Decides what the built-in engine runs on: the library, the ranks and the launcher."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ringcheck.bench.rank_count import (
    FEWEST_RANKS,
    gpus_per_host,
    one_rank_a_gpu,
    one_rank_a_slot,
    require_gpus,
)
from ringcheck.host.gpus import GpuInventory
from ringcheck.host.libraries import dependency_dirs, find_installed, resolve_library
from ringcheck.host.mpi import mpi4py_for
from ringcheck.host.versions import loader_env
from ringcheck.launch.launchers import Launcher
from ringcheck.model.engine import EngineName
from ringcheck.model.errors import UsageError
from ringcheck.model.machine import Vendor
from ringcheck.model.placement import Placement, place
from ringcheck.model.units import counted
from ringcheck.runner.injection import Injection
from ringcheck.runner.options import LaunchOptions, choose_launcher

ENGINES: dict[Vendor | None, EngineName] = {"nvidia": "nccl", "amd": "rccl"}
_WHERE_TO_GET: dict[EngineName, str] = {
    "nccl": "pip install nvidia-nccl-cu12 (or -cu13, for a CUDA 13 driver)",
    "rccl": "install ROCm's rccl package or set ROCM_PATH",
}
_GPU_MAX_BYTES, _HOST_MAX_BYTES, _SHARED_MAX_BYTES = 1 << 30, 16 << 20, 4 << 20


@dataclass(frozen=True)
class EngineChoice:
    """What the user asked for. None leaves the choice to ringcheck."""

    engine: EngineName | None = None
    ranks: int | None = None
    ranks_per_process: int = 1
    share_gpu: bool = False
    otherwise: EngineName = "nccl"  # of binaries that do not show their library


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
    env: Mapping[str, str]  # what each rank needs beyond the inherited environment
    injection: Injection | None = None  # for binaries; the built-in engine opens the file itself
    assumes_no_gpus: bool = False  # of other hosts, only because this one shows none

    @property
    def ranks_per_process(self) -> int:
        return self.ranks // self.placement.processes

    @property
    def default_max_bytes(self) -> int:
        if self.engine == "mpi":
            return _HOST_MAX_BYTES
        return _SHARED_MAX_BYTES if self.share_gpu else _GPU_MAX_BYTES

    def ranks_of(self, process: int) -> tuple[int, ...]:
        first = process * self.ranks_per_process
        return tuple(range(first, first + self.ranks_per_process))


def set_up(choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory) -> EngineSetup:
    library, kind = requested_library(choice, options)
    engine = kind or _engine_for_hardware(options, inventory)
    env = dict(options.env)
    if engine == "mpi":
        if choice.share_gpu or choice.ranks_per_process > 1:
            raise UsageError("--share-gpu and --ranks-per-process need GPUs, and the engine is mpi")
        ranks, share_gpu = choice.ranks or one_rank_a_slot(options), False
        launcher = _prepare_mpi(env, library, options, ranks)
    else:
        ranks, share_gpu = _gpu_ranks(choice, options, inventory)
        library = library or _installed_library(engine, options)
        env |= loader_env(library, options.full_env) if dependency_dirs(library) else {}
        launcher = choose_launcher(options)
    return EngineSetup(
        engine=engine,
        library=library,
        library_is_required=options.library is not None,
        ranks=ranks,
        share_gpu=share_gpu and ranks > 1,
        launcher=launcher,
        placement=place(ranks, options.target_hosts(), choice.ranks_per_process),
        remote=options.leaves_this_host(),
        env=env,
        assumes_no_gpus=(
            engine == "mpi"
            and kind is None
            and inventory.source != "NUM_GPUS"
            and options.leaves_this_host()
        ),
    )


def requested_library(
    choice: EngineChoice, options: LaunchOptions
) -> tuple[Path | None, EngineName | None]:
    """The file that --library names, and the engine that it or --engine asks for."""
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


def preload_env(library: Path, options: LaunchOptions) -> dict[str, str]:
    # LD_PRELOAD splits on spaces; by name, the loader finds it in the folder that comes first.
    name = library.name if " " in str(library) else str(library)
    preload = ":".join(filter(None, (name, options.full_env.get("LD_PRELOAD"))))
    return {**loader_env(library, options.full_env), "LD_PRELOAD": preload}


def _engine_for_hardware(options: LaunchOptions, inventory: GpuInventory) -> EngineName:
    if inventory.vendor:
        return ENGINES[inventory.vendor]
    if not gpus_per_host(options, inventory):
        return "mpi"
    installed = [name for name in ENGINES.values() if find_installed(name, options.full_env)]
    if len(installed) != 1:
        raise UsageError(
            "there are GPUs, but of no known vendor; choose an --engine or a --library"
        )
    return installed[0]


def _gpu_ranks(
    choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory
) -> tuple[int, bool]:
    """How many ranks, and whether they share a GPU."""
    ranks = choice.ranks or one_rank_a_gpu(options, inventory)
    if options.leaves_this_host():  # only the ranks can count the GPUs of other hosts
        return ranks, choice.share_gpu
    gpus = require_gpus(options, inventory)
    if not (choice.ranks or options.hosts) and (gpus == 1 or choice.share_gpu):
        return max(FEWEST_RANKS, choice.ranks_per_process), True
    if ranks > gpus and not choice.share_gpu:
        raise UsageError(
            f"{counted(ranks, 'rank')} need as many GPUs, but this host shows {gpus}; "
            "lower --ranks, or add --share-gpu for a functional check"
        )
    return ranks, choice.share_gpu


def _installed_library(engine: EngineName, options: LaunchOptions) -> Path:
    found = find_installed(engine, options.full_env)
    if not found:
        raise UsageError(
            f"found no lib{engine}; name one with --library, or {_WHERE_TO_GET[engine]}"
        )
    return found[0]


def _prepare_mpi(
    env: dict[str, str], library: Path | None, options: LaunchOptions, ranks: int
) -> Launcher:
    """Adds to `env` what makes mpi4py load the right library, and finds that library's launcher."""
    if options.launcher == "local" and ranks > 1:
        raise UsageError("--launcher local cannot start MPI ranks; choose openmpi, mpich or srun")
    if library:
        env |= preload_env(library, options)
    found, matching = mpi4py_for(None if library else options.flavour, env)
    env |= matching
    if found.problem:
        raise UsageError(f"the mpi engine cannot run: {found.problem}")
    if found.flavour is None and options.launcher is None and not options.allocation():
        raise UsageError(f"cannot tell which launcher starts {found.version}; choose a --launcher")
    return choose_launcher(options, found.flavour)
