"""What one file shows."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.explain.ras import RasReport
from ringcheck.model.explain.topology import Graph, Node
from ringcheck.model.run.cases import FAILING, PASSING, Case
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import Verdict
from ringcheck.model.units import counted

FORMAT = 1  # of `explain --json`. A new field keeps the format.

Kind = Literal[
    "nccl-tests",
    "rccl-tests",
    "osu",
    "debug-log",
    "log",
    "ras",
    "topology",
    "graph",
    "junit",
    "run",
    "unknown",
]


class ExplainedFile(Struct, frozen=True, kw_only=True):
    """`kind` names the main content; a benchmark's output may hold a debug log as well."""

    path: str
    kind: Kind
    benchmarks: tuple[Benchmark, ...] = ()
    communicators: tuple[Communicator, ...] = ()
    findings: tuple[Finding, ...] = ()  # the likely root cause first
    debug_log: DebugLog | None = None
    ras: tuple[RasReport, ...] = ()
    topology: Node | None = None
    graphs: tuple[Graph, ...] = ()
    cases: tuple[Case, ...] = ()

    @property
    def verdict(self) -> Verdict:
        if any(finding.severity == "error" for finding in self.findings):
            return "failed"
        if self.kind == "run":  # it was judged already: a variant may have been meant to fail
            untested = any(finding.code == NOTHING_TESTED for finding in self.findings)
            return "no_verdict" if untested else "passed"
        if any(benchmark.verdict != "ok" for benchmark in self.benchmarks) or any(
            case.status in FAILING for case in self.cases
        ):
            return "failed"
        if self.kind == "junit":
            return "passed" if any(case.status in PASSING for case in self.cases) else "no_verdict"
        return "no_verdict" if self.kind in ("unknown", "log") else "passed"


def judge_files(files: Sequence[ExplainedFile]) -> tuple[Verdict, str]:
    """The verdict on all the files, and the reason in one line."""
    failed = [file for file in files if file.verdict == "failed"]
    known = [file for file in files if file.kind != "unknown"]
    if failed:
        why = failed[0].findings[0].message if failed[0].findings else "it shows a failure"
        among = f"{len(failed):,} of {counted(len(files), 'file')}; first {failed[0].path}: "
        return "failed", (among if len(files) > 1 else "") + why
    if any(file.verdict == "passed" for file in files):
        unknown = len(files) - len(known)
        idle = sum(file.verdict == "no_verdict" for file in known)
        rest = f"; nothing ran in {idle:,}" if idle else ""
        rest += f"; {unknown:,} not recognised" if unknown else ""
        return "passed", f"no failure shows in {counted(len(known), 'file')}{rest}"
    return "no_verdict", "nothing ran" if known else "nothing was recognised"
