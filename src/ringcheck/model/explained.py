"""What one file shows."""

from typing import Literal

from msgspec import Struct

from ringcheck.model.benchmarks import Benchmark
from ringcheck.model.cases import FAILING, PASSING, Case
from ringcheck.model.debug_log import Communicator, DebugLog
from ringcheck.model.findings import Finding
from ringcheck.model.ras import RasReport
from ringcheck.model.result import Verdict
from ringcheck.model.topology import Graph, Node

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
        if (
            any(finding.severity == "error" for finding in self.findings)
            or any(benchmark.verdict != "ok" for benchmark in self.benchmarks)
            or any(case.status in FAILING for case in self.cases)
        ):
            return "failed"
        if self.kind in ("junit", "run"):
            return "passed" if any(case.status in PASSING for case in self.cases) else "no_verdict"
        return "no_verdict" if self.kind in ("unknown", "log") else "passed"
