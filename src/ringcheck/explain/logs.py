"""Explains a program's output, which may hold tables, debug lines and status reports at once."""

from collections.abc import Iterable

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.setup_findings import (
    debug_findings,
    early_end_finding,
    fallback_finding,
    ras_findings,
    unlisted_start_finding,
)
from ringcheck.explain.clues import ClueReader
from ringcheck.explain.findings import merge_findings
from ringcheck.explain.readers import LOG_READERS
from ringcheck.formats.debug_log import DebugLogReader
from ringcheck.formats.garbage import no_collections
from ringcheck.formats.ras import RasTextReader
from ringcheck.model.explain.explained import UNKNOWN_KIND, ExplainedFile
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.findings import Evidence


@no_collections()
def explain_log(path: str, blocks: Iterable[Block], clues: Clues | None = None) -> ExplainedFile:
    """Fills in `clues` too, if they are wanted."""
    tables = [make(path) for make in LOG_READERS]
    debug, ras = DebugLogReader(), RasTextReader()
    diagnosis = clues.messages if clues else Diagnosis()
    job = ClueReader(clues) if clues else None
    for block in blocks:
        for reader in tables:
            reader.feed_block(block)
        debug.feed_block(block)
        ras.feed_block(block)
        diagnosis.feed_block(path, block)
        if job:
            job.feed_block(block)
    invocations = [run for reader in tables for run in reader.finish()]
    invocations.sort(key=lambda run: run.start.number or 0)
    log, communicators = debug.finish()
    reports = ras.finish()

    passed = bool(invocations) and all(
        run.benchmark.verdict == "ok" and run.has_footer for run in invocations
    )
    if job and clues:
        job.finish()
        rows = (line for run in invocations for line in run.row_lines)
        clues.has_rows = any(run.benchmark.rows for run in invocations)
        clues.last_row = max(rows, default=0) if passed else None
    found = diagnosis.findings(passed=passed)
    if clues and clues.processes.closing and not invocations and diagnosis.is_only_teardown():
        found = diagnosis.findings(passed=True)
    found += [finding for report in reports for finding in ras_findings(report, path)]
    fallen = next((each for each in communicators if each.fallback), None)
    if fallen and not any(finding.code == "graph_fallback" for finding in found):
        found.append(fallback_finding(Evidence(path, fallen.line)))
    if log:
        found += debug_findings(log, communicators, path)
        got_further = communicators or invocations or log.transports or log.choices
        if clues and clues.processes.bootstrap and not (got_further or clues.processes.closing):
            found.append(early_end_finding(Evidence(path, clues.processes.bootstrap)))
        listed = sum(len(each.unfinished_ranks) for each in communicators)
        if clues and log.left_out_from and (more := clues.processes.still_starting - listed) > 0:
            found.append(unlisted_start_finding(more, Evidence(path, log.left_out_from)))

    kind = "ras" if reports else "debug-log" if log else "log" if found else UNKNOWN_KIND
    return ExplainedFile(
        path=path,
        kind=next((run.benchmark.engine for run in invocations), None) or kind,
        benchmarks=tuple(run.benchmark for run in invocations),
        communicators=communicators,
        findings=merge_findings(path, invocations, found),
        debug_log=log,
        ras=reports,
    )
