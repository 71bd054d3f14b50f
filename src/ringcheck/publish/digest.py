"""The few lines of a run that fit a chat card, a mail or an annotation."""

from dataclasses import dataclass

from ringcheck.model.run.result import RunResult
from ringcheck.model.units import format_seconds
from ringcheck.report.changes import (
    BISECT_ADVICE,
    describe_checkout,
    failure_origins,
    how_to_bisect,
)
from ringcheck.report.figures import failures, verdict_word
from ringcheck.report.libraries import libraries_used, versions_stated
from ringcheck.report.plain import one_line

_MAX_PROBLEMS = 8
_MAX_LENGTH = 240  # with the above, this keeps a card well below the 28 KB that Teams takes


@dataclass(frozen=True)
class Digest:
    """Every text is one line."""

    title: str
    reason: str
    facts: list[str]
    origins: list[str]  # of the new failures, and then of the old ones
    problems: list[str]
    bisect: list[str]  # shell commands, which are never cut short
    link: str | None

    @property
    def advice(self) -> list[str]:
        return [BISECT_ADVICE, *self.bisect] if self.bisect else []


def digest(result: RunResult) -> Digest:
    run, changes = result.run, result.changes
    libraries = dict.fromkeys(
        (each.version or each.path) + (f" ({use.side})" if use.side else "")
        for each, use in libraries_used(result).items()
    )
    facts = {
        "Command": run.command_line,
        "Commit": describe_checkout(run.commit, run.branch),
        "Library": ", ".join(libraries or versions_stated(result)),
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
        origins=list(map(_short, failure_origins(changes))) if changes else [],
        problems=list(map(_short, problems)),
        bisect=how_to_bisect(changes) if changes else [],
        link=run.web_link,
    )


def list_problems(result: RunResult) -> list[tuple[str, str]]:
    """A title and a text for each thing that went wrong, likely causes first."""
    errors = [finding for finding in result.findings if finding.severity == "error"]
    new = result.changes.new_failures() if result.changes else ()
    return [
        *((finding.code, finding.message) for finding in errors),
        *(
            (
                f"{case.id} {case.status.replace('_', ' ')}"
                + " (new)" * ((case.suite, case.id) in new),
                case.reason or f"in {case.suite}",
            )
            for case in failures(result)
        ),
    ]


def _short(text: str) -> str:
    return one_line(text, _MAX_LENGTH)
