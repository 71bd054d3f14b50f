"""One launch of the built-in engine: starts and connects its ranks, then asks them all at once."""

import asyncio
import sys
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ringcheck.analysis.own_hangs import hang_of_positions
from ringcheck.bench import evidence
from ringcheck.bench.builtin.suspects import find_suspects
from ringcheck.bench.launching import make_job, read_logs
from ringcheck.bench.recorder import SUITE
from ringcheck.bench.setup import EngineSetup
from ringcheck.explain.findings import merge_findings
from ringcheck.library.prove.kernels import check_engine_kernels
from ringcheck.library.prove.loaded import check_libraries
from ringcheck.model.bench import engine as messages
from ringcheck.model.errors import SetUpError
from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.model.launch.environment import EnvChanges, changed_env
from ringcheck.model.launch.hello import Hello
from ringcheck.model.launch.machine import Rank
from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.process.clock import awake_time
from ringcheck.runner.host_faults import describe_problems
from ringcheck.runner.job import Job
from ringcheck.runner.rank_group import SETTLE_SECONDS, START_UP, RankError, RankGroup
from ringcheck.runner.runner import Runner
from ringcheck.runner.world import check_hosts

_Reply = TypeVar("_Reply", bound=msgspec.Struct)

_UNASKED = messages.Failure | messages.Position | messages.Working
_MIN_START_SECONDS = 60  # Python and the library may come from a slow network file system
_POSITION_SECONDS = 3
_REMEMBERED = 3  # pieces of work, which the picture of a hang shows


def engine_command(env: EnvChanges) -> Command:
    """Returns the command of one process of the engine."""
    # By path, since `-m` would let files in the working directory shadow modules.
    argv = (sys.executable, str(files("ringcheck") / "ranks" / "engine"))
    # NumPy's BLAS would start a thread for each core, in each rank.
    return Command(argv, {"OPENBLAS_NUM_THREADS": "1", **env})


class ReportedError(RankError):
    """A rank that is alive has said what went wrong."""

    def __init__(self, finding: Finding, report: messages.Failure) -> None:
        super().__init__("error", finding)
        self.report = report


