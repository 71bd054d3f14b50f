"""What launchers, log collectors and editors put in front of a program's lines."""

import re
from functools import lru_cache

from ringcheck.model.launch.launchers import LAUNCHERS

_MAX_CHARACTERS = 1000  # characters of a line in which prefixes are looked for
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_TIME = rf"(?:\d{{4}}[-/]\d\d[-/]\d\d[T ])?{_CLOCK}"
_PREFIX = re.compile(
    "|".join(
        (
            rf"[^\t]{{1,200}}\t[^\t]{{1,200}}\t{_TIME} ?",  # gh run view --log
            *(rf"\s*{row.rank_prefix}" for row in LAUNCHERS.values() if row.rank_prefix),
            rf"\s*{_TIME}(?: std(?:out|err) [FP])?(?: |$)",  # kubectl, GitHub Actions
            rf"\s*\[{_TIME}\] ?",
            rf"\s*\w{{3}} \w{{3}} +\d+ {_CLOCK}(?: \d{{4}})? ?",  # mpirun --timestamp-output
            r"\s*\[(pod/[^\]\s]+|[a-z_]+\d+)\]:? ?",  # kubectl --prefix, torchrun
            r"\s*<std(?:out|err)>:",
            r"\s*> ?",  # a Markdown quote
        )
    )
)


@lru_cache(maxsize=4096)
def split_prefix(line: str) -> tuple[str | None, str]:
    """Who printed the line, where a prefix says so, and what they printed.

    A launcher's rank is all digits; other sources, such as pods, are not.
    """
    source, start = None, 0
    while match := _PREFIX.match(line, start):
        if match.lastindex:
            source = match[match.lastindex]
        start = match.end()
    return source, line[start:]


def without_prefixes(text: str) -> str:
    """Of each line as many go as the first has: XML may well begin a line with `>`."""
    depth = len(_prefix_ends(text.lstrip("\n").partition("\n")[0])) - 1
    if not depth:
        return text
    return "\n".join(line[_prefix_ends(line)[: depth + 1][-1] :] for line in text.split("\n"))


def _prefix_ends(line: str) -> list[int]:
    ends = [0]
    while match := _PREFIX.match(line, ends[-1], _MAX_CHARACTERS):
        ends.append(match.end())
    return ends
