"""Finds what names stand for: run ids, run directories, result files, logs and folders of them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ringcheck.explain.files import STANDARD_INPUT
from ringcheck.model.errors import UsageError
from ringcheck.results.dead_logs import has_log_name
from ringcheck.results.layout import (
    DEFAULT_PARENT,
    EARLIER_PREFIX,
    EVENTS_FILE,
    RESULT_FILE,
    is_report,
    run_file_in,
    was_refused,
)
from ringcheck.store.runs import NoSuchRun, is_stored

# Which files inside a run's directory count beside the run. Its reports never do.
RunLogs = Literal["all", "named", "none"]

_BACKUP = re.compile(r"\.~\d+~$")  # of a file that was set aside


@dataclass(frozen=True)
class Source:
    path: str  # of a run, that of its record or result; in the history, its id
    place: Literal["file", "directory", "history", "refused"]  # the last: a run that never began
    folder: str | None = None  # the name under which it was found, unless it was named itself


def find_sources(names: Iterable[str], run_logs: RunLogs = "named") -> list[Source]:
    """Each source once, in the order given; within a folder, by name."""
    found: dict[Path, Source] = {}
    for name in names:
        for source in _sources_of(name, enter_runs=run_logs == "all"):
            key = _parent(source) if source.place == "directory" else Path(source.path).resolve()
            if key not in found or not source.folder:
                found[key] = source
    runs = {_parent(source) for source in found.values() if source.place == "directory"}

    def counts(file: Source) -> bool:
        parent = _parent(file)
        if file.path == STANDARD_INPUT or runs.isdisjoint((parent, *parent.parents)):
            return True
        wanted = run_logs == "all" or (run_logs == "named" and not file.folder)
        return wanted and not (parent in runs and is_report(Path(file.path)))

    return [source for source in found.values() if source.place != "file" or counts(source)]


def find_run(name: str) -> Source | None:
    """The run that has this directory, record, result file or id, if there is one."""
    path = Path(_without_tilde(name))
    if not path.exists():
        if file := run_file_in(DEFAULT_PARENT / path):
            return Source(str(file), "directory")
        return Source(name, "history") if is_stored(name) else None
    file = run_file_in(path) if path.is_dir() else path if _stands_for_run(path) else None
    return Source(str(file), "directory") if file else None


def files_below(top: str) -> Iterator[Path]:
    """The regular files outside hidden folders. A pipe or a device could make us wait for ever.

    A log whose link is broken and the directory of a refused run are among them, to be missed.
    """

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(top, onerror=refuse):
        if any(name.startswith(EARLIER_PREFIX) for name in folders) and was_refused(Path(folder)):
            yield Path(folder)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names) if not _BACKUP.search(name)):
            if path.is_file() or (has_log_name(path) and not path.exists()):
                yield path
        # Other links to folders are not followed, since they can lead in circles.
        links = filter(Path.is_symlink, (Path(folder, name) for name in folders))
        yield from filter(None, map(run_file_in, links))


def _sources_of(name: str, *, enter_runs: bool) -> Iterator[Source]:
    if name == STANDARD_INPUT:
        yield Source(name, "file")
        return
    path = Path(top := _without_tilde(name))
    if run := find_run(name):
        yield run
        if not enter_runs or run.place == "history" or path.is_file():
            return
        path = Path(top := str(Path(run.path).parent))
    if path.is_dir():
        for file in files_below(top):
            if file.is_dir():
                yield Source(str(file), "refused", top)
            else:
                yield Source(str(file), "directory" if _stands_for_run(file) else "file", top)
    elif path.exists():
        yield Source(top, "file")
    else:
        raise NoSuchRun(f"{name}: no such file or folder, and no run in `ringcheck history`")


def _without_tilde(name: str) -> str:
    return name if Path(name).exists() else os.path.expanduser(name)  # noqa: PTH111 (never raises)


def _stands_for_run(path: Path) -> bool:
    """Goes by the name first, since a look into a pipe would use up its first lines."""
    return path.name in (EVENTS_FILE, RESULT_FILE) and run_file_in(path.parent) is not None


def _parent(source: Source) -> Path:
    return Path(source.path).parent.resolve()