class Engine:
    """Records its job and its ranks, but no finding: failures are raised as `RankError`."""

    def __init__(
        self, runner: Runner, setup: EngineSetup, timeout: float, *, examine_hangs: bool = True
    ) -> None:
        """`examine_hangs` saves native stacks and the RAS report, which can take many seconds."""
        self.group = RankGroup(
            setup.launcher, setup.placement, setup.ranks, setup.remote, setup.env
        )
        # What start-up has shown so far.
        self.hellos: list[Hello] = []
        self.ranks: tuple[Rank, ...] = ()
        self.unsupported: dict[str, str] = {}  # the reason, by operation id
        self.functions: frozenset[str] = frozenset()  # of those asked for, what all ranks have
        self.connected: list[messages.Connected] = []
        self.warnings: list[Finding] = []
        self._runner, self._setup = runner, setup
        self._timeout, self._examine_hangs = timeout, examine_hangs
        self._work: deque[str] = deque(maxlen=_REMEMBERED)

    @asynccontextmanager
    async def start(
        self,
        operations: Sequence[messages.Operation],
        cases: tuple[str, ...] = (),
        functions: tuple[str, ...] = (),
        suite: str = SUITE,
    ) -> AsyncIterator["Engine"]:
        """Yields once all ranks have loaded the right library and connected.

        `functions` will be called beside those of the operations, and are part of the proof.
        Leaving the block ends the ranks. A `RankError` that leaves it gains what the logs say.
        """
        setup = self._setup

        def job(env: EnvChanges, folder: Path) -> Job:
            name = f"{setup.engine} on {counted(setup.ranks, 'rank')}"
            command = engine_command({**setup.env, **env})
            made = make_job(setup, command, folder, name, cases, self._runner.info.command_line)
            return replace(made, suite=suite)

        async with self.group.start(self._runner, job):
            try:
                await self._connect(tuple(operations), functions)
                yield self
            except RankError as error:
                await self.group.launch.fetch_files()
                error.findings = self._diagnose(error.findings)
                raise

    async def ask(
        self,
        request: msgspec.Struct | Callable[[int], msgspec.Struct],
        kind: type[_Reply],
        doing: str,
        timeout: float | None = None,
    ) -> list[_Reply]:
        """Sends a request, or one made for each process, and returns the replies in order."""
        group, limit = self.group, timeout or self._timeout
        if not self._work or self._work[-1] != doing:
            self._work.append(doing)
        for process in group.processes:
            message = request(process) if callable(request) else request
            group.send(process, msgspec.json.encode(message))
        self._decoder = msgspec.json.Decoder(kind | _UNASKED)
        replies: dict[int, _Reply] = {}
        deadline = awake_time() + limit
        while len(replies) < len(group.processes):
            if (news := await self._receive(deadline)) is None:
                raise await self._explain_hang(set(group.processes) - replies.keys(), doing, limit)
            process, reply = news
            if isinstance(reply, kind):
                replies[process] = reply
            elif isinstance(reply, messages.Working):
                deadline = awake_time() + limit
            elif not (isinstance(request, messages.Finish) and process in replies):
                raise await self._explain_failure(process, reply, doing)
        return [replies[process] for process in group.processes]

    async def finish(self, timeout: float | None = None) -> list[Finding]:
        """Has the library shut down, which can fail too, and returns what the logs say."""
        await self.ask(messages.Finish(), messages.Done, "shutdown", timeout)
        launch, blame = self.group.launch, self.group.blame
        if not await launch.wait(self._timeout):
            message = f"the ranks had not exited {self._timeout:g} s after shutdown"
            raise RankError("hung", blame("hang", message))
        if launch.status != 0:
            message = f"the launch {describe_exit(launch.status or -9)} after shutdown"
            raise RankError("died", blame("rank_died", message), launch.status)
        return self._diagnose([])

    async def _connect(
        self, operations: tuple[messages.Operation, ...], functions: tuple[str, ...]
    ) -> None:
        setup, limit = self._setup, max(self._timeout, _MIN_START_SECONDS)
        self.hellos = await self.group.call_in(limit)
        evidence.refuse_idle_gpus(setup, self.hellos)
        for finding in setup.gpu_findings:
            self._require(finding)
        loads = _load_requests(setup, self.hellos, operations, functions)
        loaded = await self.ask(loads.__getitem__, messages.Loaded, START_UP, limit)
        self.ranks = tuple(rank for reply in loaded for rank in reply.ranks)
        self.unsupported = {id: why for reply in loaded for id, why in reply.unsupported.items()}
        self.functions = frozenset.intersection(*(reply.functions for reply in loaded))
        self._runner.emit(events.RanksStarted(job=self.group.launch.id, ranks=self.ranks))
        required = setup.library if setup.library_is_required else None
        self._require(await asyncio.to_thread(check_libraries, self.ranks, required))
        if required:
            env = changed_env(setup.env)
            for finding in await asyncio.to_thread(check_engine_kernels, required, env, self.ranks):
                self._require(finding)
        hosts = (hello.node for hello in self.hellos)
        self._require(check_hosts(setup.launcher, setup.placement, hosts, setup.remote))
        uuids = [uuid for reply in loaded for uuid in reply.uuids]
        self._require(evidence.check_devices(setup, self.ranks, uuids))
        connect = messages.Connect(loaded[0].unique_id)
        connected = await self.ask(connect, messages.Connected, START_UP)
        self._require(evidence.check_world(setup, [reply.ranks for reply in connected]))
        self.connected = connected

    def _require(self, finding: Finding | None) -> None:
        if finding and finding.severity == "error":
            raise RankError("invalid", finding)
        if finding:
            self.warnings.append(finding)

    def _diagnose(self, known: Sequence[Finding]) -> list[Finding]:
        """Adds what the logs say, less what only repeats that something failed."""
        launch = self.group.launch
        found = [*known, *read_logs(launch, passed=not known)]
        return list(merge_findings(str(launch.log_path), found=found))

    async def _receive(self, deadline: float) -> tuple[int, Any] | None:
        news = await self.group.receive(deadline)
        return news and (news[0], news[1] and self._decoder.decode(news[1]))

    async def _explain_failure(self, process: int, reply: object, doing: str) -> RankError:
        """Waits a moment for a death, which would explain the errors of the others."""
        errors: dict[int, messages.Failure] = {}
        deadline = awake_time() + SETTLE_SECONDS
        while reply is not None:
            if isinstance(reply, messages.Failure):
                errors[process] = reply
            if (news := await self._receive(deadline)) is None:
                self._blame_hosts(errors)
                first = next(iter(errors.values()))
                alike = [
                    process for process, error in errors.items() if error.message == first.message
                ]
                message = f"{self.group.name(alike)} in {doing}: {first.message}"
                # For the diagnosis: the library's own warning may still be in the rank's buffer.
                self.group.launch.add_output(f"\n{message}\n".encode())
                return ReportedError(self.group.blame("rank_error", message, alike), first)
            process, reply = news
        return await self.group.death_of(process, doing)

    def _blame_hosts(self, errors: Mapping[int, messages.Failure]) -> None:
        lacks = {
            self.hellos[process].node: f"cannot take part: {error.message}"
            for process, error in errors.items()
            if error.of_host and self._setup.remote
        }
        if lacks:
            raise SetUpError(describe_problems(lacks), self.group.launch.log_path)

    async def _explain_hang(self, waiting: set[int], doing: str, limit: float) -> RankError:
        group, positions = self.group, await self._positions(waiting)
        suspects, why = find_suspects(waiting, positions, len(group.processes))
        advice, ras_findings = "raise --timeout if the step is merely slow", []
        if self._examine_hangs:
            seen = await group.probe.examine(
                group.folder,
                {process: position.python_stack for process, position in positions.items()},
                {process: f"{doing}, {position.doing}" for process, position in positions.items()},
                group.ranks_of,
                couriers=group.launch.couriers,
            )
            if len(suspects) == len(group.processes) and seen.grounds:
                suspects, why = seen.suspects, seen.grounds
            seen.save_stacks(suspects)
            advice, ras_findings = f"read {seen.stacks_path}; {advice}", seen.ras_findings
        message = f"{group.name(suspects)} hung in {doing}: {why}; no progress for {limit:g} s"
        answered, work = set(group.processes) - waiting, list(self._work)
        hang = hang_of_positions(positions, answered, group.processes, work, group.ranks_of)
        error = RankError("hung", group.blame("hang", message, suspects, advice=advice, hang=hang))
        error.findings += ras_findings
        return error

    async def _positions(self, processes: set[int]) -> dict[int, messages.Position]:
        for process in processes:
            self.group.send(process, msgspec.json.encode(messages.Where()))
        positions: dict[int, messages.Position] = {}
        deadline = awake_time() + _POSITION_SECONDS
        while len(positions) < len(processes) and (news := await self._receive(deadline)):
            if isinstance(news[1], messages.Position):
                positions[news[0]] = news[1]
        return positions


def _load_requests(
    setup: EngineSetup,
    hellos: Sequence[Hello],
    operations: tuple[messages.Operation, ...],
    functions: tuple[str, ...],
) -> list[messages.Load]:
    """Returns what each process is to load. The processes of a host take its GPUs in turn."""
    one_host = len({hello.hostname for hello in hellos}) == 1
    devices_taken: Counter[str] = Counter()
    loads = []
    for process, hello in enumerate(hellos):
        load = messages.Load(
            engine=setup.engine,
            library=str(setup.library) if setup.library else None,
            node=hello.node,
            ranks=setup.ranks,
            own_ranks=setup.ranks_of(process),
            first_device=devices_taken[hello.hostname],
            share_gpu=setup.share_gpu,
            one_host=one_host,
            operations=operations,
            functions=functions,
        )
        loads.append(load)
        devices_taken[hello.hostname] += setup.ranks_per_process
    return loads
