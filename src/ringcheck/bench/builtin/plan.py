"""The built-in engine's plan: a whole matrix in one launch."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from ringcheck.bench.builtin.crew import Crew, CrewError
from ringcheck.bench.builtin.session import Session
from ringcheck.bench.launching import make_job, read_logs
from ringcheck.bench.plan import Bench
from ringcheck.bench.recorder import Recorder
from ringcheck.explain.findings import merge_findings
from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.units import counted
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.hub import Hub
from ringcheck.runner.job import Job
from ringcheck.runner.runner import Runner


@dataclass(frozen=True)
class BuiltinBench(Bench):
    def __post_init__(self) -> None:
        for collective in self.matrix.collectives:
            if collective not in COLLECTIVES:
                raise UsageError(f"the built-in engine has no {collective}; add --bin-dir")
        if self.setup.engine == "mpi" and self.matrix.timing.graph_launches:
            raise UsageError("--graph-launches needs GPUs, and the engine is mpi")

    def commands(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        # By path, since `-m` would let files in the working directory shadow modules.
        argv = (sys.executable, str(files("ringcheck") / "ranks" / "engine"))
        # NumPy's BLAS would start a thread for each core, in each rank.
        command = Command(argv, {"OPENBLAS_NUM_THREADS": "1", **self.setup.env})
        yield tuple(operation.id for operation in self.matrix.operations()), command

    async def run(self, runner: Runner) -> None:
        setup, recorder = self.setup, Recorder(runner)
        [(ids, command)] = self.commands()
        recorder.plan(ids)
        probe, fault = HangProbe(setup.launcher, setup.env), None
        async with Hub().listen(setup.launcher, remote=setup.remote) as hub:

            def job(folder: Path) -> Job:
                return make_job(
                    setup,
                    Command(command.argv, {**command.env, **hub.env}),
                    folder,
                    probe,
                    name=f"{setup.engine} on {counted(setup.ranks, 'rank')}",
                    cases=ids,
                    reproduce=runner.info.command_line,
                )

            async with runner.launch(job) as launch:
                crew = Crew(hub, launch, probe, setup, self.timeout)
                session = Session(setup, self.matrix, recorder, crew, launch.id)
                try:
                    await session.run()
                except CrewError as error:
                    fault = error
                    session.abandon(fault)
                logged = read_logs(launch, passed=fault is None)
        # The merge drops what only repeats that something failed.
        known = [fault.finding, *fault.corroboration] if fault else []
        recorder.report_all(merge_findings(str(launch.log_path), found=[*known, *logged]))
