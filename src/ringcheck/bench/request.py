"""From what the user asked for to a benchmark that can be measured, on either engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ringcheck.bench.builtin import BuiltinBench
from ringcheck.bench.engine_setup import EngineChoice, EngineSetup, set_up
from ringcheck.bench.matrix import Matrix
from ringcheck.bench.recorder import Outcome, Variant
from ringcheck.host.gpus import GpuInventory
from ringcheck.model.command import Command
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.runner import Runner


class Bench(Protocol):
    """Both kinds are frozen dataclasses: `dataclasses.replace` gives another matrix or setup."""

    @property
    def setup(self) -> EngineSetup: ...

    @property
    def matrix(self) -> Matrix: ...

    def launches(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        """The cases of each launch, and the command of one of its processes."""

    async def measure(self, runner: Runner, variant: Variant | None = None) -> Outcome: ...


@dataclass(frozen=True)
class BenchRequest:
    matrix: Matrix
    choice: EngineChoice
    launch: LaunchOptions
    timeout: float
    bin_dir: Path | None = None  # of nccl-tests or rccl-tests; None for the built-in engine
    extra_args: tuple[str, ...] = ()  # for those binaries


def prepare(request: BenchRequest, inventory: GpuInventory) -> Bench:
    """Asks the machine's tools, so call it before the plan runs."""
    setup = set_up(request.choice, request.launch, inventory)
    return BuiltinBench(setup, request.matrix, request.timeout)
