"""ringcheck's end of the couriers (`ranks/courier.py`) of a launch that leaves this machine."""

import asyncio
import json
import os
import re
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ringcheck.launch.launchers import Refusal, loader_words
from ringcheck.model.errors import SetUpError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import device_choices
from ringcheck.model.launch.hello import Hello
from ringcheck.model.launch.placement import Placement
from ringcheck.model.launch.stacks import Stack
from ringcheck.model.units import first_few
from ringcheck.process.deadline import within
from ringcheck.runner.host_faults import ANY_HOST, ask_hosts, describe_problems
from ringcheck.runner.hub import COURIER, Hub
from ringcheck.runner.parcels import Parcels, Piece
from ringcheck.runner.reach import Reach

_LINE = "RINGCHECK_COURIER"
_OTHERS_SECONDS = 10  # for the other hosts to say whether they lack something too
_SETTLE_SECONDS = 0.5  # for their programs to fail alike
_PATIENCE_SECONDS = 2
_FILES_SECONDS = 3  # of silence, since a host may be what hangs
_EXAMINE_SECONDS = 100
_NOT_LOADED = 127
_MISSING_LIBRARY = re.compile(r"error while loading shared libraries: (\S+): cannot open")
_LOG_HEAD_BYTES = 1 << 18


class _News(msgspec.Struct):
    wants_files: bool = False
    has_started: bool = False
    piece: Piece | None = None
    problem: str | None = None
    status: int | None = None
    question: int | None = None
    answer: str = ""


