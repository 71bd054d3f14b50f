"""Decides how to launch the user's nccl-tests or rccl-tests binaries."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ringcheck.bench.rank_count import MIN_RANKS, gpu_findings, one_rank_per_gpu, place_on_gpus
from ringcheck.bench.setup import EngineChoice, EngineSetup, requested_library
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.host.tools import NoAnswerError
from ringcheck.launch.launchers import Launcher
from ringcheck.library.find.installed import kind_by_name
from ringcheck.library.find.linking import Linking, read_linking
from ringcheck.library.find.versions import nccl_version
from ringcheck.library.inject.injection import Injection, prepare_injection
from ringcheck.model.bench.engine_traits import ENGINES, EngineName, gpu_engines
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import changed_env, with_defaults
from ringcheck.model.launch.sharing import HOST_ID_PREFIX, HOST_ID_VARIABLE, plan_sharing
from ringcheck.runner.options import LaunchOptions, choose_launcher

_LIBRARY = r"lib[nr]ccl\.so.*"


def set_up_binaries(
    sample: Path, choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory
) -> tuple[EngineSetup, tuple[str, ...]]:
    """Returns the setup that suits one binary of the folder, and the words to put before each."""
    library, kind = requested_library(choice, options)
    if kind and not ENGINES[kind].on_gpu:
        raise UsageError(f"--bin-dir runs nccl-tests or rccl-tests, which the {kind} engine is not")
    injection = _injection(library, sample, options) if library else None
    env = dict(options.env)
    linking = read_linking(sample, options.full_env | (injection.by_hand() if injection else {}))
    engine = kind or _engine_of(linking, inventory) or choice.assumed_engine
    launcher = _own_launcher(options, linking).with_all_gpus()  # they pick one by local rank

    ranks, share_gpu = choice.ranks or one_rank_per_gpu(options, inventory), choice.share_gpu
    one_process = launcher.starts_each_rank  # the binaries find each other through MPI alone
    if not choice.ranks and not one_process and not options.leaves_this_host():
        share_gpu = share_gpu or ranks == 1
        ranks = max(MIN_RANKS, choice.ranks_per_process) if share_gpu else ranks
    setup = EngineSetup(
        engine=engine,
        library=library,
        library_is_required=library is not None,
        ranks=ranks,
        share_gpu=share_gpu and ranks > 1,
        launcher=launcher,
        placement=place_on_gpus(
            ranks, ranks if one_process else choice.ranks_per_process, options, inventory
        ),
        remote=options.leaves_this_host(),
        env=env,
        gpu_findings=gpu_findings(choice, options, inventory),
        injection=injection,
    )
    return _sharing_a_gpu(setup, linking) if setup.share_gpu else (setup, ())


def _injection(library: Path, sample: Path, options: LaunchOptions) -> Injection:
    env, remote = options.full_env, options.leaves_this_host()
    return prepare_injection(
        library, options.inject, env, programs=[sample], remote=remote, named=options.library
    )


def _engine_of(linking: Linking, inventory: GpuInventory) -> EngineName | None:
    if found := linking.find(_LIBRARY):
        return kind_by_name(found[0])
    return gpu_engines(inventory.vendor)[0] if inventory.vendor else None


def _own_launcher(options: LaunchOptions, linking: Linking) -> Launcher:
    """Returns the launcher of their MPI. Another would start jobs of one rank, which all pass."""
    if linking.mpi and options.flavour not in (None, linking.mpi):
        raise UsageError(
            f"the binaries were built with {linking.mpi}, so --launcher {options.launcher} "
            "would start separate jobs; leave --launcher out"
        )
    return choose_launcher(options, linking.mpi, linking.mpi_programs)


def _sharing_a_gpu(setup: EngineSetup, linking: Linking) -> tuple[EngineSetup, tuple[str, ...]]:
    if setup.ranks_per_process > 1:
        raise UsageError(
            "these binaries give each rank of a process a GPU of its own; "
            "--share-gpu needs a build with MPI and one rank per process"
        )
    inherited = changed_env(setup.env)
    library = setup.library or (linking.find(_LIBRARY) or ("", None))[1]
    version: tuple[int, ...] = ()
    if library:
        with suppress(NoAnswerError):  # the launch will say why it does not load
            version = tuple(map(int, nccl_version(library, inherited).split(".")))
    sharing = plan_sharing(setup.engine, version, 1, one_host=not setup.remote)
    setup = replace(
        setup, env=with_defaults(setup.env, sharing.defaults) | {"NCCL_TESTS_DEVICE": "0"}
    )
    script = f'{HOST_ID_VARIABLE}={HOST_ID_PREFIX}${setup.launcher.rank_variable} exec "$@"'
    return setup, ("sh", "-c", script, "sh") if sharing.poses_as_hosts else ()
