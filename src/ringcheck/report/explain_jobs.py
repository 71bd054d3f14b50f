"""What `explain` prints for whole jobs: their files, then one diagnosis for each."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from ringcheck.model.explain.jobs import ExplainedJob
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.report.explain import MAX_SHOWN, file_lines
from ringcheck.report.explain_summary import alike_files, summary_lines
from ringcheck.report.plain import one_line, plain
from ringcheck.report.tables import finding_lines

# Of one kind, more files than these get a summary.
_MAX_HEALTHY, _MAX_OF_ONE_JOB = 32, 8
_MAX_FOLDED = 160  # characters of a consequence's message


def jobs_lines(jobs: Sequence[ExplainedJob], *, verbose: bool) -> Iterator[RenderableType]:
    """The jobs that failed come last, where the eye falls."""
    files = [file for job in jobs for file in job.files]
    healthy = [job for job in jobs if job.is_healthy]
    groups = [] if verbose else alike_files([f for job in healthy for f in job.files], _MAX_HEALTHY)
    summarised = {file.path for group in groups for file in group}
    for group in groups:
        yield from summary_lines(group, with_findings=True)
    for job in healthy + [job for job in jobs if not job.is_healthy]:
        rest = [file for file in job.files if file.path not in summarised]
        own_groups = [] if verbose else alike_files(rest, _MAX_OF_ONE_JOB)
        for group in own_groups:
            yield from summary_lines(group, with_findings=False)
        in_groups = {file.path for group in own_groups for file in group}
        for file in (file for file in rest if file.path not in in_groups):
            yield from file_lines(file, alone=len(files) == 1, verbose=verbose)
        if rest and job.findings:
            yield Text("\n").join([Text(), *_diagnosis(job, verbose)])
        if any(file.is_recognised for file in rest):
            yield ""


def _diagnosis(job: ExplainedJob, verbose: bool) -> Iterator[Text]:
    errors = [finding for finding in job.findings if finding.severity == "error"]
    others = job.findings[len(errors) :]
    limit = None if verbose else MAX_SHOWN
    yield from map(finding_lines, errors[:1])
    yield from map(finding_lines if verbose else _folded, errors[1:][:limit])
    yield from _more(errors[1:], limit, "error")
    yield from map(_folded if errors and not verbose else finding_lines, others[:limit])
    yield from _more(others, limit, "finding")


def _folded(finding: Finding) -> Text:
    evidence = finding.evidence
    place = f" ({evidence.path}:{evidence.line})" if evidence and evidence.line else ""
    kind = "also" if finding.severity == "error" else finding.severity
    words = f"  {kind} [{finding.code}] {one_line(finding.message, _MAX_FOLDED)}{place}"
    return Text(plain(words), "dim")


def _more(findings: Sequence[Finding], limit: int | None, noun: str) -> Iterator[Text]:
    if limit and findings[limit:]:
        yield Text(f"and {counted(len(findings) - limit, f'more {noun}')}; see --verbose")
