"""From what the user asked for to a benchmark that can be measured, on either engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ringcheck.bench.binaries.cases import list_cases, require_flags
from ringcheck.bench.binaries.plan import BinariesBench
from ringcheck.bench.binaries.setup import set_up_binaries
from ringcheck.bench.builtin.plan import BuiltinBench
from ringcheck.bench.builtin.setup import set_up_builtin
from ringcheck.bench.matrix import Matrix
from ringcheck.bench.plan import Bench
from ringcheck.bench.setup import EngineChoice, EngineSetup
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import with_defaults
from ringcheck.runner.options import LaunchOptions


@dataclass(frozen=True)
class BenchRequest:
    matrix: Matrix
    choice: EngineChoice
    launch: LaunchOptions
    timeout: float
    bin_dir: Path | None = None  # of nccl-tests or rccl-tests; None for the built-in engine
    extra_args: tuple[str, ...] = ()  # for those binaries
    default_env: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by engine


def prepare(request: BenchRequest, inventory: GpuInventory) -> Bench:
    """Returns the plan. It asks this machine's tools and blocks, so call it before a plan runs."""
    shared = request.matrix, request.timeout, request.launch, inventory.gpus
    if request.bin_dir is None:
        if request.extra_args:
            raise UsageError("arguments after -- are for nccl-tests binaries; add --bin-dir")
        setup = set_up_builtin(request.choice, request.launch, inventory)
        return BuiltinBench(_with_defaults(setup, request), *shared)
    cases = list_cases(request.bin_dir, request.matrix)
    sample = next((case for case in cases if not case.problem), cases[0]).binary
    setup, prefix = set_up_binaries(sample, request.choice, request.launch, inventory)
    setup = _with_defaults(setup, request)
    require_flags(cases, request.matrix, setup)
    return BinariesBench(setup, *shared, request.bin_dir, prefix, request.extra_args)


def _with_defaults(setup: EngineSetup, request: BenchRequest) -> EngineSetup:
    return replace(setup, env=with_defaults(setup.env, request.default_env.get(setup.engine, {})))
