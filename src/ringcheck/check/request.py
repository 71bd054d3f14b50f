"""From what the user asked for to the plan of a check."""

from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.bench.builtin.setup import set_up_builtin
from ringcheck.bench.setup import EngineChoice, EngineSetup
from ringcheck.check.excuses import Excuses
from ringcheck.check.files import read_saved_program
from ringcheck.check.plan import ReplayPlan, SearchPlan
from ringcheck.formats.profiles import read_known_failures
from ringcheck.host.gpus.inventory import GpuInventory, detect_gpus
from ringcheck.model.bench.engine_traits import ENGINES
from ringcheck.model.check.program import SavedProgram
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import with_defaults
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Plan

# With CUDA's default of 8 queues, a kernel could wait behind one of another rank that waits for it.
_QUEUES_FOR_SHARING = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}


@dataclass(frozen=True, kw_only=True)
class CheckRequest:
    choice: EngineChoice
    launch: LaunchOptions
    seconds: float
    seed: int
    max_bytes: int | None = None
    timeout: float | None = None
    known_failures: Path | None = None
    replay: Path | None = None


def prepare(request: CheckRequest) -> Plan:
    """Returns the plan. It asks this machine's tools and blocks, so call it before a plan runs."""
    known = read_known_failures(request.known_failures) if request.known_failures else ()
    saved = read_saved_program(request.replay) if request.replay else None
    inventory = detect_gpus(request.launch.full_env)
    if saved:
        setup = _set_up_replay(request, saved, inventory)
    else:
        setup = set_up_builtin(request.choice, request.launch, inventory)
    if setup.share_gpu and setup.ranks_per_process > 1:
        setup = replace(setup, env=with_defaults(setup.env, _QUEUES_FOR_SHARING))
    shared = setup, request.timeout, Excuses(known), inventory.gpus, request.launch.env
    if saved:
        return ReplayPlan(*shared, saved)
    return SearchPlan(*shared, request.seconds, request.seed, request.max_bytes)


def _set_up_replay(
    request: CheckRequest, saved: SavedProgram, inventory: GpuInventory
) -> EngineSetup:
    choice, ranks = request.choice, saved.program.ranks
    if not (choice.engine or request.launch.library or saved.on_gpu):
        choice = replace(choice, engine=next(n for n, e in ENGINES.items() if not e.on_gpu))
    setup = set_up_builtin(choice, request.launch, inventory)
    if setup.on_gpu != saved.on_gpu:
        kind = "NCCL or RCCL" if saved.on_gpu else "MPI"
        raise UsageError(f"{request.replay} is for {kind}, and the engine is {setup.engine}")
    if setup.ranks >= ranks:
        return setup.with_ranks(ranks)
    if choice.ranks:
        raise UsageError(f"{request.replay} needs {counted(ranks, 'rank')}; leave --ranks out")
    return set_up_builtin(replace(choice, ranks=ranks), request.launch, inventory)
