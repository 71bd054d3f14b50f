"""A few lines in place of many files that are alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from rich.console import RenderableType
from rich.text import Text

from ringcheck.model.bench.series import split_series
from ringcheck.model.explain.explained import DUMP_KIND, ExplainedFile
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.verdict import tally
from ringcheck.model.units import counted, first_few, format_busbw
from ringcheck.report.explain import MAX_SHOWN
from ringcheck.report.plain import plain
from ringcheck.report.tables import finding_lines


def alike_files(files: Sequence[ExplainedFile], max_listed: int) -> list[list[ExplainedFile]]:
    """The groups of files that are too many to show. A single dump has nothing to show."""
    kinds = defaultdict(list)
    for file in files:
        kinds[file.kind].append(file)
    return [
        each for kind, each in kinds.items() if len(each) > (1 if kind == DUMP_KIND else max_listed)
    ]


def summary_lines(
    files: Sequence[ExplainedFile], *, with_findings: bool
) -> Iterator[RenderableType]:
    kind = files[0].kind if files[0].is_recognised else "not recognised"
    names = f"{files[0].path} and {counted(len(files) - 1, 'more file')}"
    yield Text.assemble((plain(names), "bold"), ("  " + kind, "dim"))
    if lines := [*_benchmarks(files), *_setup(files)]:
        yield Text("\n".join(f"  {plain(line)}" for line in [*lines, "--verbose shows each file"]))
    if with_findings and (warnings := list(_common_findings(files))):
        yield Text("\n").join([Text(), *warnings])
    if with_findings:
        yield ""


def _benchmarks(files: Sequence[ExplainedFile]) -> Iterator[str]:
    """The peaks of each collective, and the file to look at first."""
    peaks = defaultdict(list)
    for file in files:
        for benchmark in file.benchmarks:
            peak = max((series.peak[0] or 0 for series in split_series([benchmark])), default=0)
            peaks[benchmark.collective, benchmark.ranks].append((peak, file.path))
    for (collective, ranks), own in list(peaks.items())[:MAX_SHOWN]:
        where = f" on {counted(ranks, 'rank')}" if ranks else ""
        line = f"{collective or 'an unnamed collective'}{where}: {counted(len(own), 'benchmark')}"
        (lowest, path), (highest, _) = min(own), max(own)
        if lowest < highest:
            typical = format_busbw(median(peak for peak, _ in own))
            line += f", peaks of {format_busbw(lowest)} to {format_busbw(highest)} GB/s"
            line += f", median {typical}; the lowest is in {path}"
        elif highest:
            line += f", peak {format_busbw(highest)} GB/s"
        yield line
    if len(peaks) > MAX_SHOWN:
        yield f"and {counted(len(peaks) - MAX_SHOWN, 'more kind')} of benchmark"


def _setup(files: Sequence[ExplainedFile]) -> Iterator[str]:
    logs = [file.debug_log for file in files if file.debug_log]
    versions = sorted(
        {f"{(log.library or '').upper()} {log.version}" for log in logs if log.version}
    )
    if hosts := sorted({host for log in logs for host in log.hosts}):
        library = first_few(versions) or "debug lines"
        yield f"{library} on {counted(len(hosts), 'host')}: {first_few(hosts)}"
    if transports := sorted({each.name for log in logs for each in log.transports}):
        yield f"transports: {first_few(transports, MAX_SHOWN)}"
    if cases := [case for file in files for case in file.cases]:
        yield tally(cases)


def _common_findings(files: Sequence[ExplainedFile]) -> Iterator[Text]:
    """The first of each code, with the number of files that have one."""
    first: dict[str, Finding] = {}
    counts: Counter[str] = Counter()
    for file in files:
        counts.update({finding.code for finding in file.findings})
        for finding in file.findings:
            first.setdefault(finding.code, finding)
    for code, finding in first.items():
        lines = finding_lines(finding)
        if counts[code] > 1:
            lines.append(f"\n  {counted(counts[code], 'file')} have such a finding", "dim")
        yield lines
