"""The plan of `bench --bin-dir`: one launch of the user's binary for each entry of the matrix."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ringcheck.bench.engine_setup import EngineSetup
from ringcheck.bench.entries import Entry, arguments, list_entries, optional_flags, probe_flags
from ringcheck.bench.entry_checks import find_shortfalls
from ringcheck.bench.floors import check_floors
from ringcheck.bench.launching import make_job, read_logs
from ringcheck.bench.matrix import NO_DATA, Matrix
from ringcheck.bench.recorder import Outcome, Recorder, Variant
from ringcheck.explain.findings import merge_findings
from ringcheck.formats.perf.table import TableReader
from ringcheck.model import events
from ringcheck.model.benchmarks import Benchmark, BenchmarkVerdict
from ringcheck.model.cases import Status
from ringcheck.model.collectives import COLLECTIVES
from ringcheck.model.command import Command, describe_exit
from ringcheck.model.engine import Operation
from ringcheck.model.errors import UsageError
from ringcheck.model.findings import Evidence, Finding
from ringcheck.model.invocations import Invocation
from ringcheck.model.units import name_ranks
from ringcheck.process.child import StartError
from ringcheck.process.lines import LineSplitter
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.runner import Runner

_VERDICTS: dict[str, BenchmarkVerdict] = {"wrong_values": "wrong", "truncated": "truncated"}


@dataclass(frozen=True)
class BinariesBench:
    setup: EngineSetup
    matrix: Matrix
    timeout: float  # for any one row
    folder: Path
    prefix: tuple[str, ...]  # the words before each binary
    extra_args: tuple[str, ...]

    @property
    def sizes(self) -> list[int]:
        return self.matrix.sizes(self.setup.default_max_bytes)

    def command(self, entry: Entry) -> Command:
        flags = arguments(entry, self.matrix, self.setup, self.sizes)
        return Command((*self.prefix, str(entry.binary), *flags, *self.extra_args), self.setup.env)

    def launches(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        return (((e.id,), self.command(e)) for e in list_entries(self.folder, self.matrix))

    def require_flags(self) -> None:
        """A binary answers an unknown flag with its usage text and exit status 0."""
        needed = optional_flags(self.matrix)
        entries = list_entries(self.folder, self.matrix)
        for binary in {entry.binary for entry in entries if needed and not entry.problem}:
            library = self.setup.injection.by_hand() if self.setup.injection else {}
            known = probe_flags(binary, {**os.environ, **self.setup.env, **library})
            for flag in needed.keys() - known if known else ():
                raise UsageError(f"{binary} has no --{flag}; rebuild it, or drop {needed[flag][0]}")

    async def measure(self, runner: Runner, variant: Variant | None = None) -> Outcome:
        recorder = Recorder(runner, variant)
        entries = list_entries(self.folder, self.matrix)
        recorder.plan(tuple(entry.id for entry in entries))
        for entry in entries:
            await _EntryRun(self, entry, recorder).run()
        return recorder.outcome


class _EntryRun:
    def __init__(self, bench: BinariesBench, entry: Entry, recorder: Recorder) -> None:
        self._bench, self._entry, self._recorder = bench, entry, recorder
        self._reader = TableReader()
        self._probe = HangProbe(bench.setup.launcher, bench.setup.env)
        self._began = self._last_progress = time.monotonic()
        self._rows = 0
        self._benchmark = Benchmark(
            collective=entry.collective,
            ranks=None,
            engine=f"{bench.setup.engine}-tests",
            case=entry.id,
        )

    async def run(self) -> None:
        self._recorder.describe_benchmark(self._benchmark)
        if problem := self._entry.problem:
            self._end([self._error("missing_binary", problem)])
            return
        lines = LineSplitter(self._take_line)
        try:
            async with self._recorder.runner.launch(self._job, lines) as launch:
                hang = await self._explain_hang(launch) if await self._hangs(launch) else []
                logged = read_logs(self._recorder, launch, passed=launch.status == 0)
        except StartError as error:
            self._end([self._error("launch_failed", str(error))])
            return
        lines.flush()
        self._judge(launch, self._reader.finish(), logged, hang)

    def _job(self, folder: Path) -> Job:
        bench, id = self._bench, self._entry.id
        job = make_job(
            self._recorder,
            bench.setup,
            bench.command(self._entry),
            folder,
            self._probe,
            name=id,
            cases=(id,),
        )
        for _ in range(job.log_header().count("\n")):  # so that line numbers are the log's
            self._reader.feed("")
        return job

    def _take_line(self, line: bytes) -> None:
        if b"Rank" in line:  # the ranks have started, perhaps after a wait in Slurm's queue
            self._last_progress = time.monotonic()
        for row in self._reader.feed(line):
            self._last_progress = time.monotonic()
            self._rows += 1
            self._recorder.add_row(row)

    async def _hangs(self, launch: Launch) -> bool:
        """Waits for its end, or until it has printed no row for the time limit."""
        limit = self._bench.timeout
        while not await launch.wait(max(self._last_progress + limit - time.monotonic(), 0.1)):
            queued = self._bench.setup.launcher.queues and self._last_progress == self._began
            if time.monotonic() - self._last_progress >= limit and not queued:
                return True
        return False

    async def _explain_hang(self, launch: Launch) -> list[Finding]:
        assert launch.folder is not None
        ranks_of = self._bench.setup.ranks_of
        seen = await self._probe.examine(launch.folder, ranks_of=ranks_of)
        ranks = tuple(rank for process in seen.suspects for rank in ranks_of(process))
        suspect = f"; {name_ranks(ranks)}: {seen.grounds}" if ranks else ""
        hang = Finding(
            code="hang",
            message=f"no row for {self._bench.timeout:g} s{suspect}",
            ranks=ranks,
            evidence=Evidence(str(seen.stacks_path)),
        )
        return [hang, *seen.ras_findings]

    def _judge(
        self,
        launch: Launch,
        invocations: Sequence[Invocation],
        logged: list[Finding],
        hang: list[Finding],
    ) -> None:
        bench, log = self._bench, Evidence(str(launch.log_path))
        self._benchmark = replace(self._benchmark, job=launch.id)
        if invocations:
            self._adopt(invocations[0], launch)
        whole = len(invocations) == 1 and invocations[0].benchmark.verdict == "ok"
        self._recorder.outcome.exit_status = launch.status
        findings = list(merge_findings(log.path, invocations, logged))
        if hang:
            findings[:0] = hang
        elif len(invocations) > 1 and not invocations[0].separate_job:
            findings.insert(0, self._error("separate_jobs", "it printed several tables", log))
        elif launch.status != 0 and not any(f.severity == "error" for f in findings):
            findings.insert(
                0, self._error("program_failed", f"it {describe_exit(launch.status or -9)}", log)
            )
        elif not invocations:
            findings.append(self._error("program_failed", "it printed no table", log))
        elif whole:
            planned = bench.sizes * bench.matrix.cycles
            shortfalls = find_shortfalls(
                self._entry, self._benchmark, bench.setup, planned, bench.extra_args
            )
            findings[:0] = (self._error(code, message, log) for code, message in shortfalls)
        if launch.proof and bench.setup.injection:
            passed = not any(finding.severity == "error" for finding in findings)
            findings[:0] = launch.proof.verdicts(bench.setup.injection, must_serve=passed)
        self._end(findings, "timed_out" if hang else "failed")

    def _adopt(self, invocation: Invocation, launch: Launch) -> None:
        """Takes over what the table says of the run."""
        read = invocation.benchmark
        self._benchmark = replace(
            read,
            collective=self._entry.collective,
            case=self._entry.id,
            job=launch.id,
            shared_gpu=read.shared_gpu or self._bench.setup.share_gpu,
            timing=replace(read.timing, rank_time=self._bench.matrix.timing.rank_time),
        )
        # The table knows each rank's device, and the proof each process's library.
        used = {rank.rank: rank.libraries for rank in (launch.proof.ranks if launch.proof else ())}
        ranks = tuple(
            replace(rank, libraries=used.get(rank.rank // self._bench.setup.ranks_per_process, ()))
            for rank in invocation.ranks
        )
        if ranks:
            self._recorder.runner.emit(events.RanksStarted(job=launch.id, ranks=ranks))
        for row in read.rows[self._rows :]:  # a cut row may be complete only at the end
            self._recorder.add_row(row)

    def _end(self, findings: Sequence[Finding], status: Status = "failed") -> None:
        entry, recorder, benchmark = self._entry, self._recorder, self._benchmark
        failure = recorder.report_all(map(self._named, findings))
        first_error = next(
            (finding.code for finding in findings if finding.severity == "error"), ""
        )
        recorder.describe_benchmark(benchmark)
        recorder.end_benchmark(_VERDICTS.get(first_error, "failed") if failure else "ok", failure)
        if not failure and entry.collective in COLLECTIVES:
            operation = Operation(entry.collective, entry.dtype, entry.op)
            floors = self._bench.matrix.floors
            failure = recorder.report_all(check_floors(floors, entry.id, operation, benchmark))
        if not failure and not any(row.bytes for row in benchmark.rows):
            failure, status = NO_DATA, "skipped"
        seconds = time.monotonic() - self._began
        recorder.end_case(
            entry.id, status if failure else "passed", failure, seconds=seconds, job=benchmark.job
        )

    def _named(self, finding: Finding) -> Finding:
        """Every finding names its entry."""
        message = finding.message.removeprefix(f"{self._entry.collective}: ")
        return replace(finding, message=f"{self._entry.id}: {message}")

    @staticmethod
    def _error(code: str, message: str, evidence: Evidence | None = None) -> Finding:
        return Finding(code=code, message=message, evidence=evidence)
