"""The few lines of a run that fit a chat card, a mail or an annotation."""

from dataclasses import dataclass

from ringcheck.model.run.result import RunResult
from ringcheck.model.units import format_seconds
from ringcheck.report.figures import failures, libraries_used, verdict_word
from ringcheck.report.plain import one_line

_MAX_PROBLEMS = 8
_MAX_LENGTH = 240  # with the above, this keeps a card well below the 28 KB that Teams takes


@dataclass(frozen=True)
class Digest:
    """Every text is one short line."""

    title: str
    reason: str
    facts: list[str]
    problems: list[str]
    link: str | None


def digest(result: RunResult) -> Digest:
    run = result.run
    libraries = dict.fromkeys(each.version or each.path for each in libraries_used(result))
    facts = {
        "Command": run.command_line,
        "Library": ", ".join(libraries),
        "Run": run.id + (f", {format_seconds(result.seconds)}" if result.seconds else ""),
    }
    problems = [f"{title}: {text}" for title, text in list_problems(result)]
    if more := len(problems[_MAX_PROBLEMS:]):
        problems[_MAX_PROBLEMS:] = [f"and {more:,} more in the report"]
    return Digest(
        title=_short(
            f"{verdict_word(result.verdict)}: ringcheck {run.command} on {run.machine.hostname}"
        ),
        reason=_short(result.reason),
        facts=[_short(f"{name}: {value}") for name, value in facts.items() if value],
        problems=list(map(_short, problems)),
        link=run.web_link,
    )


def list_problems(result: RunResult) -> list[tuple[str, str]]:
    """A title and a text for each thing that went wrong, likely causes first."""
    errors = [finding for finding in result.findings if finding.severity == "error"]
    return [
        *((finding.code, finding.message) for finding in errors),
        *(
            (f"{case.id} {case.status.replace('_', ' ')}", case.reason or f"in {case.suite}")
            for case in failures(result)
        ),
    ]


def _short(text: str) -> str:
    return one_line(text, _MAX_LENGTH)
