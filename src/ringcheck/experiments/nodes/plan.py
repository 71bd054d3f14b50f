"""The rounds of `ringcheck nodes`, each with its launches side by side."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from msgspec.structs import asdict

from ringcheck.analysis.fleet_evidence import FleetEvidence
from ringcheck.analysis.fleet_rounds import Round, all_pairs, max_rounds, next_round
from ringcheck.experiments.nodes.benches import HostBenches
from ringcheck.experiments.nodes.record import plan_hosts, record_fleet
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.fleet import FleetLaunch, HostVerdict, Standards
from ringcheck.model.units import first_few
from ringcheck.runner.hub import raise_open_files_limit
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Needs, Slots

_STRAGGLER_FACTOR = 3  # times what a launch usually takes
_POLL_SECONDS = 0.2
_FILES_PER_LAUNCH, _FILES_OTHERWISE = 8, 64  # beside a socket for each process


@dataclass(frozen=True)
class NodesPlan:
    benches: HostBenches
    standards: Standards
    all_pairs: bool
    parallel: int

    async def preview(self, runner: Runner) -> Preview:
        hosts, setup = self.benches.hosts, self.benches.pair.setup
        matrix = len(hosts) - 1 + len(hosts) % 2 if self.all_pairs else 0
        lines = [
            f"hosts    {len(hosts):,}, with {setup.engine}",
            f"launch   {self.benches.measured}",
            f"rounds   at most {max_rounds(len(hosts)) + matrix:,}",
        ]
        for bench in map(self.benches.bench_on, dict.fromkeys((hosts[:1], hosts[:2]))):
            for _, command in bench.commands():
                lines += bench.command_lines(command)
        return Preview(lines)

    def describe(self) -> Description:
        pair = self.benches.pair
        settings = {
            **asdict(self.standards),
            "all_pairs": self.all_pairs,
            "engine": pair.setup.engine,
            "launcher": pair.setup.launcher.name,
        }
        return Description("nodes", settings, pair.gpus, pair.options.env)

    async def run(self, runner: Runner) -> None:
        hosts = self.benches.hosts
        plan_hosts(runner, hosts)
        rounds = _Rounds(runner, self.benches, Slots(self._workers()))
        try:
            if self.all_pairs:
                await self._try_all_pairs(rounds)
            last = rounds.played + max_rounds(len(hosts))
            while rounds.played < last:
                if planned := next_round(hosts, rounds.done, self.standards, rounds.away):
                    await rounds.play(planned)
                elif rounds.away:
                    await rounds.finish()
                else:
                    break
            await rounds.finish()
            if self.all_pairs and (untried := _busy_pairs(rounds.done)):
                message = f"--all-pairs: another job held the hosts of {first_few(untried)}"
                runner.report(Finding.of(NOTHING_TESTED, message))
        finally:  # an interrupted run still says what it has seen
            await rounds.stop()
            fleet = record_fleet(runner, hosts, rounds.done, self.standards, self.benches.measured)
        suspects = [each.host for each in fleet.hosts if _is_worth_a_look(each)]
        good = [each.host for each in fleet.hosts if each.status == "good"]
        runner.report(*await self.benches.examine(suspects, good))

    async def _try_all_pairs(self, rounds: "_Rounds") -> None:
        hosts = self.benches.hosts
        await rounds.play([(host,) for host in hosts])
        await rounds.finish()
        alone = FleetEvidence(rounds.done, self.standards).alone
        working = [h for h in hosts if h in alone and alone[h].fault in (None, "slow")]
        stalling: set[str] = set()  # each of their pairs would cost a whole time limit
        for pairs in all_pairs(working):
            before = len(rounds.done)
            await rounds.play([pair for pair in pairs if stalling.isdisjoint(pair)])
            await rounds.finish()
            failures = (launch for launch in rounds.done[before:] if launch.ending != "ran")
            if failed := {host for launch in failures for host in launch.hosts}:
                stalling |= failed & FleetEvidence(rounds.done, self.standards).blamed

    def _workers(self) -> int:
        """Returns how many launches may run at once, within the limit on open files."""
        each = self.benches.pair.setup.placement.processes + _FILES_PER_LAUNCH
        return max(1, min(self.parallel, (raise_open_files_limit() - _FILES_OTHERWISE) // each))


def _is_worth_a_look(verdict: HostVerdict) -> bool:
    """A host that no job has reached would only keep a survey waiting, and its reason is known."""
    was_reached = verdict.status != "cannot_start" or verdict.job is not None
    return was_reached and verdict.status not in ("good", "untested")


def _busy_pairs(launches: Sequence[FleetLaunch]) -> list[str]:
    """Returns the names of the pairs that the scheduler never granted."""
    tried = {frozenset(each.hosts) for each in launches if each.ending != "busy"}
    untried = (each.hosts for each in launches if frozenset(each.hosts) not in tried)
    return list(dict.fromkeys(" + ".join(hosts) for hosts in untried if len(hosts) == 2))


class _Rounds:
    """Runs rounds without waiting for stragglers, whose hosts join again when they are done."""

    def __init__(self, runner: Runner, benches: HostBenches, slots: Slots) -> None:
        self._runner, self._benches, self._slots = runner, benches, slots
        self.done: list[FleetLaunch] = []
        self.played = 0
        self._tasks: dict[tuple[str, ...], asyncio.Task[None]] = {}
        self._began: dict[tuple[str, ...], float] = {}

    @property
    def away(self) -> set[str]:
        return {host for hosts, task in self._tasks.items() if not task.done() for host in hosts}

    async def play(self, planned: Round) -> None:
        self.played += 1
        seconds: list[float] = []  # of this round's launches that ran to their end
        for hosts in planned:
            self._began.pop(hosts, None)
            self._tasks[hosts] = asyncio.ensure_future(self._try(hosts, self.played, seconds))
        while running := [hosts for hosts in planned if not self._tasks[hosts].done()]:
            if len(seconds) >= len(running):
                overdue = time.monotonic() - _STRAGGLER_FACTOR * median(seconds)
                if all(self._began.get(hosts, overdue) < overdue for hosts in running):
                    break
            await asyncio.wait([self._tasks[hosts] for hosts in running], timeout=_POLL_SECONDS)
        for hosts in [hosts for hosts, task in self._tasks.items() if task.done()]:
            self._tasks.pop(hosts).result()

    async def finish(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values())
        while self._tasks:
            self._tasks.popitem()[1].result()

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _try(self, hosts: tuple[str, ...], round: int, seconds: list[float]) -> None:
        async with self._slots.turn(Needs()) as lease:
            began = self._began[hosts] = time.monotonic()
            launch = await self._benches.run(self._runner, hosts, round, lease.workers[0])
        self.done.append(launch)
        if launch.ending == "ran":
            seconds.append(time.monotonic() - began)
