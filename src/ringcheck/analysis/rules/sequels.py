"""Lines that only an earlier line explains: a traceback's exception, and NCCL's last error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ringcheck.model.explain.lines import INFO_MARK, WARN_MARK, Block

# Rules see these in front of a sequel's text.
RAISED_MARK = " Python raised "
LAST_ERROR_MARK = f" Last error{WARN_MARK}"  # NCCL keeps the text of its last warning

TRACEBACK = "Traceback (most recent call last)"
# Matches the line above and the header of a traceback that its program logs and goes on from.
SURVIVED = (
    r"(?:.*(?:Exception ignored|--- Logging error).*\n.*|"
    r"(?:.*\n)?.*(?:\bWARNING\b|\bW\d{4} ).*)Traceback \(most"
)
_FRAME = re.compile(r' {2,}(?:\| +)?File "')
_LAST_ERROR = "Last error:"
_TEST_FAILURE = "Test NCCL failure"
_MAX_HEADERS = 10_000  # of each kind in one file
_MAX_TRACEBACK_LINES = 200  # from one frame to the next, with other ranks' lines between
_MAX_PREFIX = 300
_MAX_PREFIXES = 64

# A dotted name or one in camel case, unlike the `INFO:` or `Epoch:` of another rank's line.
_EXCEPTION = re.compile(
    r"(?:\| )?((?:(?:\w+\.)+[A-Za-z]\w*|[A-Z]+[a-z]+[A-Z]\w*|\w*E(?:rror|xception))(?:: .*|:?$))"
)
# What other programs and threads print, where the last error is empty.
_NO_WARNING = re.compile(
    rf"\s|$|Exception raised|Traceback|terminate called|[\[(]|[IWE]\d{{4}} |[\w.]+Error\b|"
    rf".*(?:{INFO_MARK}|{WARN_MARK})"
)
_INLINE_LAST_ERROR = re.compile(
    r"(?:Last error:(?:\\n| )|Test NCCL failure .*? / )(.*?)(?:\\n|'?$)"
)


class Sequel(NamedTuple):
    at: int  # the line's index in its block
    start: int  # of the text in the line
    text: str  # as rules see it


@dataclass
class _Awaited:
    """Sequels that are due, and the prefixes that they may have."""

    count: int = 0
    lines_left: int = 0
    prefixes: tuple[re.Pattern[str], ...] = ()

    def expect_prefix(self, prefix: str) -> None:
        pattern = _like(prefix)
        if pattern not in self.prefixes:
            self.prefixes = (pattern, *self.prefixes[:_MAX_PREFIXES])

    def starts(self, line: str) -> Iterator[int]:
        return (match.end() for prefix in self.prefixes if (match := prefix.match(line)))


class Sequels:
    """Follows one file, block by block."""

    def __init__(self) -> None:
        self._tracebacks = _Awaited()
        self._tracebacks_left = self._last_errors_left = _MAX_HEADERS
        self._last_error_prefix: str | None = None  # of a header that ended the last block

    def find(self, block: Block) -> Iterator[Sequel]:
        yield from self._exceptions(block)
        yield from self._last_errors(block)

    def _exceptions(self, block: Block) -> Iterator[Sequel]:
        headers = block.others_with(TRACEBACK) if self._tracebacks_left > 0 else []
        self._tracebacks_left -= len(headers)
        headers = [at for at in headers if not _was_survived(block.lines[max(0, at - 1) : at + 1])]
        awaited = self._tracebacks
        for header, end in zip([-1, *headers], [*headers, len(block.lines)], strict=True):
            if header >= 0:
                awaited.count += 1
                awaited.lines_left = _MAX_TRACEBACK_LINES
                awaited.expect_prefix(block.lines[header].partition(TRACEBACK)[0])
            for at in range(header + 1, end):
                if not awaited.count:
                    break
                if sequel := self._follow_traceback(at, block.lines[at]):
                    yield sequel

    def _follow_traceback(self, at: int, line: str) -> Sequel | None:
        awaited = self._tracebacks
        if 'File "' in line and (frame := _FRAME.search(line, 0, _MAX_PREFIX)):
            # A progress bar can stand in front of the header, so frames give the prefix too.
            awaited.expect_prefix(line[: frame.end() - len('  File "')])
            awaited.lines_left = _MAX_TRACEBACK_LINES
            return None
        for start in awaited.starts(line):
            if match := _EXCEPTION.match(line, start):
                awaited.count -= 1
                return Sequel(at, start, line[:start] + RAISED_MARK + match[1])
        awaited.lines_left -= 1
        if not awaited.lines_left:
            awaited.count = 0
        return None

    def _last_errors(self, block: Block) -> Iterator[Sequel]:
        prefix, self._last_error_prefix = self._last_error_prefix, None
        if prefix is not None and block.lines:
            yield from _warning_after(prefix, 0, block.lines[0])
        if self._last_errors_left <= 0:
            return
        headers = block.others_with(_LAST_ERROR) + block.others_with(_TEST_FAILURE)
        self._last_errors_left -= len(headers)
        for at in headers:
            line = block.lines[at].rstrip()
            if line.endswith(_LAST_ERROR):
                prefix = line.removesuffix(_LAST_ERROR)
                if at + 1 == len(block.lines):
                    self._last_error_prefix = prefix
                elif _follows_nccl(block.lines[max(0, at - 1) : at]):
                    yield from _warning_after(prefix, at + 1, block.lines[at + 1])
            elif "nccl" in line.lower() and (match := _INLINE_LAST_ERROR.search(line)) and match[1]:
                yield Sequel(at, match.start(1), LAST_ERROR_MARK + match[1])


def _was_survived(lines: list[str]) -> bool:
    return bool(re.match(SURVIVED, "\n".join(line[:_MAX_PREFIX] for line in lines)))


def _follows_nccl(above: list[str]) -> bool:
    """Other programs have a last error too. PyTorch names NCCL's result in the line above."""
    return all("nccl" in line.lower() or _LAST_ERROR in line for line in above)


def _warning_after(prefix: str, at: int, line: str) -> Iterator[Sequel]:
    match = _like(prefix).match(line)
    if match and not _NO_WARNING.match(line, match.end()):
        yield Sequel(at, match.end(), LAST_ERROR_MARK + line[match.end() :])


def _like(prefix: str) -> re.Pattern[str]:
    """Matches the prefix of the same printer's next lines, whose times differ."""
    return _compile_prefix(re.sub(r"\d+", "0", prefix[:_MAX_PREFIX]))


@lru_cache(maxsize=256)
def _compile_prefix(prefix: str) -> re.Pattern[str]:
    return re.compile(re.escape(prefix).replace("0", r"\d+"))
