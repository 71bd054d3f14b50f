"""The plan of a benchmark, as far as it is the same for either engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from ringcheck.bench.matrix import Matrix
from ringcheck.bench.setup import EngineSetup
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.units import counted, format_size
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner

_Bench = TypeVar("_Bench", bound="Bench")


@dataclass(frozen=True)
class Bench(ABC):
    setup: EngineSetup
    matrix: Matrix
    timeout: float  # for any one row
    options: LaunchOptions
    gpus: Sequence[Gpu]  # of this machine

    def __post_init__(self) -> None:
        if self.matrix.timing.root >= self.setup.ranks:
            ranks = counted(self.setup.ranks, "rank")
            raise UsageError(f"--root {self.matrix.timing.root} is not among {ranks}; count from 0")
        self.matrix.sizes(self.setup.default_max_bytes)  # which refuses too many

    @abstractmethod
    def commands(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        """Yields the cases of each launch, and the command of one of its processes."""

    @abstractmethod
    async def run(self, runner: Runner) -> None: ...

    @property
    def sizes(self) -> list[int]:
        return self.matrix.sizes(self.setup.default_max_bytes)

    def with_env(self: _Bench, changes: EnvChanges) -> _Bench:
        return replace(self, setup=replace(self.setup, env={**self.setup.env, **changes}))

    def settings(self) -> dict[str, Any]:
        return {
            **msgspec.to_builtins(self.matrix),
            "engine": self.setup.engine,
            "ranks": self.setup.ranks,
            "ranks_per_process": self.setup.ranks_per_process,
            "launcher": self.setup.launcher.name,
            "arguments": "",
        }

    def describe(self) -> Description:
        return Description("bench", self.settings(), self.gpus, self.options.env)

    async def preview(self, runner: Runner) -> Preview:
        return Preview(list(self.lines()), notes=[f.message for f in self.setup.gpu_findings])

    def lines(self) -> Iterator[str]:
        """Yields what `--dry-run` says of it."""
        sizes = self.sizes
        yield from self.setup.lines()
        yield f"sizes    {len(sizes)}, from {format_size(sizes[0])} to {format_size(sizes[-1])}"
        for cases, command in self.commands():
            yield from (f"case     {case}" for case in cases)
            yield from self.command_lines(command)

    def command_lines(self, command: Command) -> Iterator[str]:
        for launched in self.setup.launcher.wrap(command, self.setup.placement):
            yield f"command  {launched.shell_line()}"
