"""Picks from a launcher's output the words that say why it started nothing."""

import re
from collections.abc import Iterator

_RULE = re.compile(r"^-{20,}$", re.M)  # Open MPI draws one above and below each message
# srun's label, and Hydra's `[proxy:0@h2] function (file.c:73): `.
_PREFIX = re.compile(r"^ *\d+: |^.*\.c:\d+\): ")
# srun may count a task as ended before it has passed on the task's own words.
_ASIDE = re.compile(r"\bwarning\b|: tasks? [\d,-]+: (Exited|Killed|Terminated)", re.I)
_FAILURE = re.compile(
    r"\b(error|fail(ed|s)?|unable|cannot|could not|denied|refused|not found|no such|no route"
    r"|unreachable|timed out|closed|unrecognized|unknown|invalid|lost)\b",
    re.I,
)
_MAX_READ_CHARS = 1 << 14
_MAX_QUOTED_CHARS = 300


def find_complaint(*streams: str) -> str | None:
    """Returns the first message that tells of a failure, on one line.

    What follows it is an effect. Before it, ssh may print a banner or warn of something harmless.
    """
    messages = [message for stream in streams for message in _messages(stream)]
    best = min(messages, key=lambda x: (bool(_ASIDE.search(x)), not _FAILURE.search(x)), default="")
    return best[:_MAX_QUOTED_CHARS] or None


def _messages(output: str) -> Iterator[str]:
    for index, part in enumerate(_RULE.split(output[:_MAX_READ_CHARS].replace("\0", ""))):
        is_between_rules = index % 2
        for message in [part] if is_between_rules else map(_bare, part.splitlines()):
            if words := " ".join(message.split()).strip("-= "):
                yield words


def _bare(line: str) -> str:
    return _PREFIX.sub("", line)