class Couriers:
    """A courier is known by the index of its process."""

    def __init__(self, reach: Reach, parcels: Parcels, command: Command, has_witness: bool) -> None:
        self.hellos: dict[int, Hello] = {}
        self.ranks_are_absent = False  # a plan says so, if its own processes did not call in
        self.has_lost_one = asyncio.Event()  # a process has failed, which Hydra may ignore
        self._reach, self._parcels, self._command = reach, parcels, command
        self._has_witness = has_witness
        self._hub = Hub(_LINE)
        self._present: set[int] = set()
        self._with_copies: set[int] = set()
        self._statuses: dict[int, int] = {}
        self._problems: dict[str, str] = {}  # by host
        self._undecided = set(range(reach.placement.processes))  # neither started nor refused
        self._all_decided = asyncio.Event()
        self._questions: dict[int, tuple[int, asyncio.Future[str]]] = {}  # with whom they went to
        self._numbers = count()
        self._pieces = 0
        self._tasks: list[asyncio.Future[None]] = []
        self._last_fetch: asyncio.Future[None] | None = None

    @asynccontextmanager
    async def serve(self, log: Path, stop: Callable[[], None]) -> AsyncIterator[Command]:
        """Yields the command with a courier before each process. `stop` ends the launch."""
        self._log, self._stop = log, stop
        self._marker = log.absolute().with_name(f".shared-{secrets.token_hex(8)}")
        self._marker.touch()
        try:
            async with self._hub.listen(self._reach.launcher, remote=True):
                self._spawn(self._pump())
                self._start_watch = self._spawn(self._watch_start())
                yield self._with_couriers()
        finally:
            self._marker.unlink(missing_ok=True)
            for task in self._tasks:
                task.cancel()
            endings = await asyncio.gather(*self._tasks, return_exceptions=True)
            if error := next((each for each in endings if isinstance(each, Exception)), None):
                raise error

    async def fetch_files(self) -> None:
        """Brings home what the processes have written so far."""
        await self._call_roll(self._with_copies)

    async def stacks(self) -> dict[int, Stack]:
        """Returns the stack of each process that still runs, as its own host reads it."""
        asked = sorted(self._present - self._statuses.keys())
        answers = await self._examine(asked, "stack", int(self._has_witness))
        unread = Stack(0, problem="its host did not answer")
        return {
            process: replace(msgspec.json.decode(x, type=Stack) if x else unread, process=process)
            for process, x in zip(asked, answers, strict=True)
        }

    async def ras_report(self, port: int) -> str | None:
        """Returns NCCL's status report. One host speaks for all, but it may be the stuck one."""
        running = sorted(self._present - self._statuses.keys(), reverse=True)
        by_host = {self.hellos[process].node: process for process in running}
        for process in sorted(by_host.values())[:2]:
            if report := (await self._examine([process], "ras", port))[0]:
                return report
        return None

    async def blame_hosts(self, *, failed: bool) -> None:
        """Raises `SetUpError` if the launch, which has ended, failed for what its hosts lack."""
        if problems := self._problems or self._missing_libraries():
            raise SetUpError(describe_problems(problems), self._log)
        did_not_start = (failed and not self._all_called_in) or self.ranks_are_absent
        if did_not_start and (cause := await self._find_cause()):
            raise SetUpError(cause, self._log)

    @property
    def first_failure(self) -> int | None:
        return next(filter(None, self._statuses.values()), None)

    @property
    def _all_called_in(self) -> bool:
        return len(self.hellos) >= self._reach.placement.processes

    async def _find_cause(self) -> str | None:
        """Returns the fault of the set-up that kept the launch from starting, if there is one."""
        launcher, hosts = self._reach.launcher, [host for host, _ in self._reach.placement.hosts]
        if (refusal := launcher.read_refusal(self._log)) and refusal.is_final:
            return await self._explain(refusal)
        replies = await ask_hosts(launcher, self._silent_part(), loader_words(self._command))
        # What all hosts have in common is the launcher and its arguments.
        if hosts[1:] and replies.silent.keys() == {*hosts}:
            why = replies.silent[hosts[0]]
            return f"{launcher.name} starts nothing on any of {first_few(hosts)}: {why}"
        # A scheduler may also be too busy for the question, which the launch's log would not say.
        if (said := replies.silent.get(ANY_HOST)) and said in " ".join(self._log_head().split()):
            return f"{launcher.name} starts nothing: {said}"
        return describe_problems(replies.problems(launcher)) or None

    async def _explain(self, refusal: Refusal) -> str:
        """A scheduler refuses all hosts for the sake of one, and does not say which."""
        launcher, placement = self._reach.launcher, self._reach.placement
        if refusal.busy or not placement.hosts[1:]:
            return refusal.reason
        alone = (await ask_hosts(launcher, placement)).problems(launcher)
        cause = refusal.reason.rpartition(": ")[2]
        refused = {host: problem for host, problem in alone.items() if cause in problem}
        is_of_some = 0 < len(refused) < len(placement.hosts)
        return describe_problems(refused) if is_of_some else refusal.reason

    def _silent_part(self) -> Placement:
        """Returns the hosts from which no courier has called in, or else all."""
        placement, heard = self._reach.placement, {hello.node for hello in self.hellos.values()}
        hosts = tuple(share for share in placement.hosts if share[0] not in heard)
        return replace(placement, hosts=hosts or placement.hosts)

    async def _watch_start(self) -> None:
        """Hydra says that it cannot start a process, but then waits for the others for ever."""
        launcher, header = self._reach.launcher, self._log.stat().st_size
        while launcher.queues or self._log.stat().st_size == header:
            await asyncio.sleep(_PATIENCE_SECONDS)
        loader = loader_words(self._command)
        if found := (
            await ask_hosts(launcher, self._silent_part(), loader, only_certain=True)
        ).lacks:
            self._problems |= found
            self._stop()

    def _with_couriers(self) -> Command:
        argv, at, env = self._command.argv, self._command.program_at, self._hub.env
        options = self._reach.launcher.courier_options(env.keys() - self._command.env.keys())
        courier = (sys.executable, "-E", "-S", "-B", str(COURIER))
        return replace(
            self._command,
            argv=(argv[0], *options, *argv[1:at], *courier, *argv[at:]),
            env={**self._command.env, **env},
        )

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Future[None]:
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: task.cancelled() or not task.exception() or self._stop())
        self._tasks.append(task)
        return task

    async def _pump(self) -> None:
        while True:
            process, line = await self._hub.receive()
            if line is None:
                self._present.discard(process)
                for number in [n for n, (asked, _) in self._questions.items() if asked == process]:
                    self._questions.pop(number)[1].set_result("")
            elif process not in self.hellos:
                self._greet(process, msgspec.json.decode(line, type=Hello))
            else:
                self._take(process, line)

    def _greet(self, process: int, hello: Hello) -> None:
        self.hellos[process] = hello
        self._present.add(process)
        if self._all_called_in:
            self._start_watch.cancel()
        withheld = device_choices(os.environ) if hello.hostname == socket.gethostname() else {}
        self._send(
            process,
            cwd=str((self._command.cwd or Path()).absolute()),
            needs=list(dict.fromkeys(map(str, self._reach.needs))),
            defaults=withheld,
            marker=str(self._marker),
            carried=list(map(str, self._parcels.roots)),
        )

    def _take(self, process: int, line: bytes) -> None:
        news = msgspec.json.decode(line, type=_News)
        if news.has_started or news.problem:
            self._undecided.discard(process)
            if not self._undecided:
                self._all_decided.set()
        if news.piece:
            self._pieces += 1
            self._parcels.store(process, news.piece)
        elif news.wants_files:
            self._with_copies.add(process)
            self._hub.send(process, self._files_for_all)
            if own := self._parcels.for_one(process):
                self._send(process, entries=own)
            self._send(process, entries=[])
        elif news.problem:
            self._problems[self.hellos[process].node] = news.problem
            self._spawn(self._give_up())
        elif news.status is not None:
            self._statuses[process] = news.status
            self._spawn(self._dismiss(process, has_failed=news.status != 0))
        elif news.question in self._questions:
            self._questions.pop(news.question)[1].set_result(news.answer)

    @cached_property
    def _files_for_all(self) -> bytes:
        return json.dumps({"entries": self._parcels.for_all() or [{"path": "/"}]}).encode()

    async def _give_up(self) -> None:
        with suppress(asyncio.TimeoutError):
            await within(self._all_decided.wait(), _OTHERS_SECONDS)
        if not self._problems:
            await asyncio.sleep(_SETTLE_SECONDS)
        self._stop()

    async def _dismiss(self, process: int, *, has_failed: bool) -> None:
        if has_failed:  # the launcher is about to kill the others
            self._last_fetch = self._last_fetch or self._spawn(self.fetch_files())
            await asyncio.wait([self._last_fetch])
            self.has_lost_one.set()
            if self._missing_libraries():
                self._spawn(self._give_up())
        self._send(process, leave=True)

    def _ask(self, process: int, *examine: object) -> asyncio.Future[str]:
        """Without something to examine, the answer follows the files that have changed."""
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._questions[number] = process, answer
        self._send(process, question=number, examine=list(map(str, examine)))
        return answer

    async def _call_roll(self, processes: Iterable[int]) -> set[int]:
        """Returns those that answer. It waits for as long as their files keep coming."""
        answers = {process: self._ask(process) for process in self._present & {*processes}}
        seen = None
        while not all(answer.done() for answer in answers.values()) and seen != self._pieces:
            seen = self._pieces
            await asyncio.wait(answers.values(), timeout=_FILES_SECONDS)
        return {process for process, answer in answers.items() if answer.done()} & self._present

    async def _examine(self, processes: Iterable[int], *question: object) -> Sequence[str]:
        processes = [*processes]
        # A host that has died, or is cut off, must not cost the long wait for a debugger.
        alive = await self._call_roll(processes)
        if answers := {process: self._ask(process, *question) for process in alive}:
            await asyncio.wait(answers.values(), timeout=_EXAMINE_SECONDS)
        done = {process: answer.result() for process, answer in answers.items() if answer.done()}
        return [done.get(process, "") for process in processes]

    def _send(self, process: int, **message: object) -> None:
        self._hub.send(process, json.dumps(message).encode())  # which takes any file's name

    def _missing_libraries(self) -> dict[str, str]:
        hosts = [self.hellos[p].node for p, x in self._statuses.items() if x == _NOT_LOADED]
        said = _MISSING_LIBRARY.search(self._log_head()) if hosts else None
        return dict.fromkeys(hosts, f"lacks {said[1]}") if said else {}

    def _log_head(self) -> str:
        with suppress(OSError), self._log.open(errors="replace") as file:
            return file.read(_LOG_HEAD_BYTES)
        return ""
