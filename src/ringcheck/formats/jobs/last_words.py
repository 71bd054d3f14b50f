"""Finds a line near the end of a log that reads like an error, whichever program printed it."""

import re
from collections import deque

from ringcheck.model.explain.lines import WARN_MARK, Block, Line
from ringcheck.model.explain.processes import LastError

_LAST_LINES = 30
_MAX_CHARACTERS = 500
_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|FAILED|PANIC)\b(?![-_=])|"
    r"\b(?:[A-Z]\w*(?:Error|Exception)|(?<![A-Za-z] )(?i:error|fatal|panic)): +\D|"
    r"(?:^|[\[ :])F\d{3,4} \d\d:\d\d:\d\d|"  # glog
    r"\bFailed[:,] |(?i:(?:assertion|check) fail(?:ed|ure))|panicked at|"
    r"=== (?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)\b|"  # pytest
    r"\b(?:Missing|Stalled) ranks:|"  # Horovod
    r"(?i:exit(?:ed)?(?: with)?(?: exit| return)? (?:code|status):? -?[1-9])"
)
_NO_ERROR = re.compile(r"(?i)\bwarn(?:ing)?\b|[a-z]warning:|\b0 (?:failed|errors?)\b|ignored")


class LastWords:
    def __init__(self, path: str) -> None:
        self._path = path
        self._tail: deque[tuple[int, str]] = deque(maxlen=_LAST_LINES)

    def feed_block(self, block: Block) -> None:
        """The library's INFO lines do not count, since ranks print many as they go down."""
        places = block.others[-4 * _LAST_LINES :]
        self._tail.extend((block.first + at, block.lines[at]) for at in places if block.lines[at])

    def finish(self) -> LastError | None:
        """The last such line."""
        for after, (number, line) in enumerate(reversed(self._tail)):
            text = line[:_MAX_CHARACTERS]
            if WARN_MARK not in line and _ERROR.search(text) and not _NO_ERROR.search(text):
                return LastError(Line.quoting(number, line).evidence(self._path), number, after)
        return None
