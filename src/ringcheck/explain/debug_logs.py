"""Reads the debug logs of one launch, one for each process, as a whole."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ringcheck.formats.debug_log import DebugLogReader
from ringcheck.formats.stream import TextStream
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.debug_log import Communicator, DebugLog


def read_debug_logs(paths: Iterable[Path]) -> tuple[DebugLog | None, tuple[Communicator, ...]]:
    """What the files show together. One that cannot be read is passed over."""
    reader = DebugLogReader()
    for path in paths:
        with suppress(OSError, UsageError), path.open("rb") as file:
            for block in TextStream(file, str(path)):
                reader.feed_block(block)
    return reader.finish()
