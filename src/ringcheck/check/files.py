"""The two files of a fault: a reproducer in C, and the program for `--replay`."""

import shlex
from pathlib import Path

import msgspec

from ringcheck.check.failure import Failure
from ringcheck.check.reproducer import Setting, render_reproducer
from ringcheck.check.session import Session
from ringcheck.formats.text import read_text
from ringcheck.model.check.program import FORMAT, SavedProgram
from ringcheck.model.check.summary import Fault
from ringcheck.model.errors import UsageError
from ringcheck.runner.runner import Runner


class _AnyFormat(msgspec.Struct):
    format: int


class FaultFiles:
    def __init__(self, runner: Runner, session: Session) -> None:
        self._runner, self._session = runner, session
        self._paths: dict[str, Path] = {}

    def write(self, fault: Fault, failure: Failure) -> None:
        session, setup = self._session, self._session.setup
        versions = (library.version for rank in session.engine.ranks for library in rank.libraries)
        setting = Setting(
            engine=setup.engine,
            library=next(filter(None, versions), None),
            environment=self._runner.info.environment,
            ranks_per_process=setup.with_ranks(fault.program.ranks).ranks_per_process,
        )
        source = render_reproducer(fault, failure, session.dialect, setting)
        self._path(fault.reproducer).write_text(source, encoding="utf-8")
        saved = SavedProgram(
            format=FORMAT, on_gpu=setup.on_gpu, program=fault.program, leaks=failure.is_leak
        )
        self._path(fault.replay).write_bytes(
            msgspec.json.format(msgspec.json.encode(saved)) + b"\n"
        )

    def replay_command(self, fault: Fault) -> str:
        if "replay" in self._runner.info.settings:
            return self._runner.info.command_line
        path = self._runner.directory.path / fault.replay
        return f"{self._runner.info.command_line} --replay {shlex.quote(str(path))}"

    def _path(self, name: str) -> Path:
        if name not in self._paths:
            self._paths[name] = self._runner.directory.claim(name)
        return self._paths[name]


def read_saved_program(path: Path) -> SavedProgram:
    text = read_text(path)
    try:
        if msgspec.json.decode(text, type=_AnyFormat).format > FORMAT:
            raise UsageError(f"{path} was saved by a newer ringcheck; upgrade to replay it")
        return msgspec.json.decode(text, type=SavedProgram)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a saved program: {error}; name a repro*.json of a run of check"
        ) from None
