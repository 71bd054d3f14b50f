"""`ringcheck nodes --from`: launches from logs that users already have."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from ringcheck.experiments.nodes.benches import busbw_of
from ringcheck.experiments.nodes.record import plan_hosts, record_fleet
from ringcheck.model.bench.benchmarks import Benchmark, Row
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import RUN_KIND, ExplainedFile
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding, first_error
from ringcheck.model.run.fleet import FleetLaunch, Standards
from ringcheck.model.units import counted, first_few, format_size
from ringcheck.report.plain import plain
from ringcheck.results.dead_logs import dead_log, ending_of
from ringcheck.results.read import as_file, read_all
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner

_PASSED_ON = ("not_checked", NOTHING_TESTED)


@dataclass
class FromLogsPlan:
    standards: Standards
    measured: str = "no table that ran to its end"
    launches: list[FleetLaunch] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)

    def describe(self) -> Description:
        return Description("nodes", asdict(self.standards))

    async def preview(self, runner: Runner) -> Preview:
        return Preview([f"hosts    {len(self.hosts):,}", f"launch   {plain(self.measured)}"])

    async def run(self, runner: Runner) -> None:
        plan_hosts(runner, self.hosts)
        runner.report(*self.findings)
        record_fleet(runner, self.hosts, self.launches, self.standards, self.measured)

    def leave_out(self, path: str, why: str, *, failed: bool = False) -> None:
        """A launch that failed denies the pass, since a bad host may have left no other trace."""
        code = NOTHING_TESTED if failed else "file_left_out"
        self.findings.append(Finding.of(code, f"{path} is left out: {why}"))


def plan_from_logs(
    paths: Sequence[str], standards: Standards, collective: str | None, size: int | None
) -> FromLogsPlan:
    plan = FromLogsPlan(standards)
    files = list(map(as_file, read_all(paths)))
    endings = {ending_of(file.path) for file in files if file.benchmarks}
    found = [(file.path, table) for file in files for table in _tables_of(file, endings, plan)]
    tables = [
        (path, table)
        for path, table in found
        if collective is None or table.collective in (collective, None) or table.verdict != "ok"
    ]
    if not tables:
        why = f" ({plan.findings[0].message})" if plan.findings else ""
        raise UsageError(
            f"--from: found no {collective or 'table'} of one or two hosts{why}; "
            "give the output of nccl-tests or rccl-tests with its Rank lines"
        )
    for count in (1, 2):
        _add_launches(plan, [entry for entry in tables if len(entry[1].hosts) == count], size)
    shared = [path for path, table in tables if table.shared_gpu and len(table.hosts) == 2]
    if shared:  # a slow pair would pass, since its figures are not held against the others'
        message = f"ranks share a GPU in {first_few(shared)}, so the speed is not judged"
        plan.findings.append(Finding.of(NOTHING_TESTED, message))
    plan.hosts = sorted({host for _, table in found for host in table.hosts}, key=_natural)
    return plan


def _tables_of(file: ExplainedFile, endings: Set[str], plan: FromLogsPlan) -> Iterator[Benchmark]:
    """Yields the tables of one or two hosts, and tells the plan what else the file shows."""
    cause = first_error(file.findings)
    plan.findings += (f.about(file.path) for f in file.findings if f.code in _PASSED_ON)
    if not file.benchmarks:
        why = f"it has no table; {cause}" if cause else "it has no table"
        plan.leave_out(file.path, why, failed=bool(cause or dead_log(file, endings)))
    # A run's errors may concern any of its launches, whose tables then say so themselves.
    died_later = cause and file.kind != RUN_KIND and all(b.verdict == "ok" for b in file.benchmarks)
    for table in file.benchmarks:
        verdict = "failed" if died_later else table.verdict
        if len(table.hosts) in (1, 2):
            yield replace(table, verdict=verdict, reason=cause or table.reason)
        else:
            why = f"its Rank lines name {len(table.hosts)} hosts"
            plan.leave_out(file.path, why, failed=verdict != "ok")


def _add_launches(
    plan: FromLogsPlan, tables: Sequence[tuple[str, Benchmark]], size: int | None
) -> None:
    """Takes from each table the work that most tables share, since only that compares."""
    shared = Counter(
        work
        for _, table in tables
        if table.verdict == "ok"
        for work in dict.fromkeys(_work(table, row) for row in table.rows)
        if work[0] and size in (None, work[0])
    )
    usual = max(shared, key=lambda work: (shared[work], work[1] == "all_reduce"), default=None)
    # Its largest size that most of them have: one short log must not pull all down to its sizes.
    common = [w for w in shared if usual and w[1:] == usual[1:] and 2 * shared[w] > shared[usual]]
    chosen = max(common, default=None)
    if chosen:
        plan.measured = f"{chosen[1]} of {format_size(chosen[0])}, {counted(chosen[2], 'rank')}"
    for path, table in tables:
        launch = FleetLaunch(hosts=table.hosts, ending="ran", log=path)
        rows = tuple(row for row in table.rows if _work(table, row) == chosen)
        if table.verdict != "ok":
            launch = replace(launch, ending="fails", reason=f"{table.reason} ({path})")
            wrong = table.verdict == "wrong"
            plan.launches.append(replace(launch, ending="wrong_values") if wrong else launch)
        elif rows:
            plan.launches.append(replace(launch, busbw=busbw_of(replace(table, rows=rows))))
        else:
            wanted = plan.measured if chosen else format_size(size) if size else "data"
            plan.leave_out(path, f"it has no row with {wanted}")


def _work(table: Benchmark, row: Row) -> tuple[int, str, int, str | None, str | None]:
    return row.bytes, table.collective or "a collective", table.ranks or 0, row.dtype, row.op


def _natural(name: str) -> str:
    """Returns a key by which `n2` sorts before `n10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
