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

# Open MPI and Hydra tag each piece that a rank wrote, wherever on a line it lands.
_STREAM_TAG = re.compile(
    rf"(?:\w{{3}} \w{{3}} +\d+ {_CLOCK} \d{{4}})?"
    r"\[(?:[^\]\s,]{0,200},)?(?P<rank>\d+)\](?:\[[^\]\s]{0,200}\])?<std(?:out|err)>:"
)
# Only after a cell. Elsewhere it would be a device, as in a debug line's origin and message.
_HYDRA_TAG = re.compile(r"(?<=[\dA])\[(?P<rank>\d+)\] ")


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


def split_pieces(line: str) -> list[tuple[str | None, str]]:
    """As `split_prefix`, for a line that may have tags in its middle too.

    Pieces that follow each other from one rank are joined. Only the last piece ended its line.
    """
    source, text = split_prefix(line)
    prefix, tags = line[: len(line) - len(text)], []
    if ">:" in text:
        tags = list(_STREAM_TAG.finditer(text))
    elif source and prefix.endswith(f"[{source}] "):
        tags = list(_HYDRA_TAG.finditer(text.partition(" NCCL ")[0]))
    pieces, start, on_stderr = [(source, "")], 0, "<stderr>" in prefix
    for match in tags:
        pieces[-1] = pieces[-1][0], pieces[-1][1] + text[start : match.start()]
        if (match["rank"], "<stderr>" in match[0]) != (pieces[-1][0], on_stderr):
            pieces.append((match["rank"], ""))
        # Open MPI 5, whose jobs have names, ends its tag with a blank.
        start = match.end() + ("@" in match[0] and text.startswith(" ", match.end()))
        on_stderr = "<stderr>" in match[0]
    pieces[-1] = pieces[-1][0], pieces[-1][1] + text[start:]
    return pieces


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
