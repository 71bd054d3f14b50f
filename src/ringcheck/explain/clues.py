"""Collects, while a log is read, what it contributes to the diagnosis of its job."""

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.formats.jobs.last_words import LastWords
from ringcheck.formats.jobs.launcher_lines import LauncherLines
from ringcheck.formats.jobs.library_lines import LibraryLines
from ringcheck.formats.jobs.logged_calls import CallReader
from ringcheck.formats.jobs.printers import who_wrote
from ringcheck.formats.jobs.watchdog import WatchdogReader
from ringcheck.model.explain.lines import Block


class ClueReader:
    """Fills in `clues`, except for the known messages."""

    def __init__(self, clues: Clues) -> None:
        self._clues = clues
        path, processes = clues.path, clues.processes
        processes.writer = who_wrote(path)
        self._watchdog, self._calls = WatchdogReader(path, processes), CallReader()
        self._last_words = LastWords(path)
        self._readers = (LibraryLines(path, processes), LauncherLines(path, processes))

    def feed_block(self, block: Block) -> None:
        for reader in (*self._readers, self._watchdog, self._calls, self._last_words):
            reader.feed_block(block)

    def finish(self) -> None:
        self._clues.watchdog = self._watchdog.finish()
        self._clues.calls = self._calls.finish()
        self._clues.processes.last_error = self._last_words.finish()
