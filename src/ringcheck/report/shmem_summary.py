"""The end of the log of a `shmem` run."""

from ringcheck.model.run.cases import FAILING_THE_RUN
from ringcheck.model.run.result import RunResult
from ringcheck.report.plain import plain


def render_summary(suite: str, result: RunResult) -> str:
    lines = [f"{c.status} {c.id}" + (f": {c.reason}" if c.reason else "") for c in result.cases]
    lines += [f"{finding.severity}: {finding.message}" for finding in result.findings]
    return "".join(f"{line}\n" for line in (*lines, last_line(suite, result)) if line)


def last_line(suite: str, result: RunResult) -> str | None:
    """Returns the line that pipelines look for. A run without a verdict has none."""
    if result.verdict != "failed":
        return "PYTHON TESTS PASSED" if result.verdict == "passed" else None
    names = [c.id for c in result.cases if c.status in FAILING_THE_RUN and c.id != suite]
    return plain(" ".join(["PYTHON TESTS FAILED:", suite, *names])).replace("\n", " ")
