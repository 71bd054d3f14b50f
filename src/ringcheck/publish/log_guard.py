"""Keeps what ringcheck prints from acting as a workflow command of GitHub Actions.

The runner obeys `::name::` at the start of a line and `##[name]` anywhere. `stop-commands` would
not do: the runner reads the two output streams in no fixed order, and `--json` has no room for
it. So the last character of each mark is spelt as an escape, which JSON reads back unchanged.
"""

import io
import os
import re
import stat
import sys
from typing import Any, TextIO

# The runner's comparisons may pass over control characters and those outside ASCII.
_UNSEEN = rb"[\x00-\x08\x0e-\x1f\x7f-\xff]"
_INDENT = rb"[\r\n][^!-~\r\n]*"
_MARK = re.compile(rb"%s:%s*:|#%s*#%s*\[" % (_INDENT, _UNSEEN, _UNSEEN, _UNSEEN))
_IGNORED = re.compile(rb"(?<=[\r\n])[^!-~\r\n]+|%s+" % _UNSEEN)


class _GuardedFile(io.FileIO):
    _before = b"\n"  # what a mark that spans two writes could have begun with

    def write(self, data: Any) -> int:
        text = _MARK.sub(lambda m: m[0][:-1] + b"\\u%04x" % m[0][-1], self._before + bytes(data))
        rest = memoryview(text)[len(self._before) :]
        while rest:
            rest = rest[super().write(rest) or 0 :]
        last_line = text[max(text.rfind(b"\n"), 0) :]
        self._before = _IGNORED.sub(b"", last_line)[-2:]
        return len(data)


def guard_output() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout), _guarded(sys.stderr)


def _guarded(stream: TextIO) -> TextIO:
    if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):  # a file is not the job's log
        return stream
    file = io.BufferedWriter(_GuardedFile(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)


def issue_command(name: str, title: str, message: str) -> None:
    """Issues a workflow command of ringcheck's own, past the guard."""
    title = _escape(title).replace(":", "%3A").replace(",", "%2C")
    sys.stdout.flush()
    sys.stderr.flush()
    print(f"::{name} title={title}::{_escape(message)}", file=sys.__stderr__, flush=True)


def _escape(text: str) -> str:
    text = text.replace("##[", "##\\u005b")
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
