"""Explains a program's output, which may hold tables, debug lines and status reports at once."""

from collections.abc import Iterable

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.analysis.setup_findings import debug_findings, fallback_finding, ras_findings
from ringcheck.explain.findings import merge_findings
from ringcheck.formats.debug_log import DebugLogReader
from ringcheck.formats.perf.osu import OsuReader
from ringcheck.formats.perf.table import TableReader
from ringcheck.formats.ras import RasTextReader
from ringcheck.model.explain.explained import ExplainedFile, Kind
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.findings import Evidence


def explain_log(path: str, blocks: Iterable[Block]) -> ExplainedFile:
    tables, osu, debug, ras = TableReader(), OsuReader(), DebugLogReader(), RasTextReader()
    diagnosis = Diagnosis()
    for block in blocks:
        for reader in (tables, osu, debug, ras):
            reader.feed_block(block)
        diagnosis.feed_block(path, block)
    invocations = sorted(tables.finish() + osu.finish(), key=lambda run: run.start.number or 0)
    log, communicators = debug.finish()
    reports = ras.finish()

    # An OSU table has no footer to show that its run came to an end.
    passed = bool(invocations) and all(
        run.benchmark.verdict == "ok" and run.benchmark.engine != "osu" for run in invocations
    )
    found = diagnosis.findings(passed=passed)
    found += [finding for report in reports for finding in ras_findings(report, path)]
    fallen = next((each for each in communicators if each.fallback), None)
    if fallen and not any(finding.code == "graph_fallback" for finding in found):
        found.append(fallback_finding(Evidence(path, fallen.line)))
    if log:
        found += debug_findings(log, communicators, path)

    kind: Kind = "ras" if reports else "debug-log" if log else "log" if found else "unknown"
    return ExplainedFile(
        path=path,
        kind=kind_of(invocations[0]) if invocations else kind,
        benchmarks=tuple(run.benchmark for run in invocations),
        communicators=communicators,
        findings=merge_findings(path, invocations, found),
        debug_log=log,
        ras=reports,
    )


def kind_of(invocation: Invocation) -> Kind:
    engine = invocation.benchmark.engine
    return "osu" if engine == "osu" else "rccl-tests" if engine == "rccl-tests" else "nccl-tests"
