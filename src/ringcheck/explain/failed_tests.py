"""Gives the launches in which tests failed the diagnosis that `explain` would give their logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ringcheck.explain.diagnose import diagnose
from ringcheck.formats.stream import clean
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.cases import FAILING, Case
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import JobResult, RunResult

_MAX_LAUNCHES = 20  # a broken build fails every one in the same way
_RANK = re.compile(r"\[rank \d+\] ")  # in front of each line that an escort relays
_SAY_NOTHING_NEW = ("program_failed", "unreadable_file")  # beside a test's own result


def causes_of_failed_tests(result: RunResult, directory: Path) -> Iterator[Finding]:
    """Each cause once. They are warnings, since the tests' own results fail the run."""
    cases = defaultdict(list)
    for case in result.cases:
        cases[case.job].append(case)
    failed = [job for job in result.jobs if any(case.status in FAILING for case in cases[job.id])]
    told = {(each.code, each.without_subjects().message) for each in result.findings}
    for job in failed[:_MAX_LAUNCHES]:
        cause = _cause(job, cases[job.id], directory)
        if cause and cause.code not in _SAY_NOTHING_NEW and (cause.code, cause.message) not in told:
            told.add((cause.code, cause.message))
            ids = [case.id for case in cases[job.id] if case.status in FAILING]
            warning = replace(cause, severity="warning")
            yield warning.about(ids[0]) if len(ids) == 1 else warning


def _cause(job: JobResult, cases: Sequence[Case], directory: Path) -> Finding | None:
    failed = [case for case in cases if case.status in FAILING]
    printed = {line.strip() for case in failed for line in clean(case.output or "").split("\n")}
    # Tests that pass provoke errors on purpose, and those explain nothing.
    sift = partial(_only, printed) if len(failed) < len(cases) else None
    findings = diagnose([directory / job.log], sift=sift)
    return next((finding for finding in findings if finding.severity == "error"), None)


def _only(wanted: set[str], block: Block) -> Block:
    """Blanks the other lines, so that each keeps its number."""
    lines = (line if _RANK.sub("", line, 1).strip() in wanted else "" for line in block.lines)
    return Block(block.first, "\n".join(lines) + "\n")
