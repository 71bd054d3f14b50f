"""Keeps the verdict of an earlier run from passing for that of a command which was refused.

The arguments are read here by hand, since the parser may be what refuses them.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path

from ringcheck.cli.commands import option_names
from ringcheck.cli.settings import DEFAULT_FILE
from ringcheck.host.os_errors import describe_os_error
from ringcheck.model.errors import UsageError
from ringcheck.results.layout import (
    EVENTS_FILE,
    MANIFEST_FILE,
    RESULT_FILE,
    is_record,
    is_record_of,
    is_report,
    run_file_in,
)

_WRITE_NOTHING = {"--dry-run", "--print", "--help", "-h"}
_ONLY_READ = ("doctor", "explain", "history")  # and so need not wait for the settings to be read


class EarlierOutput:
    """What is at `--out` and `--output` as a command begins."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._words = [
            part
            for word in takewhile(lambda word: word != "--", arguments)
            for part in _flag_and_value(word)
        ]
        self._command = next((word for word in self._words if not word.startswith("-")), "")
        self._directory = self._file = None
        if self._command not in _ONLY_READ and _WRITE_NOTHING.isdisjoint(self._words):
            self._directory = self._path("--out")
            self._file = self._path("--output", "-o") if self._command == "report" else None
        self._before = self._states()

    def set_aside(self) -> Iterator[str]:
        """Moves what the command has not replaced, and yields a line about each move."""
        if self._states() != self._before:
            return
        try:
            if (run := self._directory) and self._is_stale(run):
                from ringcheck.report.experiment_tables import TABLE_FILES
                from ringcheck.runner.earlier_run import set_run_aside

                is_experiment = is_record_of("experiment", run / EVENTS_FILE)
                if place := set_run_aside(run, (MANIFEST_FILE, *TABLE_FILES) * is_experiment):
                    yield f"the earlier run in {run} is not this command's; it is now in {place}"
            if (file := self._file) and self._is_stale_report(file):
                from ringcheck.runner.directory import set_aside

                yield f"the earlier {file} is not this command's; it is now {set_aside(file)}"
        except OSError as error:
            yield f"an earlier result could not be set aside: {describe_os_error(error)}"

    def _is_stale(self, directory: Path) -> bool:
        if not run_file_in(directory):
            return False
        if (known := option_names(self._command)) is not None and "--out" not in known:
            return False
        if self._command == "report" and is_record(directory / EVENTS_FILE):
            return False  # `report` never writes there
        if not self._is_also_input(directory):
            return True
        if self._command == "compare" and not is_record_of("compare", directory / EVENTS_FILE):
            return False  # nor does `compare` write over what it compares
        from ringcheck.results.record import load_run

        with suppress(UsageError):  # a failed run misleads nobody, and is still to be rerun
            return load_run(directory).verdict == "passed"
        return False

    def _is_stale_report(self, file: Path) -> bool:
        is_plain = file.is_file() and not file.is_symlink()  # /dev/stdout is a link
        return is_plain and not is_record(file) and not self._is_also_input(file)

    def _is_also_input(self, path: Path) -> bool:
        own = Path(os.path.realpath(path))
        reads_folders = self._command in ("compare", "report")
        for flag, word in pairwise(self._words):
            if word and flag not in ("--out", "--output", "-o"):
                named = Path(os.path.realpath(word.rpartition("@")[0] or word))
                is_of_a_run = named.name == EVENTS_FILE or is_report(named)
                named = named.parent if is_of_a_run and own.is_dir() else named
                if named == own or (reads_folders and named in own.parents):
                    return True
        return False

    def _path(self, *flags: str) -> Path | None:
        """The value of an option, from the arguments or else from the settings."""
        if (given := self._given(*flags)) is not None:
            return Path(os.path.expanduser(given)) if given else None  # noqa: PTH111 (never raises)
        file = Path(os.path.expanduser(self._given("--config") or DEFAULT_FILE))  # noqa: PTH111
        with suppress(UsageError, OSError):  # the command itself will tell of these
            if file.is_file():
                from ringcheck.formats.fields import path_from
                from ringcheck.formats.yaml_file import read_yaml

                section = read_yaml(file).get(self._command)
                for key, value in section.items() if isinstance(section, dict) else ():
                    if f"--{key.lower().lstrip('-')}" in flags and isinstance(value, str):
                        return path_from(file.parent, value)
        return None

    def _given(self, *flags: str) -> str | None:
        values = [word for flag, word in pairwise(self._words) if flag in flags]
        return values[-1] if values else None

    def _states(self) -> list[tuple[int, int, int]]:
        inside = (self._directory and self._directory / name for name in (EVENTS_FILE, RESULT_FILE))
        states = []
        for path in filter(None, (*inside, self._file)):
            with suppress(OSError):
                found = path.stat()
                states.append((found.st_ino, found.st_mtime_ns, found.st_size))
        return states


def _flag_and_value(word: str) -> list[str]:
    if word.startswith("--"):
        return word.split("=", 1)
    return ["-o", word[2:]] if word.startswith("-o") and word != "-o" else [word]
