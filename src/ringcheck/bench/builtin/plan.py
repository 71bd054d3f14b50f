"""The built-in engine's plan: a whole matrix in one launch."""

from collections.abc import Iterator
from dataclasses import dataclass

from ringcheck.bench.builtin.engine import Engine, engine_command
from ringcheck.bench.builtin.session import Session
from ringcheck.bench.plan import Bench
from ringcheck.bench.recorder import Recorder
from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.runner.runner import Runner


@dataclass(frozen=True)
class BuiltinBench(Bench):
    def __post_init__(self) -> None:
        for collective in self.matrix.collectives:
            if collective not in COLLECTIVES:
                raise UsageError(f"the built-in engine has no {collective}; add --bin-dir")
        if self.matrix.timing.graph_launches and not self.setup.on_gpu:
            raise UsageError(f"--graph-launches needs GPUs, and the engine is {self.setup.engine}")

    def commands(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        yield tuple(each.id for each in self.matrix.operations()), engine_command(self.setup.env)

    async def run(self, runner: Runner) -> None:
        engine = Engine(runner, self.setup, self.timeout)
        await Session(self.setup, self.matrix, Recorder(runner), engine).run()
