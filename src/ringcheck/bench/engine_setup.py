"""Decides what the built-in engine runs on: the library, the ranks and the launcher."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ringcheck.host.gpus import GpuInventory
from ringcheck.host.libraries import find_installed, resolve_library
from ringcheck.host.mpi import MpiFlavour, probe_mpi4py
from ringcheck.host.versions import loader_env
from ringcheck.launch.launchers import Launcher
from ringcheck.model.engine import EngineName
from ringcheck.model.errors import UsageError
from ringcheck.model.machine import Vendor
from ringcheck.model.placement import Placement, place
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions, choose_launcher

_ENGINES: dict[Vendor | None, EngineName] = {"nvidia": "nccl", "amd": "rccl"}
_WHERE_TO_GET: dict[EngineName, str] = {
    "nccl": "pip install nvidia-nccl-cu12 (or -cu13, for a CUDA 13 driver)",
    "rccl": "install ROCm's rccl package or set ROCM_PATH",
}
# What makes mpi4py load the MPI that a launcher belongs to, where another comes first.
_SONAMES: dict[MpiFlavour, str] = {"openmpi": "libmpi.so.40", "mpich": "libmpi.so.12"}
_FEWEST_RANKS = 2  # one rank communicates with nobody
_GPU_MAX_BYTES, _HOST_MAX_BYTES, _SHARED_MAX_BYTES = 1 << 30, 16 << 20, 4 << 20


@dataclass(frozen=True)
class EngineChoice:
    """What the user asked for. None leaves the choice to ringcheck."""

    engine: EngineName | None = None
    ranks: int | None = None
    ranks_per_process: int = 1
    share_gpu: bool = False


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
    library, kind = (
        resolve_library(options.library, choice.engine) if options.library else (None, None)
    )
    if kind and choice.engine and kind != choice.engine:
        raise UsageError(
            f"--library names a library for the {kind} engine, not for {choice.engine}"
        )
    engine = choice.engine or kind or _engine_for_hardware(options, inventory)
    env = dict(options.env)
    if library:
        env |= loader_env(library, options.full_env)
    if engine == "mpi":
        ranks, share_gpu = _mpi_ranks(choice, options), False
        launcher = _prepare_mpi(env, library, options, ranks)
    else:
        ranks, share_gpu = _gpu_ranks(choice, options, inventory)
        library = library or _installed_library(engine, options)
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
    )


def _engine_for_hardware(options: LaunchOptions, inventory: GpuInventory) -> EngineName:
    if inventory.vendor:
        return _ENGINES[inventory.vendor]
    if not _gpus_per_host(options, inventory):
        return "mpi"
    installed = [name for name in _ENGINES.values() if find_installed(name, options.full_env)]
    if len(installed) != 1:
        raise UsageError(
            "there are GPUs, but of no known vendor; choose an --engine or a --library"
        )
    return installed[0]


def _gpus_per_host(options: LaunchOptions, inventory: GpuInventory) -> int:
    slurm = options.allocation()
    if slurm and slurm.gpus_per_node and inventory.source != "NUM_GPUS":
        return slurm.gpus_per_node
    if not inventory.known:
        raise UsageError(
            f"there seem to be GPUs, but they cannot be counted ({'; '.join(inventory.problems)}); "
            "set NUM_GPUS, or pass --engine mpi to run on the CPU"
        )
    return len(inventory.gpus)


def _gpu_ranks(
    choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory
) -> tuple[int, bool]:
    """How many ranks, and whether they share a GPU."""
    remote, hosts = options.leaves_this_host(), options.target_hosts()
    slots = [host.slots for host in hosts]
    asked = choice.ranks or (sum(filter(None, slots)) if slots and all(slots) else None)
    if remote and asked:  # only the ranks can count the GPUs of other hosts
        return asked, choice.share_gpu
    gpus = _gpus_per_host(options, inventory)
    if gpus == 0 and remote:
        raise UsageError(
            "cannot tell how many GPUs the hosts have; give --ranks, slots or NUM_GPUS"
        )
    if gpus == 0:
        raise UsageError(
            "no GPU is visible; `ringcheck doctor` says why, and --engine mpi runs on the CPU"
        )
    if asked is None:
        ranks = sum(count or gpus for count in slots) if slots else gpus
        if ranks == 1 or (choice.share_gpu and not remote):
            return max(_FEWEST_RANKS, choice.ranks_per_process), True
        return ranks, choice.share_gpu
    if asked > gpus and not choice.share_gpu:
        raise UsageError(
            f"{counted(asked, 'rank')} need as many GPUs, but this host shows {gpus}; "
            "lower --ranks, or add --share-gpu for a functional check"
        )
    return asked, choice.share_gpu


def _installed_library(engine: EngineName, options: LaunchOptions) -> Path:
    found = find_installed(engine, options.full_env)
    if not found:
        raise UsageError(
            f"found no lib{engine}; name one with --library, or {_WHERE_TO_GET[engine]}"
        )
    return found[0]


def _mpi_ranks(choice: EngineChoice, options: LaunchOptions) -> int:
    if choice.share_gpu or choice.ranks_per_process > 1:
        raise UsageError("--share-gpu and --ranks-per-process need GPUs, and the engine is mpi")
    hosts = options.target_hosts()
    if choice.ranks or not options.hosts:
        return choice.ranks or max(_FEWEST_RANKS, len(hosts))
    ranks = sum(host.slots or 1 for host in hosts)
    return ranks if hosts[0].slots else max(ranks, _FEWEST_RANKS)


def _prepare_mpi(
    env: dict[str, str], library: Path | None, options: LaunchOptions, ranks: int
) -> Launcher:
    """Adds to `env` what makes mpi4py load the right library, and finds that library's launcher."""
    if options.launcher == "local" and ranks > 1:
        raise UsageError("--launcher local cannot start MPI ranks; choose openmpi, mpich or srun")
    if library:
        # LD_PRELOAD splits on spaces; by name, the loader finds it in the folder that we put first.
        preload = library.name if " " in str(library) else str(library)
        env["LD_PRELOAD"] = ":".join(filter(None, (preload, options.full_env.get("LD_PRELOAD"))))
    found = probe_mpi4py(env)
    wanted = options.flavour
    if (
        wanted
        and found.flavour != wanted
        and not library
        and "MPI4PY_LIBMPI" not in options.full_env
    ):
        matching = {"MPI4PY_LIBMPI": _SONAMES[wanted]}
        if (other := probe_mpi4py(env | matching)).flavour == wanted:
            found = other
            env |= matching
    if found.problem:
        raise UsageError(f"the mpi engine cannot run: {found.problem}")
    if found.flavour is None and options.launcher is None and not options.allocation():
        raise UsageError(f"cannot tell which launcher starts {found.version}; choose a --launcher")
    return choose_launcher(options, found.flavour)
