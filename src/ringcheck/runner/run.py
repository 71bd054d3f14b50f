"""One run from its first event to its last: writes the record, and ends the work on a signal."""

import asyncio
import json
import signal
import time
from collections.abc import Collection, Sequence
from typing import TypeVar

import msgspec

from ringcheck.host.os_errors import describe_os_error
from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.ledger import Listener
from ringcheck.model.run.result import RunResult
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.runner import Runner, RunState, Work
from ringcheck.runner.suspension import follow_suspensions, suspension_query

_T = TypeVar("_T")


class Run:
    def __init__(
        self,
        directory: RunDirectory,
        info: events.RunInfo,
        listeners: Sequence[Listener] = (),
        secrets: Collection[str] = (),
    ) -> None:
        self._state = RunState(directory, _encode(info)[0], secrets)
        self._runner = Runner(self._state, self._record, listeners)
        self.ledger = self._runner.ledger
        self._task: asyncio.Future[None] | None = None
        self._signal: int | None = None
        self._error: UsageError | OSError | None = None  # the first that ended the run
        self._is_recording = True
        self._last_event = time.monotonic()

    def execute(self, work: Work) -> RunResult:
        """Does the work to its end. A `UsageError` or `OSError` is recorded, then raised."""
        try:
            asyncio.run(self._supervise(work))
        finally:
            for installation in self._state.installations.values():
                installation.close()
            self._state.directory.close()
        if self._error:
            raise self._error
        return self.ledger.result()

    async def _supervise(self, work: Work) -> None:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        for number in numbers:
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, int(number))
        self._task = asyncio.ensure_future(self._work(work))
        self._runner.emit(events.RunStarted(format=events.FORMAT, run=self._state.info))
        ended_by = None
        try:
            await self._task
        except asyncio.CancelledError:
            if not (self._signal or self._error):
                raise
            ended_by = self._signal
        except (UsageError, OSError) as error:
            self._error = self._error or error
        at = self._state.elapsed()
        self._runner.emit(events.RunEnded(at=at, signal=ended_by, refusal=self._refusal()))

    async def _work(self, work: Work) -> None:
        if (query := suspension_query()) is None:
            return await self._runner.run(work)
        following = asyncio.ensure_future(follow_suspensions(query, lambda: self._last_event))
        try:
            await self._runner.run(work)
        finally:
            following.cancel()
            await asyncio.wait([following])

    def _record(self, event: events.Event) -> events.Event:
        """Appends the event. A full disk ends the work, but the result can still be shown."""
        self._last_event = time.monotonic()
        event, line = _encode(event)
        try:
            if self._is_recording:
                self._state.directory.append(line + b"\n")
        except OSError as error:
            self._is_recording = False  # more lines behind a part of one would spoil the record
            self._cancel()
            self._error = self._error or error
        return event

    def _cancel(self) -> None:
        if self._task and not (self._signal or self._error):  # twice would cut the clean-up short
            self._task.cancel()

    def _interrupt(self, number: int) -> None:
        self._cancel()
        self._signal = self._signal or number

    def _refusal(self) -> str | None:
        if isinstance(self._error, OSError):
            return describe_os_error(self._error)
        return str(self._error) if self._error else None


def _encode(value: _T) -> tuple[_T, bytes]:
    """Returns the value as it will be read back, and its JSON."""
    try:
        return value, msgspec.json.encode(value)
    except UnicodeEncodeError:  # paths and arguments need not be UTF-8
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        line = text.encode(errors="replace")
        return msgspec.json.decode(line, type=type(value)), line
