"""Keeps the ranks of a batch in the same test, and decides when their launch must end."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from ringcheck.model.run.cases import FAILING
from ringcheck.model.units import name_ranks
from ringcheck.process.clock import awake_time
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Follower, Framework
from ringcheck.suites.multirank.escorts import Escorts
from ringcheck.suites.multirank.merge import leave_ranks_in_step, merge
from ringcheck.suites.suite import Outcome
from ringcheck.suites.wrapper import own_status


@dataclass
class _Rank:
    number: int
    watch: Watch
    follower: Follower
    ended: bool = False
    lost: bool = False  # together with its escort, as when the launcher ends the job
    has_waited: bool = False


class Lockstep:
    """Each rank has a `Watch` of its own. That of the batch gets what they add up to."""

    def __init__(self, escorts: Escorts, framework: Framework, batch: Watch) -> None:
        self.faults: list[str] = []  # that no test can be charged with
        self.overdue: list[int] = []  # the ranks that overran a limit
        self._escorts, self._framework, self._batch = escorts, framework, batch
        self._grace, self._results = escorts.team.grace, batch.results
        self._ranks, tests = [], self._results.tests.values()
        for number in escorts.ranks:
            watch = Watch(framework.suite, tests, partial(self._take_outcome, number))
            self._ranks.append(
                _Rank(number, watch, framework.follow(watch, escorts.folder(number)))
            )
        self._outcomes: dict[str, dict[int, Outcome]] = {}  # by test and rank, as they arrive
        self._open: dict[str, None] = {}  # tests that have ended on some ranks only
        self._places: dict[str, int] = {}  # in the order of running, which a report lacks
        self._trouble_since: float | None = None
        self._some_are_silent = False
        self._silent_deaths: dict[int, int | None] = {}  # their statuses, by rank
        self._out_of_step = False

    def take_output(self, rank: int, chunk: bytes, *, held: bool) -> None:
        watch = self._ranks[rank].watch
        world = watch.sync.world
        self._ranks[rank].follower.feed(chunk)
        watch.sync.held |= held
        if watch.sync.world is not world:
            self._escorts.check_world(rank, watch.sync.world)

    def take_end(self, rank: int, status: int | None) -> None:
        ended = self._ranks[rank]
        ended.ended, watch = True, ended.watch
        if watch.stopped:
            return
        status = own_status(status, self._framework.suite.wrapper)
        ended.lost = status is None
        ended.follower.close(status)
        others_report = any(other.watch.clock.first_start for other in self._ranks)
        if others_report and not (ended.lost or watch.clock.first_start or watch.results.outcomes):
            self._some_are_silent, self._silent_deaths[rank] = True, status
        elif not ended.lost:
            self._close(ended, status)

    def advance(self) -> float | None:
        now = awake_time()
        self._settle_open_tests()
        alive = [rank for rank in self._ranks if not rank.ended]
        if self._out_of_step or not alive:
            return None
        if self._is_in_trouble():
            self._trouble_since = self._trouble_since or now
            deadline = self._trouble_since + self._grace
            if self._silent_deaths:  # the test in which the others get stuck is the best clue
                self._release(alive, now)
            return deadline if now < deadline else None
        self._trouble_since = None
        next_release = self._release(alive, now)
        laggards = self._laggards(alive)
        if now < (deadline := max(rank.watch.clock.deadline for rank in laggards)):
            return min(deadline, next_release)
        self.overdue = [rank.number for rank in laggards]
        return None

    def freeze(self) -> None:
        """Stops following, since what the ranks do from now on is not the tests' doing."""
        for rank in self._ranks:
            rank.watch.stopped = True

    def pythons(self) -> dict[int, int]:
        pids = {rank.number: rank.watch.sync.world.pid for rank in self._ranks if not rank.ended}
        return {number: pid for number, pid in pids.items() if pid}

    def doing(self) -> dict[int, str]:
        return {r.number: r.watch.running or "between tests" for r in self._ranks if not r.ended}

    def finishers(self) -> list[int]:
        """Returns the ranks that are past the point where the overdue ones are."""
        return [rank.number for rank in self._reporting_ranks() if rank.number not in self.overdue]

    def conclude(self, suspects: Collection[int], grounds: str | None) -> None:
        """Settles at least one test after the launch, so that running the rest makes progress."""
        if self.overdue:
            self._charge_hang(suspects or self.overdue, grounds)
        elif not self._out_of_step:
            self._charge_deaths()
        # Once the ranks are out of step, only what did not come of running a test still counts.
        found = [d for d in self._deviations() if not (self._out_of_step and d[2].began)]
        for rank, id, outcome in found:
            self._outcomes.setdefault(id, {}).setdefault(rank, outcome)
        for id in {id: None for _, id, _ in found}:
            self._settle(id)
        if not self._results.outcomes:
            reason = self.faults.pop(0) if self.faults else self._describe_disorder()
            output = self._ranks[0].watch.output.text()
            self._results.settle_all(self._results.tests, "failed", reason, output)
        self._batch.finished = all(rank.watch.finished for rank in self._ranks)

    def _take_outcome(self, rank: int, id: str, outcome: Outcome) -> None:
        self._outcomes.setdefault(id, {})[rank] = outcome
        self._places.setdefault(id, len(self._places))
        self._open[id] = None

    def _close(self, rank: _Rank, status: int | None) -> None:
        if fault := rank.watch.close(status, self._framework.exits_with):
            self.faults.append(f"rank {rank.number}: {fault}")

    def _current_test(self) -> str | None:
        running = (rank.watch.running for rank in self._ranks)
        return next(filter(None, (*self._open, *running)), None)

    def _reporting_ranks(self) -> list[_Rank]:
        """Returns the ranks that report as they go. Many gtest programs print on rank 0 only."""
        heard = [r for r in self._ranks if r.watch.clock.first_start or not self._some_are_silent]
        return heard or self._ranks

    def _settle_open_tests(self) -> None:
        reporting = self._reporting_ranks()
        for id in sorted(self._open, key=self._places.__getitem__):
            outcomes = self._outcomes[id]
            if self._out_of_step or any(rank.number not in outcomes for rank in reporting):
                continue
            del self._open[id]
            failed = any(outcome.status in FAILING for outcome in outcomes.values())
            complete = len(outcomes) == len(self._ranks)
            if complete or failed:
                self._settle(id)
            self._out_of_step = not leave_ranks_in_step(outcomes) or (failed and not complete)
        running = next(filter(None, (rank.watch.running for rank in reporting)), None)
        if running and running != self._batch.running:
            self._batch.start(running)

    def _settle(self, id: str) -> None:
        outcomes = self._outcomes[id]
        stopped = {
            rank.number: rank.watch.output.text()
            for rank in self._ranks
            if rank.number not in outcomes and rank.watch.running == id
        }
        self._results.settle(id, merge(outcomes, stopped, len(self._ranks)))

    def _awaiting(self, rank: _Rank) -> list[str]:
        """Returns the tests that have ended on this rank, but not on all."""
        return [id for id in self._open if rank.number in self._outcomes[id]]

    def _deviations(self) -> Iterator[tuple[int, str, Outcome]]:
        """Yields where a rank has left the path on which others may wait for it."""
        for rank in self._ranks:
            watch, ids = rank.watch, self._awaiting(rank)
            if not ids and (end := watch.sync.foreseen) and watch.running in watch.results.tests:
                yield rank.number, watch.running, replace(end, output=watch.output.text())
            for place, id in enumerate(ids):
                outcome = self._outcomes[id][rank.number]
                if place and outcome.began:  # it ran ahead of the others, which proves nothing
                    break
                if outcome.status not in ("passed", "unexpected_pass"):
                    yield rank.number, id, outcome

    def _is_in_trouble(self) -> bool:
        if self.faults or self._silent_deaths or any(rank.lost for rank in self._ranks):
            return True
        deviations = list(self._deviations())
        reporting = self._reporting_ranks()
        if not deviations:
            tests = {next(iter(self._awaiting(r)), r.watch.running) for r in reporting}
            return len(tests - {None}) > 1
        ends = {(id, outcome.status) for _, id, outcome in deviations}
        all_alike = len(ends) * len(reporting) == len(deviations)
        return not all_alike or any(status in FAILING for _, status in ends)

    def _describe_disorder(self) -> str:
        places: dict[str, list[int]] = {}
        for rank in self._ranks:
            test = next(iter(self._awaiting(rank)), rank.watch.running)
            places.setdefault(test or "no test", []).append(rank.number)
        where = (f"{name_ranks(ranks)} ran {test}" for test, ranks in places.items())
        return f"the ranks are out of step: {', '.join(where)}"

    def _release(self, alive: list[_Rank], now: float) -> float:
        """Lets ranks go on that wait for nobody. Returns when the next one's patience ends.

        A rank that is held without a plugin cannot drive its library, which the others may need
        to finish. So one that has passed goes on after the grace period.
        """
        patient = self._framework.hold_after is None
        for rank in alive:
            rank.has_waited |= rank.watch.sync.held
        all_here = not patient or all(rank.has_waited for rank in alive)
        next_release = float("inf")
        for rank in (rank for rank in alive if rank.watch.sync.held):
            if all_here and (rank.watch.running or not self._awaiting(rank)):
                rank.watch.clock.since = rank.watch.clock.since if rank.watch.running else now
            elif patient:
                continue
            elif now < (limit := rank.watch.clock.since + self._grace):
                next_release = min(next_release, limit)
                continue
            else:
                self._some_are_silent, next_release = True, now
            rank.watch.sync.held = False
            self._escorts.release(rank.number)
        return next_release

    def _laggards(self, alive: list[_Rank]) -> list[_Rank]:
        def progress(rank: _Rank) -> tuple[int, bool, bool]:
            watch = rank.watch
            return len(watch.results.outcomes), watch.sync.held, watch.running is not None

        reporting = self._reporting_ranks()
        candidates = [rank for rank in alive if rank in reporting] or alive
        least = min(map(progress, candidates))
        return [rank for rank in candidates if progress(rank) == least]

    def _charge_hang(self, suspects: Collection[int], grounds: str | None) -> None:
        first = self._ranks[self.overdue[0]]
        if (id := first.watch.running) is None or id not in self._results.tests:
            for rank in (self._ranks[number] for number in self.overdue):
                rank.watch.clock.timed_out = True
                self._close(rank, None)
            return
        limit = self._results.tests[id].timeout or self._framework.suite.timeout
        reason = f"did not finish in {limit:g} s" + (f": {grounds}" if grounds else "")
        for number in suspects:
            outcome = Outcome("timed_out", reason, limit, self._ranks[number].watch.output.text())
            self._take_outcome(number, id, outcome)

    def _charge_deaths(self) -> None:
        """Charges the deaths that could not be charged when they happened."""
        id, aborter = self._current_test(), self._escorts.aborter
        for number, status in self._silent_deaths.items():
            self._ranks[number].watch.running = id
            self._close(self._ranks[number], status)
        if not (lost := [rank for rank in self._ranks if rank.lost]):
            return
        if id and aborter is not None and aborter < len(self._ranks):
            output = self._ranks[aborter].watch.output.text()
            self._outcomes.get(id, {}).clear()
            self._take_outcome(aborter, id, Outcome("crashed", "it called MPI_Abort", None, output))
        elif not (self.faults or any(self._deviations())):
            for rank in lost:
                if id and not rank.watch.running and rank.number not in self._outcomes.get(id, {}):
                    # Its last words died with its escort. It is as much a suspect as the others.
                    rank.watch.running = id
                self._close(rank, None)
