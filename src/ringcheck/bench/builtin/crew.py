"""The processes of one engine launch: asks them all, and names the one that fails to answer."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from ringcheck.bench.builtin.suspects import find_suspects, silent_hosts
from ringcheck.bench.setup import EngineSetup
from ringcheck.model.bench import engine
from ringcheck.model.launch.command import describe_exit
from ringcheck.model.run.cases import Status
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted, name_ranks
from ringcheck.process.deadline import within
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.hub import Hub
from ringcheck.runner.job import Launch

_R = TypeVar("_R", bound=engine.Reply)

START_UP = "start-up"

_MIN_START_SECONDS = 60  # Python and the library may come from a slow network file system
_SETTLE_SECONDS = 0.5  # for the cause of a failure to arrive after its symptom
_ANSWER_SECONDS = 3


class CrewError(Exception):
    """The launch cannot go on."""

    def __init__(self, finding: Finding, status: Status = "failed") -> None:
        super().__init__(finding.message)
        self.finding = finding
        self.status = status
        self.corroboration: list[Finding] = []


class Crew:
    def __init__(
        self, hub: Hub, launch: Launch, probe: HangProbe, setup: EngineSetup, timeout: float
    ) -> None:
        self._hub = hub
        self._launch = launch
        self._probe = probe
        self._setup = setup
        self._timeout = timeout
        self._start_seconds = max(timeout, _MIN_START_SECONDS)
        self._processes = range(setup.placement.processes)
        self._decoder: msgspec.json.Decoder[engine.Reply] = msgspec.json.Decoder(engine.Reply)
        self._hosts: dict[int, str] = {}

    async def gather(self) -> list[engine.Hello]:
        """Waits for every process to call in."""
        hellos: dict[int, engine.Hello] = {}
        calling = asyncio.ensure_future(self._take_hellos(hellos))
        exits = [asyncio.ensure_future(child.wait()) for child in self._launch.children]
        try:
            done, _ = await asyncio.wait([calling, *exits], return_when=asyncio.FIRST_COMPLETED)
            if calling in done and calling.result():
                return [hellos[process] for process in self._processes]
        finally:
            for task in (calling, *exits):
                task.cancel()
        absent = self._name(process for process in self._processes if process not in hellos)
        statuses = [child.status for child in self._launch.children if child.status is not None]
        why = f"the launch {describe_exit(statuses[0])}" if statuses else "the time for it ran out"
        message = f"{absent} never started: {why}"
        if silent := silent_hosts(self._setup.placement, self._hosts.values()):
            message += f"; no word from {', '.join(silent)}"
        raise self._fault("launch_failed", message, quote_log=True)

    async def ask(
        self, request: engine.Request | Callable[[int], engine.Request], kind: type[_R], doing: str
    ) -> list[_R]:
        """Sends a request, or one made for each process, and returns the replies in order."""
        for process in self._processes:
            message = request(process) if callable(request) else request
            self._hub.send(process, msgspec.json.encode(message))
        replies: dict[int, _R] = {}
        limit = self._start_seconds if kind is engine.Loaded else self._timeout
        deadline = _in(limit)
        while len(replies) < len(self._processes):
            news = await self._receive(deadline)
            if news is None:
                raise await self._explain_hang(replies.keys(), doing, limit)
            process, reply = news
            if isinstance(reply, kind):
                replies[process] = reply
            elif not (isinstance(request, engine.Finish) and process in replies):
                raise await self._explain_failure(process, reply, doing)
        return [replies[process] for process in self._processes]

    async def dismiss(self) -> None:
        """A library that cannot shut down cleanly has failed too."""
        await self.ask(engine.Finish(), engine.Done, "shutdown")
        if not await self._launch.wait(self._timeout):
            raise self._fault(
                "hang", f"the ranks had not exited {self._timeout:g} s after shutdown"
            )
        if self._launch.status != 0:
            how = describe_exit(self._launch.status or -9)
            raise self._fault("rank_died", f"the launch {how} after shutdown")

    async def _take_hellos(self, hellos: dict[int, engine.Hello]) -> bool:
        deadline = None if self._setup.launcher.queues else _in(self._start_seconds)
        while len(hellos) < len(self._processes):
            news = await self._receive(deadline)
            if news is None:
                return False
            process, hello = news
            if not isinstance(hello, engine.Hello):
                raise await self._explain_failure(process, hello, START_UP)
            if hello.processes != len(self._processes) or process in hellos:
                started = counted(hello.processes, "process", "processes")
                raise self._fault(
                    "missing_ranks",
                    f"the launcher started {started} in a job, not {len(self._processes)}",
                    advice="look for a process count in --launcher-args, and for wrapper scripts",
                )
            if self._setup.launcher.name != "srun":  # only srun sets Slurm's name for each node
                hello = msgspec.structs.replace(hello, node=hello.hostname)
            hellos[process], self._hosts[process] = hello, hello.node
            deadline = deadline or _in(self._start_seconds)
        return True

    async def _receive(self, deadline: float | None) -> tuple[int, engine.Reply | None] | None:
        """A process and its message, which is None if it died. None once the deadline passes."""
        timeout = None if deadline is None else max(deadline - _in(0), 0.001)
        try:
            process, line = await within(self._hub.receive(), timeout)
        except asyncio.TimeoutError:
            return None
        return process, None if line is None else self._decoder.decode(line)

    async def _explain_failure(
        self, process: int, reply: engine.Reply | None, doing: str
    ) -> CrewError:
        """A death explains the errors of the others, so it comes first."""
        errors: dict[int, str] = {}
        deadline = _in(_SETTLE_SECONDS)
        while reply is not None:
            if isinstance(reply, engine.Failure):
                errors[process] = reply.message
            if (news := await self._receive(deadline)) is None:
                first = next(iter(errors.values()))
                alike = [process for process, error in errors.items() if error == first]
                return self._fault("rank_error", f"{self._name(alike)} in {doing}: {first}", alike)
            process, reply = news
        message = f"{self._name([process])} {await self._how_it_died(process)} in {doing}"
        early = doing == START_UP  # then the first words are about the cause
        return self._fault("rank_died", message, [process], status="crashed", quote_log=early)

    async def _how_it_died(self, process: int) -> str:
        """Also lets its last words reach the log."""
        status = None
        if self._setup.launcher.name == "local":  # only then is each process a child of its own
            with suppress(asyncio.TimeoutError):
                status = await within(self._launch.children[process].wait(), _ANSWER_SECONDS)
        else:
            await self._launch.wait(_SETTLE_SECONDS)
        return describe_exit(status) if status else "died"

    async def _explain_hang(self, answered: Iterable[int], doing: str, limit: float) -> CrewError:
        waiting = set(self._processes).difference(answered)
        for process in waiting:
            self._hub.send(process, msgspec.json.encode(engine.Where()))
        positions: dict[int, engine.Position] = {}
        deadline = _in(_ANSWER_SECONDS)
        while len(positions) < len(waiting) and (news := await self._receive(deadline)):
            if isinstance(news[1], engine.Position):
                positions[news[0]] = news[1]
        suspects, why = find_suspects(waiting, positions, len(self._processes))
        assert self._launch.folder is not None
        seen = await self._probe.examine(
            self._launch.folder,
            {process: position.python_stack for process, position in positions.items()},
            {process: f"{doing}, {position.doing}" for process, position in positions.items()},
            self._setup.ranks_of,
        )
        if len(suspects) == len(self._processes) and seen.grounds:
            suspects, why = seen.suspects, seen.grounds
        fault = self._fault(
            "hang",
            f"{self._name(suspects)} hung in {doing}: {why}; no progress for {limit:g} s",
            suspects,
            status="timed_out",
            advice=f"read {seen.stacks_path}; raise --timeout if the step is merely slow",
        )
        fault.corroboration = seen.ras_findings
        return fault

    def _name(self, processes: Iterable[int]) -> str:
        listed = list(processes)
        hosts = {self._hosts.get(process) for process in listed} - {None}
        where = f" on {hosts.pop()}" if self._setup.remote and len(hosts) == 1 else ""
        return name_ranks(self._ranks(listed)) + where

    def _ranks(self, processes: Iterable[int]) -> tuple[int, ...]:
        return tuple(
            rank for process in sorted(processes) for rank in self._setup.ranks_of(process)
        )

    def _fault(
        self,
        code: str,
        message: str,
        processes: Iterable[int] = (),
        *,
        status: Status = "failed",
        advice: str | None = None,
        quote_log: bool = False,
    ) -> CrewError:
        quoted = self._launch.first_lines() if quote_log else None
        evidence = Evidence(str(self._launch.log_path), text=quoted)
        ranks = self._ranks(processes)
        finding = Finding.of(code, message, advice=advice, ranks=ranks, evidence=evidence)
        return CrewError(finding, status)


def _in(seconds: float) -> float:
    return asyncio.get_running_loop().time() + seconds
