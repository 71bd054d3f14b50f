"""What one file shows."""

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.explain.ras import RasReport
from ringcheck.model.explain.topology import Graph, Node
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import Verdict
from ringcheck.model.run.verdict import judge_file

FORMAT = 1  # of `explain --json`. A new field keeps the format.
UNKNOWN_KIND, RUN_KIND, DUMP_KIND = "unknown", "run", "flight-recorder"


class ExplainedFile(Struct, frozen=True, kw_only=True):
    """`kind` names the main content; a benchmark's output may hold a debug log as well."""

    path: str
    kind: str
    benchmarks: tuple[Benchmark, ...] = ()
    communicators: tuple[Communicator, ...] = ()
    findings: tuple[Finding, ...] = ()  # the likely root cause first
    debug_log: DebugLog | None = None
    ras: tuple[RasReport, ...] = ()
    topology: Node | None = None
    graphs: tuple[Graph, ...] = ()
    cases: tuple[Case, ...] = ()

    @property
    def is_recognised(self) -> bool:
        return self.kind != UNKNOWN_KIND

    @property
    def verdict(self) -> Verdict:
        shows_setup = bool(self.debug_log or self.ras or self.topology or self.graphs)
        shows_setup |= self.kind == DUMP_KIND
        return judge_file(self.cases, self.benchmarks, self.findings, shows_setup=shows_setup)
