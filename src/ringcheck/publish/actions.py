"""Shows a run in GitHub Actions: annotations, the step's outputs and its summary."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ringcheck.model.run.cases import FAILING, PASSING
from ringcheck.model.run.result import RunResult
from ringcheck.publish.digest import list_problems
from ringcheck.publish.github import append_to, set_output
from ringcheck.publish.log_guard import issue_command
from ringcheck.report.figures import verdict_word
from ringcheck.report.markdown import render_markdown
from ringcheck.report.plain import one_line, plain

_SUMMARY_VARIABLE = "GITHUB_STEP_SUMMARY"
_MAX_SUMMARY_BYTES = 1 << 20  # GitHub drops a larger one whole
_MAX_ANNOTATIONS = 10  # of one severity in a step
_MAX_MESSAGE = 2000
_CUT = b"\n\nThe rest is in report.html.\n"


def annotate(result: RunResult, _directory: Path | None) -> None:
    verdict = (f"ringcheck {result.run.command}: {verdict_word(result.verdict)}", result.reason)
    errors = list_problems(result)
    warnings = [(f.code, f.message) for f in result.findings if f.severity == "warning"]
    warnings += [(f"{c.id} is flaky", c.reason or "") for c in result.cases if c.status == "flaky"]
    if result.verdict != "passed":
        (warnings if result.verdict == "no_verdict" else errors).insert(0, verdict)
    for severity, listed in ("error", errors), ("warning", warnings):
        for title, text in listed[:_MAX_ANNOTATIONS]:
            issue_command(severity, one_line(title, 200), plain(text[:_MAX_MESSAGE]) or "-")


def set_outputs(result: RunResult, directory: Path | None) -> None:
    counts = Counter(case.status for case in result.cases)
    outputs = {
        "verdict": result.verdict,
        "reason": plain(result.reason[:_MAX_MESSAGE]),
        "run_id": result.run.id,
        "run_dir": directory.absolute() if directory else "",
        "run_url": result.run.web_link or "",
        "passed": sum(counts[status] for status in PASSING),
        "failed": sum(counts[status] for status in FAILING),
        "skipped": counts["skipped"] + counts["known_failure"],
        "not_run": counts["not_run"],
    }
    for name, value in outputs.items():
        set_output(name, str(value))


def add_summary(result: RunResult, _directory: Path | None) -> None:
    room = _MAX_SUMMARY_BYTES
    with suppress(OSError, KeyError):
        room -= Path(os.environ[_SUMMARY_VARIABLE]).stat().st_size
    summary = b"\n" + render_markdown(result)
    if len(summary) > room:
        kept = summary[: max(room - len(_CUT), 0)].rpartition(b"\n")[0]
        summary = kept + _CUT if kept else b""
    append_to(_SUMMARY_VARIABLE, summary)
