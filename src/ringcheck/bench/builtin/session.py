"""One launch of the built-in engine, from the ranks' first word to their last."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ringcheck.bench import evidence
from ringcheck.bench.builtin.crew import START_UP, Crew, CrewError
from ringcheck.bench.builtin.memory import fit_sizes
from ringcheck.bench.builtin.sweep import sweep
from ringcheck.bench.floors import check_floors
from ringcheck.bench.matrix import Matrix
from ringcheck.bench.recorder import Recorder
from ringcheck.bench.setup import EngineSetup
from ringcheck.model.bench import engine
from ringcheck.model.bench.benchmarks import Benchmark, Row
from ringcheck.model.digest import file_sha256
from ringcheck.model.launch.machine import Rank
from ringcheck.model.run import events
from ringcheck.model.run.cases import Status
from ringcheck.model.run.findings import Finding


class Session:
    def __init__(
        self, setup: EngineSetup, matrix: Matrix, recorder: Recorder, crew: Crew, job: int
    ) -> None:
        self._setup, self._matrix = setup, matrix
        self._recorder = recorder
        self._crew = crew
        self._job = job
        self._unfinished = list(matrix.collectives)
        self._operation: engine.Operation | None = None  # in progress
        self._template = Benchmark(
            collective=None,
            ranks=None,
            engine=setup.engine,
            shared_gpu=setup.share_gpu,
            timing=matrix.timing,
            job=job,
        )

    async def run(self) -> None:
        hellos = await self._crew.gather()
        evidence.refuse_idle_gpus(self._setup, hellos)
        loaded = await self._load(hellos)
        connect = engine.Connect(loaded[0].unique_id)
        connected = await self._crew.ask(connect, engine.Connected, START_UP)
        self._require(evidence.check_world(self._setup, [reply.ranks for reply in connected]))
        self._template = replace(self._template, ranks=self._setup.ranks)
        sizes, notes = fit_sizes(self._setup, self._matrix, hellos, connected)
        self._require(notes)
        await self._crew.ask(engine.Allocate(sizes[-1]), engine.Done, START_UP)

        skips = self._matrix.empty_operations(sizes, self._setup.ranks)
        skips |= {id: reason for reply in loaded for id, reason in reply.unsupported.items()}
        while self._unfinished:
            await self._run_collective(self._unfinished[0], sizes, skips)
            del self._unfinished[0]
        await self._crew.dismiss()

    def abandon(self, fault: CrewError) -> None:
        """Charges the fault to the work in progress. The rows before it stay."""
        recorder, message = self._recorder, fault.finding.message
        recorder.report(fault.finding)
        if self._operation is not None:
            recorder.end_case(self._operation.id, fault.status, message, job=self._job)
        for collective in self._unfinished:
            reason = message if recorder.in_benchmark else f"not run: {message}"
            recorder.describe_benchmark(replace(self._template, collective=collective))
            recorder.end_benchmark("failed", reason)

    async def _load(self, hellos: Sequence[engine.Hello]) -> list[engine.Loaded]:
        setup = self._setup
        devices_taken: Counter[str] = Counter()
        first_devices = []
        for hello in hellos:
            first_devices.append(devices_taken[hello.hostname])
            devices_taken[hello.hostname] += setup.ranks_per_process
        operations = self._matrix.operations()

        def request(process: int) -> engine.Load:
            return engine.Load(
                engine=setup.engine,
                library=str(setup.library) if setup.library else None,
                node=hellos[process].node,
                ranks=setup.ranks,
                own_ranks=setup.ranks_of(process),
                first_device=first_devices[process],
                share_gpu=setup.share_gpu,
                one_host=len(devices_taken) == 1,
                operations=operations,
            )

        loaded = await self._crew.ask(request, engine.Loaded, START_UP)
        await self._admit(tuple(rank for reply in loaded for rank in reply.ranks))
        return loaded

    async def _admit(self, ranks: tuple[Rank, ...]) -> None:
        setup = self._setup
        self._recorder.runner.emit(events.RanksStarted(job=self._job, ranks=ranks))
        self._template = replace(
            self._template,
            library_version=next((library.version for library in ranks[0].libraries), None),
            hosts=tuple(dict.fromkeys(rank.host for rank in ranks)),
            devices=tuple(dict.fromkeys(rank.device for rank in ranks if rank.device)),
        )
        required = None
        if setup.library and setup.library_is_required:
            required = await asyncio.to_thread(file_sha256, setup.library)
        self._require(evidence.check_libraries(setup, ranks, required))
        self._require(evidence.check_hosts(setup, self._template.hosts))
        self._require(evidence.check_devices(setup, ranks))

    def _require(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.severity == "error":
                raise CrewError(finding)
            self._recorder.report(finding)

    async def _run_collective(
        self, collective: str, sizes: list[int], skips: dict[str, str]
    ) -> None:
        recorder, first_wrong = self._recorder, None
        for operation in self._matrix.operations(collective):
            if operation.id in skips:
                recorder.end_case(operation.id, "skipped", skips[operation.id], job=self._job)
                continue
            if not recorder.in_benchmark:
                recorder.describe_benchmark(replace(self._template, collective=collective))
            wrong = await self._run_operation(operation, sizes)
            first_wrong = first_wrong or wrong
        if recorder.in_benchmark:
            recorder.end_benchmark("wrong" if first_wrong else "ok", first_wrong)

    async def _run_operation(self, operation: engine.Operation, sizes: list[int]) -> str | None:
        """Returns what was wrong with its values, if anything."""
        recorder, ranks = self._recorder, self._setup.ranks
        self._operation, began, wrong = operation, time.monotonic(), None
        rows: list[Row] = []
        async for row, finding in sweep(self._crew, operation, sizes, self._matrix, ranks):
            recorder.add_row(row)
            rows.append(row)
            if finding and not wrong:
                wrong = finding.message
                recorder.report(finding)
        self._operation = None
        measured = replace(self._template, rows=tuple(rows))
        too_slow = recorder.report_all(
            check_floors(self._matrix.floors, operation.id, operation, measured)
        )
        failure, seconds = wrong or too_slow, time.monotonic() - began
        status: Status = "failed" if failure else "passed"
        recorder.end_case(operation.id, status, failure, seconds=seconds, job=self._job)
        return wrong
