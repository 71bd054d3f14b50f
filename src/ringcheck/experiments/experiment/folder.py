"""The files that an experiment keeps in its run directory, beside the usual ones."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.report.experiment_tables import TABLE_FILES
from ringcheck.report.files import write_whole
from ringcheck.results.layout import MANIFEST_FILE
from ringcheck.runner.directory import set_aside

MANIFEST_TITLE = "ringcheck experiment manifest, format 1"

_JOURNAL = "unfinished.jsonl"
_JOURNAL_FORMAT = 1
_WRITTEN_AFRESH = (*TABLE_FILES, MANIFEST_FILE, "xml/*.xml", "raw/probes/*.log")
_LAUNCH_LOGS = "raw/launches/*/[0-9][0-9]*.log"


class Block(msgspec.Struct, frozen=True):
    """One timed launch of every variant that was still running: a line of the journal."""

    format: int
    fingerprint: str  # of all that the times depend on
    launches: dict[str, list[Benchmark]]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._ours = _begins_with(path / MANIFEST_FILE, MANIFEST_TITLE)
        self._discard(file for pattern in _WRITTEN_AFRESH for file in list(self.path.glob(pattern)))
        self.write(MANIFEST_FILE, f"{MANIFEST_TITLE}\n".encode())

    def write(self, name: str, content: bytes) -> Path:
        write_whole(path := self.place(name), content)
        return path

    def place(self, name: str) -> Path:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def keep_probe(self, variant: str, logs: Sequence[Path]) -> Path:
        return self._join(f"raw/probes/{variant}.log", logs)

    def keep_launch(self, variant: str, number: int, logs: Sequence[Path]) -> Path:
        """Copies a launch's logs to where, unlike the run's own, they outlast a resumption."""
        return self._join(f"raw/launches/{variant}/{number:02}.log", logs)

    def resume(self, fingerprint: str) -> list[Block]:
        """Returns the blocks that an interrupted run of the very same experiment finished."""
        journal, blocks = self.path / _JOURNAL, []
        with suppress(OSError, msgspec.DecodeError), journal.open("rb") as file:
            for line in file:  # a kill may have cut the last one short
                block = msgspec.json.decode(line, type=Block)
                if (block.format, block.fingerprint) != (_JOURNAL_FORMAT, fingerprint):
                    break
                blocks.append(block)
        kept = {f"{number:02}.log" for number in range(1, len(blocks) + 1)}
        self._discard(log for log in list(self.path.glob(_LAUNCH_LOGS)) if log.name not in kept)
        if not blocks:
            self._discard([journal])
        self.write(_JOURNAL, b"".join(msgspec.json.encode(block) + b"\n" for block in blocks))
        return blocks

    def finish_block(self, fingerprint: str, launches: dict[str, list[Benchmark]]) -> None:
        with (self.path / _JOURNAL).open("ab") as file:
            file.write(msgspec.json.encode(Block(_JOURNAL_FORMAT, fingerprint, launches)) + b"\n")

    def finish(self) -> None:
        (self.path / _JOURNAL).unlink(missing_ok=True)

    def _join(self, name: str, logs: Sequence[Path]) -> Path:
        with (path := self.place(name)).open("wb") as joined:
            for log in logs:
                with log.open("rb") as part:
                    shutil.copyfileobj(part, joined)
        return path

    def _discard(self, files: Iterable[Path]) -> None:
        """Removes an earlier experiment's files, but sets anyone else's aside."""
        for file in files:
            if self._ours and file.is_file():
                file.unlink()
            elif os.path.lexists(file):
                set_aside(file)


def _begins_with(path: Path, text: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(text)) == text.encode()
    return False
