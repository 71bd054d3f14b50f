"""What a report takes from the files beside the record. Every run pays for it, so it is bounded."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.explain.debug_log import Communicator
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.lines import INFO_MARK, Block
from ringcheck.model.explain.topology import Graph, Node
from ringcheck.model.run.cases import FAILING
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted, first_few
from ringcheck.results.layout import STACKS_FILE

_MAX_JOBS = 40
_MAX_DEBUG_BYTES = 4 << 20  # of a whole run
_HEAD_BYTES = 512 << 10  # of one file; a library lays its rings as it starts
_TAIL_BYTES = 24 << 10
_MAX_XML_FILES = 8


@dataclass
class Logs:
    """Each thing that is drawn comes with the name of the file that showed it."""

    tails: dict[str, str] = field(default_factory=dict)  # by log, of launches that failed
    commands: dict[str, str] = field(default_factory=dict)  # likewise: what their logs begin with
    stacks: dict[str, str] = field(default_factory=dict)  # by log, of launches that hung
    communicators: list[tuple[str, Communicator]] = field(default_factory=list)
    graphs: list[tuple[str, Graph]] = field(default_factory=list)
    topologies: list[tuple[str, Node]] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # topology and graph files past the limit

    def notes(self) -> list[Finding]:
        """Returns what a page must say of the files that it leaves out."""
        if not self.unread:
            return []
        files = counted(len(self.unread), "topology or graph file")
        message = f"this page leaves out {files}: {first_few(self.unread)}"
        advice = "name them to `ringcheck report`, beside the run"
        return [Finding.of("file_left_out", message, severity="note", advice=advice)]

    def add_file(self, file: ExplainedFile, name: str) -> None:
        self.communicators += [(name, each) for each in file.communicators]
        self.graphs += [(name, graph) for graph in file.graphs]
        self.topologies += [(name, file.topology)] if file.topology else []

    def add_run(self, result: RunResult, directory: Path, shown_in: Path = Path()) -> None:
        """Reads the logs of a run, but none outside `directory`. Names count from `shown_in`."""
        failures = [case for case in result.cases if case.status in FAILING]
        failed = {case.job for case in failures}
        silent = {case.job for case in failures if not case.output}
        room = _MAX_DEBUG_BYTES
        xml_files: list[Path] = []
        jobs = sorted(result.jobs, key=lambda job: job.id not in failed and job.ended is not None)
        for job in jobs[:_MAX_JOBS]:
            log, name = directory / job.log, str(shown_in / job.log)
            if not _is_file_in(log, directory):
                continue
            if job.id in silent or job.ended is None:
                self._add_tail(name, log)
            folder = log.with_name(f"{job.id:04}-files.d")
            for stacks in _files(folder, STACKS_FILE, directory):
                self.stacks[name] = _beginning(stacks)  # which has the suspects
            xml_files += filter(_is_drawn, _files(folder, "*.xml", directory))
            room -= self._add_debug_lines(name, [log, *_files(folder, "*.log", directory)], room)
        names = [str(shown_in / path.relative_to(directory)) for path in xml_files]
        for path, name in zip(xml_files[:_MAX_XML_FILES], names, strict=False):
            self._add_xml(path, name)
        self.unread += names[_MAX_XML_FILES:]

    def _add_tail(self, name: str, log: Path) -> None:
        command, blank_line, _ = _head(log).partition("\n\n")
        self.tails[name] = _tail(log).removeprefix(command + blank_line if blank_line else "")
        self.commands[name] = command[:_TAIL_BYTES] if blank_line else ""

    def _add_debug_lines(self, name: str, paths: Iterable[Path], room: int) -> int:
        """Reads the files of one launch as one log. Returns the bytes that this took."""
        text = ""
        for path in paths:
            if len(text) < room and INFO_MARK in (head := _head(path)):
                text += head
        if text:
            from ringcheck.formats.debug_log import DebugLogReader

            reader = DebugLogReader()
            reader.feed_block(Block(1, text))
            self.communicators += [(name, each) for each in reader.finish()[1]]
        return len(text)

    def _add_xml(self, path: Path, name: str) -> None:
        from ringcheck.explain.files import read_file

        with suppress(UsageError):  # a launch that was killed leaves half a file
            if isinstance(file := read_file(str(path)), ExplainedFile):
                self.add_file(file, name)


def _is_drawn(path: Path) -> bool:
    return _beginning(path).lstrip().startswith(("<system", "<graphs"))


def _is_file_in(path: Path, directory: Path) -> bool:
    try:
        return path.resolve().is_relative_to(directory.resolve()) and path.is_file()
    except (OSError, ValueError, RuntimeError):
        return False


def _files(folder: Path, pattern: str, directory: Path) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if _is_file_in(path, directory))


def _head(path: Path) -> str:
    """The first whole lines of the file."""
    with suppress(OSError), path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
        return data[: data.rfind(b"\n") + 1].decode(errors="backslashreplace")
    return ""


def _beginning(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        text = file.read(_TAIL_BYTES).decode(errors="backslashreplace")
        rest = path.stat().st_size - file.tell()
        return f"{text}\n[the file has {rest:,} more bytes after this]" if rest > 0 else text
    return ""


def _tail(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        text = file.read(_TAIL_BYTES).decode(errors="backslashreplace")
        return f"[the file has {start:,} more bytes before this]\n{text}" if start else text
    return ""
