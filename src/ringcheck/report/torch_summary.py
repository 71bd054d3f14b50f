"""The plain summary of a `torch` run, and the files that pipelines expect it in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING, Case
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import tally
from ringcheck.report.changes import describe_checkout, failure_origins
from ringcheck.report.figures import verdict_word
from ringcheck.report.joined_log import JoinedLog
from ringcheck.report.junit import render_junit
from ringcheck.report.libraries import libraries_used
from ringcheck.report.plain import plain

_MAX_ERROR_LINES = 12


def start_log(path: Path) -> JoinedLog:
    """Returns the log of a run, whose end also writes the summary and the XML beside it."""
    text, junit = path.parent / "pytorch_c10d_summary.txt", path.parent / "pytorch_c10d_results.xml"

    def conclude(result: RunResult) -> str:
        summary = render_summary(result)
        text.write_text(summary, encoding="utf-8")
        junit.write_bytes(render_junit(result))
        return summary

    log = JoinedLog(path, "--results-log", conclude)
    for earlier in (text, junit):  # they must not pass for this run's
        earlier.unlink(missing_ok=True)
    return log


def render_summary(result: RunResult) -> str:
    lines = [f"{label + ':':<10}{value}" for label, value in _facts(result) if value]
    cases = sorted(result.cases, key=lambda case: case.id)
    failures = [case for case in cases if case.status in FAILING_THE_RUN]
    new = result.changes.new_failures() if result.changes else ()
    failures.sort(key=lambda case: (case.suite, case.id) not in new)
    with_file = len(result.run.settings.get("files", ())) > 1
    reasons = Counter(
        f"{case.status.replace('_', ' ')}: {case.reason or 'no reason given'}"
        for case in cases
        if case.status in ("skipped", "known_failure")
    )
    sections = {
        "Findings": [f"{finding.severity}: {finding.message}" for finding in result.findings],
        "Changes": failure_origins(result.changes) if result.changes else [],
        "Failed": list(_failures(failures, with_file)),
        "Not tested": [f"{count} {reason}" for reason, count in reasons.most_common()],
        "Passed": [_timed(case, with_file) for case in cases if case.status in PASSING],
    }
    for title, entries in sections.items():
        lines += ["", f"{title}:", *(f"  {entry}" for entry in entries)] if entries else []
    return plain("\n".join(lines)) + "\n"


def _facts(result: RunResult) -> Iterator[tuple[str, str | None]]:
    run = result.run
    yield "Status", f"{verdict_word(result.verdict)}: {result.reason}"
    shard = "shard {}/{}".format(*run.shard) if run.shard[1] > 1 else None
    yield "Scope", ", ".join(filter(None, (*map(run.settings.get, ("scope", "ranks")), shard)))
    yield "Files", ", ".join(run.settings.get("files", ()))
    yield "Commit", describe_checkout(run.commit, run.branch)
    yield "Date", f"{run.started:%Y-%m-%d %H:%M:%S} UTC"
    yield "PyTorch", run.settings.get("torch", "unknown")
    yield "Sources", run.settings.get("sources")
    used = libraries_used(result)
    for library in used:
        version = library.version or "unknown version"
        yield "Library", f"{library.path} ({version}, sha256 {library.sha256 or 'unknown'})"
    if not used:
        asked = run.settings.get("library")
        yield (
            "Library",
            f"{asked} (no call was bound to it)" if asked else "PyTorch's own, not proven",
        )
    gpus = Counter(gpu.name or "unknown model" for gpu in run.machine.gpus)
    yield "GPUs", ", ".join(f"{count} x {name}" for name, count in gpus.items()) or "none"
    yield "Tests", tally(result.cases)
    yield "CI run", run.link


def _failures(cases: Sequence[Case], with_file: bool) -> Iterator[str]:
    for case in cases:
        yield _timed(case, with_file)
        lines = (case.reason or "").strip().splitlines()
        yield from (f"    {line}" for line in lines[:_MAX_ERROR_LINES])


def _timed(case: Case, with_file: bool) -> str:
    notes = [] if case.status in ("passed", "failed") else [case.status.replace("_", " ")]
    notes += [] if case.seconds is None else [f"{case.seconds:.2f} s"]
    name = case.id.partition("::")[2]
    name = f"{case.suite}: {name}" if name and with_file else name or case.id
    return name + (f" ({', '.join(notes)})" if notes else "")
