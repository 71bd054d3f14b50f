"""The plan of `ringcheck bench`: a whole matrix in one launch of the built-in engine."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as with_fields

from ringcheck.bench import evidence
from ringcheck.bench.crew import Crew, CrewError
from ringcheck.bench.engine_setup import EngineSetup
from ringcheck.bench.matrix import Matrix
from ringcheck.bench.memory import fit_sizes
from ringcheck.bench.sweep import row_bytes, sweep
from ringcheck.model import engine, events
from ringcheck.model.benchmarks import Benchmark, BenchmarkVerdict
from ringcheck.model.cases import Case, Status
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
from ringcheck.model.findings import Finding
from ringcheck.model.machine import Rank
from ringcheck.model.units import counted
from ringcheck.runner.hub import Hub
from ringcheck.runner.job import Job
from ringcheck.runner.runner import Runner

SUITE = "bench"


@dataclass(frozen=True)
class BuiltinBench:
    setup: EngineSetup
    matrix: Matrix
    timeout: float  # for any one step

    def __post_init__(self) -> None:
        if self.setup.engine == "mpi" and self.matrix.timing.graph_launches:
            raise UsageError("--graph-launches needs GPUs, and the engine is mpi")

    async def __call__(self, runner: Runner) -> None:
        setup = self.setup
        operations = self.matrix.operations()
        ids = tuple(operation.id for operation in operations)
        runner.emit(events.CasesPlanned(suite=SUITE, ids=ids))
        if setup.ranks == 1:
            message = "one rank communicates with nobody: these are local copies"
            runner.report(Finding(code="single_rank", severity="warning", message=message))
        async with Hub().listen(setup.launcher, remote=setup.remote) as hub:
            command = replace(setup.command, env={**setup.command.env, **hub.env})
            job = Job(
                name=f"{setup.engine} on {counted(setup.ranks, 'rank')}",
                commands=setup.launcher.wrap(command, setup.placement),
                suite=SUITE,
                cases=ids,
                reproduce=runner.info.command_line,
            )
            async with runner.launch(job) as launch:
                session = _Session(self, runner, Crew(hub, launch, setup, self.timeout), launch.id)
                try:
                    await session.run()
                except CrewError as fault:
                    session.abandon(fault)


class _Session:
    """One launch, from the ranks' first word to their last."""

    def __init__(self, bench: BuiltinBench, runner: Runner, crew: Crew, job: int) -> None:
        self._setup, self._matrix = bench.setup, bench.matrix
        self._runner = runner
        self._crew = crew
        self._job = job
        self._unfinished = list(bench.matrix.collectives)
        self._index: int | None = None  # of the benchmark in progress
        self._operation: engine.Operation | None = None  # in progress
        self._template = Benchmark(
            collective=None,
            ranks=None,
            engine=self._setup.engine,
            shared_gpu=self._setup.share_gpu,
            timing=self._matrix.timing,
            job=job,
        )

    async def run(self) -> None:
        hellos = await self._crew.gather()
        loaded = await self._load(hellos)
        connect = engine.Connect(loaded[0].unique_id)
        connected = await self._crew.ask(connect, engine.Connected, "start-up")
        self._require(evidence.check_world(self._setup, [reply.ranks for reply in connected]))
        self._template = with_fields(self._template, ranks=self._setup.ranks)
        sizes, note = fit_sizes(self._setup, self._matrix, hellos, connected)
        self._require([note] if note else [])
        await self._crew.ask(engine.Allocate(sizes[-1]), engine.Done, "start-up")

        skips = {id: reason for reply in loaded for id, reason in reply.unsupported.items()}
        for operation in self._matrix.operations():
            if row_bytes(operation, sizes[-1], self._setup.ranks) == 0:
                skips.setdefault(
                    operation.id, "every size rounds down to 0 bytes; raise --max-bytes"
                )
        while self._unfinished:
            await self._run_collective(self._unfinished[0], sizes, skips)
            del self._unfinished[0]
        await self._crew.dismiss()

    def abandon(self, fault: CrewError) -> None:
        """Charges the fault to the work in progress. The rows before it stay."""
        self._runner.report(fault.finding)
        if self._operation is not None:
            self._end_case(self._operation, fault.status, fault.finding.message)
        for collective in self._unfinished:
            reason = fault.finding.message
            if self._index is None:
                self._begin_benchmark(collective)
                reason = f"not run: {reason}"
            self._end_benchmark("failed", reason)

    async def _load(self, hellos: Sequence[engine.Hello]) -> list[engine.Loaded]:
        setup = self._setup
        seen: Counter[str] = Counter()
        first_devices = []
        for hello in hellos:
            first_devices.append(seen[hello.hostname])
            seen[hello.hostname] += setup.ranks_per_process
        operations = self._matrix.operations()

        def request(process: int) -> engine.Load:
            return engine.Load(
                engine=setup.engine,
                library=str(setup.library) if setup.library else None,
                node=hellos[process].node
                if setup.launcher.name == "srun"
                else hellos[process].hostname,
                ranks=setup.ranks,
                own_ranks=setup.ranks_of(process),
                first_device=first_devices[process],
                share_gpu=setup.share_gpu,
                one_host=len(seen) == 1,
                operations=operations,
            )

        loaded = await self._crew.ask(request, engine.Loaded, "start-up")
        await self._admit(tuple(rank for reply in loaded for rank in reply.ranks))
        return loaded

    async def _admit(self, ranks: tuple[Rank, ...]) -> None:
        setup = self._setup
        self._runner.emit(events.RanksStarted(job=self._job, ranks=ranks))
        self._template = with_fields(
            self._template,
            library_version=next((library.version for library in ranks[0].libraries), None),
            hosts=tuple(dict.fromkeys(rank.host for rank in ranks)),
            devices=tuple(dict.fromkeys(rank.device for rank in ranks if rank.device)),
        )
        required = None
        if setup.library and setup.library_is_required:
            required = await asyncio.to_thread(file_sha256, setup.library)
        self._require(evidence.check_libraries(setup, ranks, required))
        self._require(evidence.check_hosts(setup, ranks))
        self._require(evidence.check_devices(setup, ranks))

    def _require(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.severity == "error":
                raise CrewError(finding)
            self._runner.report(finding)

    async def _run_collective(
        self, collective: str, sizes: list[int], skips: dict[str, str]
    ) -> None:
        first_wrong = None
        for operation in self._matrix.operations(collective):
            if operation.id in skips:
                self._end_case(operation, "skipped", skips[operation.id])
                continue
            index = self._begin_benchmark(collective) if self._index is None else self._index
            wrong = await self._run_operation(operation, sizes, index)
            first_wrong = first_wrong or wrong
        if self._index is not None:
            self._end_benchmark("wrong" if first_wrong else "ok", first_wrong)

    async def _run_operation(
        self, operation: engine.Operation, sizes: list[int], index: int
    ) -> str | None:
        """Returns what was wrong with its values, if anything."""
        self._operation, began, wrong = operation, time.monotonic(), None
        async for row, finding in sweep(
            self._crew, operation, sizes, self._matrix, self._setup.ranks
        ):
            self._runner.emit(events.RowMeasured(index=index, row=row))
            if finding and not wrong:
                wrong = finding.message
                self._runner.report(finding)
        self._end_case(operation, "failed" if wrong else "passed", wrong, time.monotonic() - began)
        self._operation = None
        return wrong

    def _begin_benchmark(self, collective: str) -> int:
        self._index = self._runner.new_benchmark_index()
        benchmark = with_fields(self._template, collective=collective)
        self._runner.emit(events.BenchmarkStarted(index=self._index, benchmark=benchmark))
        return self._index

    def _end_benchmark(self, verdict: BenchmarkVerdict, reason: str | None) -> None:
        assert self._index is not None
        self._runner.emit(events.BenchmarkEnded(index=self._index, verdict=verdict, reason=reason))
        self._index = None

    def _end_case(
        self,
        operation: engine.Operation,
        status: Status,
        reason: str | None,
        seconds: float | None = None,
    ) -> None:
        case = Case(
            id=operation.id,
            suite=SUITE,
            status=status,
            seconds=seconds,
            reason=reason,
            job=self._job,
        )
        self._runner.emit(events.CaseEnded(case=case))
