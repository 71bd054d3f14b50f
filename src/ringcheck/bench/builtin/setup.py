"""Decides what the built-in engine runs on: the library, the ranks and the launcher."""

from pathlib import Path

from ringcheck.bench.rank_count import (
    MIN_RANKS,
    gpu_findings,
    gpus_per_host,
    one_rank_per_gpu,
    one_rank_per_slot,
    place_on_gpus,
    require_gpus,
)
from ringcheck.bench.setup import EngineChoice, EngineSetup, requested_library
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.host.mpi import mpi4py_for
from ringcheck.launch.launchers import Launcher, names_of_mpi_launchers
from ringcheck.library.find.installed import find_installed
from ringcheck.library.inject.kernels import find_kernels
from ringcheck.library.inject.mpi_names import probe_mpi4py_on
from ringcheck.library.loader import dependency_dirs, loader_env, preload_env
from ringcheck.model.bench.engine_traits import ENGINES, EngineName, gpu_engines
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import place
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions, choose_launcher


def set_up_builtin(
    choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory
) -> EngineSetup:
    library, kind = requested_library(choice, options)
    engine = kind or _engine_for_hardware(options, inventory)
    env, remote = dict(options.env), options.leaves_this_host()
    on_gpu = ENGINES[engine].on_gpu
    if not on_gpu:
        if choice.share_gpu or choice.ranks_per_process > 1:
            raise UsageError(
                f"--share-gpu and --ranks-per-process need GPUs, and the engine is {engine}"
            )
        ranks, share_gpu = choice.ranks or one_rank_per_slot(options), False
        launcher, needs_aliases = _prepare_mpi(env, library, options, ranks)
        placement = place(ranks, options.target_hosts())
    else:
        ranks, share_gpu = _gpu_ranks(choice, options, inventory)
        library = library or _installed_library(engine, options)
        env |= loader_env(library, options.full_env) if dependency_dirs(library) else {}
        if options.library and (found := find_kernels(library, options.library, options.full_env)):
            env |= found.env(options.full_env)
        launcher, needs_aliases = choose_launcher(options).with_all_gpus(), False
        placement = place_on_gpus(ranks, choice.ranks_per_process, options, inventory)
    return EngineSetup(
        engine=engine,
        library=library,
        library_is_required=options.library is not None,
        ranks=ranks,
        share_gpu=share_gpu and ranks > 1,
        launcher=launcher,
        placement=placement,
        remote=remote,
        env=env,
        gpu_findings=gpu_findings(choice, options, inventory) if on_gpu or not kind else (),
        needs_aliases=needs_aliases,
        assumes_no_gpus=remote and not (on_gpu or kind or inventory.source == "NUM_GPUS"),
    )


def _preload_env(library: Path, options: LaunchOptions) -> dict[str, str]:
    if " " in library.name or set(str(library)) & set(":;"):
        raise UsageError(
            f"--library: the loader cannot preload {library}; "
            "give it a name without spaces, in a path without ':' or ';'"
        )
    return preload_env(library, options.full_env)


def _engine_for_hardware(options: LaunchOptions, inventory: GpuInventory) -> EngineName:
    if inventory.vendor:
        return gpu_engines(inventory.vendor)[0]
    if not gpus_per_host(options, inventory):
        return "mpi"
    installed = [name for name in gpu_engines() if find_installed(name, options.full_env)]
    if len(installed) != 1:
        raise UsageError(
            "there are GPUs, but of no known vendor; choose an --engine or a --library"
        )
    return installed[0]


def _gpu_ranks(
    choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory
) -> tuple[int, bool]:
    """Returns the number of ranks, and whether they share a GPU."""
    ranks = choice.ranks or one_rank_per_gpu(options, inventory)
    if options.leaves_this_host():  # only the ranks can count the GPUs of other hosts
        return ranks, choice.share_gpu
    gpus = require_gpus(options, inventory)
    if not (choice.ranks or options.hosts) and (gpus == 1 or choice.share_gpu):
        return max(MIN_RANKS, choice.ranks_per_process), True
    if ranks > gpus and not choice.share_gpu:
        raise UsageError(
            f"{counted(ranks, 'rank')} need as many GPUs, but this machine shows {gpus}"
            f"{inventory.why_fewer}; lower --ranks, or add --share-gpu for a functional check"
        )
    return ranks, choice.share_gpu


def _installed_library(engine: EngineName, options: LaunchOptions) -> Path:
    found = find_installed(engine, options.full_env)
    if not found:
        raise UsageError(
            f"found no lib{engine}; name one with --library, or {ENGINES[engine].how_to_install}"
        )
    return found[0]


def _prepare_mpi(
    env: dict[str, str | None], library: Path | None, options: LaunchOptions, ranks: int
) -> tuple[Launcher, bool]:
    """Adds to `env` what selects the library. Returns its launcher, and `needs_aliases`."""
    if (named := options.named_launcher) and named.starts_each_rank and ranks > 1:
        raise UsageError(
            f"--launcher {named.name} cannot start MPI ranks; choose {names_of_mpi_launchers()}"
        )
    if library:
        env |= _preload_env(library, options)
        found, needs_aliases = probe_mpi4py_on(library, env)
    else:
        (found, matching), needs_aliases = mpi4py_for(options.flavour, env), False
        env |= matching
    if found.problem:
        raise UsageError(f"the mpi engine cannot run: {found.problem}")
    if found.flavour is None and options.launcher is None and not options.allocation():
        raise UsageError(f"cannot tell which launcher starts {found.version}; choose a --launcher")
    beside = found.library.parent.parent / "bin" if library and found.library else None
    return choose_launcher(options, found.flavour, beside), needs_aliases
