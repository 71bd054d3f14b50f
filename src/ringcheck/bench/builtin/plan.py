"""The built-in engine's plan: a whole matrix in one launch."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ringcheck.bench.builtin.engine import Engine, engine_command
from ringcheck.bench.builtin.links import judge_links
from ringcheck.bench.builtin.memory import fit_sizes, largest_message
from ringcheck.bench.builtin.sweep import Sweep
from ringcheck.bench.builtin.turns import CannotTakeTurnsError, Seat
from ringcheck.bench.floors import check_floors, check_skipped
from ringcheck.bench.plan import Bench
from ringcheck.bench.recorder import Recorder
from ringcheck.model.bench.benchmarks import Benchmark, Row
from ringcheck.model.bench.collectives import BUILT_IN
from ringcheck.model.bench.engine import BUFFER_FUNCTIONS, Allocate, Done, Operation
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import Status
from ringcheck.runner.rank_group import FAILURE_STATUSES, START_UP, RankError
from ringcheck.runner.runner import Runner


@dataclass(frozen=True)
class BuiltinBench(Bench):
    seat: Seat | None = None  # where other launches take turns with this one
    only_rows: frozenset[tuple[str, int]] | None = None  # the case and the bytes of each

    def __post_init__(self) -> None:
        super().__post_init__()
        for collective in self.matrix.collectives:
            if collective not in BUILT_IN:
                raise UsageError(f"the built-in engine has no {collective}; add --bin-dir")
        timing = self.matrix.timing
        for flag, value in (
            ("--graph-launches", timing.graph_launches),
            ("--buffers", timing.buffers),
        ):
            if value and not self.setup.on_gpu:
                raise UsageError(f"{flag} needs GPUs, and the engine is {self.setup.engine}")

    def commands(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        yield tuple(each.id for each in self.matrix.operations()), engine_command(self.setup.env)

    async def run(self, runner: Runner) -> None:
        await _Session(self, runner).run()


class _Session:
    """Measures the matrix, and records the outcome."""

    def __init__(self, bench: BuiltinBench, runner: Runner) -> None:
        self._setup, self._matrix = bench.setup, bench.matrix
        self._recorder = Recorder(runner)
        self._engine = Engine(runner, bench.setup, bench.timeout)
        self._seat, self._only_rows = bench.seat, bench.only_rows
        self._sweep = Sweep(self._engine, bench.matrix, bench.setup.ranks, bench.seat)
        self._has_started = False
        self._rows: dict[str, list[Row]] = {}  # by collective
        self._unfinished = list(bench.matrix.collectives)
        self._operation: Operation | None = None  # in progress

    async def run(self) -> None:
        operations = self._matrix.operations()
        ids = tuple(operation.id for operation in operations)
        self._recorder.plan(ids)
        kind = self._matrix.timing.buffers
        try:
            async with self._engine.start(operations, ids, BUFFER_FUNCTIONS[kind] if kind else ()):
                await self._measure()
        except RankError as error:
            if self._seat and self._seat.turns.is_a_trial and not self._has_started:
                raise CannotTakeTurnsError(error.finding.message, after_failure=True) from None
            self._abandon(error)

    async def _measure(self) -> None:
        engine, recorder = self._engine, self._recorder
        recorder.report_all(engine.warnings)
        sizes, notes = fit_sizes(self._setup, self._matrix, engine.hellos, engine.connected)
        recorder.report_all(notes)
        if self._seat:
            await self._make_room(self._seat, sizes[-1])
        timing = self._matrix.timing
        request = Allocate(sizes[-1], timing.misalignment, timing.buffers)
        lacks = [reply.lack for reply in await engine.ask(request, Done, START_UP) if reply.lack]
        self._has_started = True
        skips = self._matrix.empty_operations(sizes, self._setup.ranks) | engine.unsupported
        skips |= {each.id: lack for lack in lacks[:1] for each in self._matrix.operations()}
        measured = [each for each in self._matrix.operations() if each.id not in skips]
        skipped = [each for each in self._matrix.operations() if each.id in skips]
        recorder.report_all(check_skipped(self._matrix.floors, skipped, measured, engine.ranks))
        while self._unfinished:
            await self._run_collective(self._unfinished[0], sizes, skips)
            del self._unfinished[0]
        if self._seat:
            await self._seat.end_together()
        elif not self._matrix.timing.misalignment:  # which is slow on any hardware
            recorder.report_all(await judge_links(engine, self._setup, self._rows))
        recorder.report_all(await engine.finish())

    async def _make_room(self, seat: Seat, size: int) -> None:
        """Returns once every side has seen the memory that is free without anyone's buffers."""
        engine = self._engine
        largest, why = largest_message(
            self._setup, engine.hellos, engine.connected, seat.turns.sides
        )
        if size > largest and seat.turns.is_a_trial:
            raise CannotTakeTurnsError(f"they do not fit in memory together: {why} each")
        await seat.start_together()

    def _abandon(self, error: RankError) -> None:
        """Charges the failure to the work in progress. The rows before it stay."""
        recorder, message = self._recorder, error.finding.message
        recorder.report_all([*self._engine.warnings, error.finding])
        if self._operation is not None:
            status = FAILURE_STATUSES.get(error.kind, "failed")
            recorder.end_case(self._operation.id, status, message, job=self._job)
        for collective in self._unfinished:
            reason = message if recorder.in_benchmark else f"not run: {message}"
            recorder.describe_benchmark(self._benchmark(collective))
            recorder.end_benchmark("failed", reason)
        recorder.report_all(error.findings)

    @property
    def _job(self) -> int:
        return self._engine.group.launch.id

    def _benchmark(self, collective: str, rows: Sequence[Row] = ()) -> Benchmark:
        """Returns a benchmark that says as much about the ranks as start-up has shown."""
        ranks = self._engine.ranks
        return Benchmark(
            collective=collective,
            ranks=self._setup.ranks if self._engine.connected else None,
            engine=self._setup.engine,
            shared_gpu=self._setup.share_gpu,
            timing=self._matrix.timing_of(collective),
            job=self._job,
            library_version=next((x.version for rank in ranks[:1] for x in rank.libraries), None),
            hosts=tuple(dict.fromkeys(rank.host for rank in ranks)),
            devices=tuple(dict.fromkeys(rank.device for rank in ranks if rank.device)),
            rows=tuple(rows),
            checked_closely=True,
        )

    async def _run_collective(
        self, collective: str, sizes: list[int], skips: dict[str, str]
    ) -> None:
        recorder, first_wrong = self._recorder, None
        for operation in self._matrix.operations(collective):
            if operation.id in skips:
                recorder.end_case(operation.id, "skipped", skips[operation.id], job=self._job)
                continue
            if not (wanted := self._wanted(operation, sizes)):
                recorder.end_case(operation.id, "skipped", "not asked for", job=self._job)
                continue
            if not recorder.in_benchmark:
                recorder.describe_benchmark(self._benchmark(collective))
            wrong = await self._run_operation(operation, wanted)
            first_wrong = first_wrong or wrong
        if recorder.in_benchmark:
            recorder.end_benchmark("wrong" if first_wrong else "ok", first_wrong)

    def _wanted(self, operation: Operation, sizes: list[int]) -> list[int]:
        rows, ranks = self._only_rows, self._setup.ranks
        return [
            s for s in sizes if not rows or (operation.id, operation.row_bytes(s, ranks)) in rows
        ]

    async def _run_operation(self, operation: Operation, sizes: list[int]) -> str | None:
        """Returns what was wrong with its values, if anything."""
        recorder = self._recorder
        self._operation, began, wrong = operation, time.monotonic(), None
        rows: list[Row] = []
        async for row, finding in self._sweep.rows(operation, sizes):
            recorder.add_row(row)
            rows.append(row)
            if finding and not wrong:
                wrong = finding.message
                recorder.report(finding)
        self._operation = None
        self._rows.setdefault(operation.collective, []).extend(rows)
        measured = self._benchmark(operation.collective, rows)
        too_slow = recorder.report_all(
            check_floors(
                self._matrix.floors, operation.id, operation, measured, on_gpu=self._setup.on_gpu
            )
        )
        failure, seconds = wrong or too_slow, time.monotonic() - began
        status: Status = "failed" if failure else "passed"
        recorder.end_case(operation.id, status, failure, seconds=seconds, job=self._job)
        return wrong
