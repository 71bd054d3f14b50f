"""A run as the Markdown of a comment.

Other people's text stands only in code, where GitHub makes no link of `@name` or `#1`.
"""

import re
from collections.abc import Iterator, Sequence

from ringcheck.model.run.result import RunResult
from ringcheck.publish.digest import digest
from ringcheck.report.changes import BISECT_ADVICE, change_cells, in_order
from ringcheck.report.figures import verdict_word
from ringcheck.report.plain import one_line

# These keep a comment well below GitHub's 65,536 characters.
_MAX_CHANGES = 20
_MAX_LENGTH = 200


def render_comment(result: RunResult) -> str:
    lines, run = digest(result), result.run
    work = " ".join(filter(None, ("ringcheck", run.command, run.profile)))
    parts = [
        f"### {verdict_word(result.verdict)}: {_code(work)}",
        _code(lines.reason),
        "\n".join(_changes(result)),
        _block(lines.problems),
        *((BISECT_ADVICE, _block(lines.bisect)) if lines.bisect else ()),
        "\n".join(f"- {_code(fact)}" for fact in lines.facts),
        f"[The CI run]({lines.link})" if lines.link else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _changes(result: RunResult) -> Iterator[str]:
    tests = in_order(result.changes) if result.changes else []
    for change, id, suite, detail in map(change_cells, tests[:_MAX_CHANGES]):
        yield f"- **{change}** {_code(id)} in {_code(suite)}: {_code(detail)}"
    if more := len(tests[_MAX_CHANGES:]):
        yield f"- and {more:,} more in the report"


def _code(text: str) -> str:
    line = one_line(text, _MAX_LENGTH) or "-"
    fence, padding = _fence(line), " " * ("`" in line)
    return f"{fence}{padding}{line}{padding}{fence}"


def _block(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    fence = _fence(text).ljust(3, "`")
    return f"{fence}\n{text}\n{fence}" if lines else ""


def _fence(text: str) -> str:
    return "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
