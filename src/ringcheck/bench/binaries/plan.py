"""The plan of `bench --bin-dir`: one launch of the user's binary for each case."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ringcheck.bench.binaries.cases import BinaryCase, arguments, list_cases
from ringcheck.bench.binaries.verdict import find_shortfalls, judge_ending
from ringcheck.bench.binaries.watch import TableWatch
from ringcheck.bench.floors import check_floors
from ringcheck.bench.launching import make_job, read_logs
from ringcheck.bench.matrix import NO_DATA
from ringcheck.bench.plan import Bench
from ringcheck.bench.recorder import Recorder
from ringcheck.explain.findings import merge_findings
from ringcheck.model.bench.benchmarks import Benchmark, BenchmarkVerdict
from ringcheck.model.bench.collectives import COLLECTIVES
from ringcheck.model.bench.engine import Operation
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.launch.command import Command
from ringcheck.model.run import events
from ringcheck.model.run.cases import Status
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.process.child import StartError
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.runner import Runner

_VERDICTS: dict[str, BenchmarkVerdict] = {"wrong_values": "wrong", "truncated": "truncated"}


@dataclass(frozen=True)
class BinariesBench(Bench):
    folder: Path
    prefix: tuple[str, ...]  # the words before each binary
    extra_args: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.matrix.single_calls:
            raise UsageError("--spread needs the built-in engine; drop it, or --bin-dir")

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"arguments": " ".join(self.extra_args)}

    def command(self, case: BinaryCase) -> Command:
        flags = arguments(case, self.matrix, self.setup, self.sizes)
        return Command((*self.prefix, str(case.binary), *flags, *self.extra_args), self.setup.env)

    def commands(self) -> Iterator[tuple[tuple[str, ...], Command]]:
        return (((case.id,), self.command(case)) for case in list_cases(self.folder, self.matrix))

    async def run(self, runner: Runner) -> None:
        recorder = Recorder(runner)
        cases = list_cases(self.folder, self.matrix)
        recorder.plan(tuple(case.id for case in cases))
        recorder.report_all(self.setup.gpu_findings)
        for case in cases:
            await _CaseLaunch(self, case, recorder).run()


class _CaseLaunch:
    def __init__(self, bench: BinariesBench, case: BinaryCase, recorder: Recorder) -> None:
        self._bench, self._case, self._recorder = bench, case, recorder
        self._watch = TableWatch(bench.setup, bench.timeout, recorder.add_row)
        self._began = time.monotonic()
        self._benchmark = Benchmark(
            collective=case.collective,
            ranks=None,
            engine=f"{bench.setup.engine}-tests",
            case=case.id,
        )

    async def run(self) -> None:
        self._recorder.describe_benchmark(self._benchmark)
        if problem := self._case.problem:
            self._end([Finding.of("missing_binary", problem)])
            return
        try:
            async with self._recorder.runner.launch(self._job, self._watch.on_output) as launch:
                hang = await self._watch.wait(launch)
                await launch.fetch_files()
                logged = read_logs(launch, passed=launch.status == 0)
        except StartError as error:
            self._end([Finding.of("launch_failed", str(error))])
            return
        self._benchmark = replace(self._benchmark, job=launch.id)
        if invocations := self._watch.finish():
            self._adopt(invocations[0], launch)
        found = list(merge_findings(str(launch.log_path), invocations, logged))
        findings = [*(hang or self._judge(launch, invocations, found)), *found]
        if launch.proof and (injection := self._bench.setup.injection):
            passed = not any(finding.severity == "error" for finding in findings)
            findings[:0] = launch.proof.findings_for(injection, must_serve=passed)
        self._end(findings, "timed_out" if hang else "failed")

    def _job(self, folder: Path) -> Job:
        id, bench = self._case.id, self._bench.with_env(self._watch.probe.env)
        job = make_job(
            bench.setup, bench.command(self._case), folder, id, (id,), needs=[self._case.binary]
        )
        self._watch.skip_header(job)
        return job

    def _judge(
        self, launch: Launch, invocations: Sequence[Invocation], found: Sequence[Finding]
    ) -> list[Finding]:
        if ending := judge_ending(launch, invocations, found):
            return [ending]
        if len(invocations) != 1 or invocations[0].benchmark.verdict != "ok":
            return []
        bench, log = self._bench, Evidence(str(launch.log_path))
        planned = bench.sizes * bench.matrix.cycles
        nodes = [hello.node for hello in launch.couriers.hellos.values()] if launch.couriers else []
        shortfalls = find_shortfalls(
            self._case, self._benchmark, bench.setup, planned, bench.extra_args, nodes
        )
        return [Finding.of(code, message, evidence=log) for code, message in shortfalls]

    def _adopt(self, invocation: Invocation, launch: Launch) -> None:
        """Takes over what the table says of the launch."""
        read, asked = invocation.benchmark, self._bench.matrix.timing_of(self._case.collective)
        self._benchmark = replace(
            read,
            collective=self._case.collective,
            case=self._case.id,
            job=launch.id,
            shared_gpu=read.shared_gpu or self._bench.setup.share_gpu,
            timing=replace(
                read.timing,
                rank_time=asked.rank_time,
                root=asked.root,
                misalignment=asked.misalignment,
                buffers=asked.buffers,
            ),
        )
        # The table knows each rank's device, and the proof each process's library.
        used = {rank.rank: rank.libraries for rank in (launch.proof.ranks if launch.proof else ())}
        ranks = tuple(
            replace(rank, libraries=used.get(rank.rank // self._bench.setup.ranks_per_process, ()))
            for rank in invocation.ranks
        )
        if ranks:
            self._recorder.runner.emit(events.RanksStarted(job=launch.id, ranks=ranks))

    def _end(self, findings: Sequence[Finding], status: Status = "failed") -> None:
        case, recorder, benchmark = self._case, self._recorder, self._benchmark
        failure = recorder.report_all(each.without_subjects().about(case.id) for each in findings)
        first_error = next((each.code for each in findings if each.severity == "error"), "")
        recorder.describe_benchmark(benchmark)
        recorder.end_benchmark(_VERDICTS.get(first_error, "failed") if failure else "ok", failure)
        if not failure and case.collective in COLLECTIVES:
            operation = Operation(case.collective, case.dtype, case.op)
            floors = self._bench.matrix.floors
            if not (benchmark.devices or self._bench.setup.remote):  # some tables name none
                names = (gpu.name for gpu in self._bench.gpus if gpu.name)
                benchmark = replace(benchmark, devices=tuple(names))
            failure = recorder.report_all(check_floors(floors, case.id, operation, benchmark))
        if not failure and not any(row.bytes for row in benchmark.rows):
            failure, status = NO_DATA, "skipped"
        seconds = time.monotonic() - self._began
        recorder.end_case(
            case.id, status if failure else "passed", failure, seconds=seconds, job=benchmark.job
        )
