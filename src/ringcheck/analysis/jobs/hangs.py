"""Compares how far the ranks of a job have come, and says who holds up the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.groups import Progress, library_progress, pytorch_progress, some_ranks
from ringcheck.analysis.jobs.mismatches import mismatches, out_of_step
from ringcheck.analysis.jobs.roster import Roster, world_seats
from ringcheck.analysis.jobs.waits import Wait, absences, deadlock, find_waits, first_waits, held_up
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding

_MIN_WITNESSES = 3  # that make a gap among the ranks telling, where the job's size is unknown
_MAX_LISTED = 4
_COLLECT = (
    "collect the output of every rank, and the flight recorder's dumps: set "
    "TORCH_NCCL_DUMP_ON_TIMEOUT=1 and TORCH_FR_BUFFER_SIZE=2000 (before PyTorch 2.8, "
    "TORCH_NCCL_TRACE_BUFFER_SIZE)"
)
_BELOW_THE_PROGRAM = (
    "suspect the network or a GPU: collect NCCL_DEBUG=INFO and dmesg from every host, run "
    "`ncclras` during the hang, and try the hosts with `ringcheck nodes`"
)
_ITS_OUTPUT = (
    "read that rank's own output, and dmesg on its host; if it is alive, take its stack with "
    "`py-spy dump`"
)


@dataclass(frozen=True)
class Symptoms:
    """What the known messages of a job show."""

    failed: bool
    timed_out: set[int]  # the ranks that say so
    lost_a_peer: set[int]
    evidence: Evidence | None = None  # the first such line


class Account(NamedTuple):
    """Of a hang. Its findings have no `ranks` where the evidence does not decide."""

    findings: list[Finding]  # the first names all who are at fault
    is_proven: bool = False  # by the culprits' own records, and not by their silence
    progress: Progress | None = None  # on which the findings rest

    @property
    def fails(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


def compare_progress(clues: Sequence[Clues], roster: Roster, symptoms: Symptoms) -> Account:
    """Tries the surest kinds of evidence first."""
    pytorch = _Hang(pytorch_progress(clues, roster), clues, roster, symptoms)
    library = _Hang(library_progress(clues, roster), clues, roster, symptoms)

    def proofs() -> Iterator[Account]:
        yield Account(pytorch.proven(), True, pytorch.progress)
        # The watchdog still shows the call of a rank that has left no dump.
        logged = pytorch_progress(clues, roster, with_dumps=False)
        wrong = mismatches(logged, failed=symptoms.failed)
        yield Account([found for found, _ in wrong if found.ranks], True, logged)
        yield Account(library.proven(), True, library.progress)

    def inferences() -> Iterator[Account]:
        yield Account(pytorch.silent(), progress=pytorch.progress)
        yield Account(pytorch.odd(), progress=pytorch.progress)
        yield Account(library.odd(), progress=library.progress)
        yield Account(pytorch.never_started(), progress=pytorch.progress)
        yield Account(pytorch.undecided(), progress=pytorch.progress)

    return _best(proofs()) or _best(inferences()) or Account([])


def _best(accounts: Iterable[Account]) -> Account | None:
    """The first account that names somebody, or else the first with a finding."""
    first = None
    for account in accounts:
        if found := account.findings:
            if found[0].ranks:
                return account._replace(findings=[_with_all_ranks(found), *found[1:]])
            first = first or account
    return first


def _with_all_ranks(found: list[Finding]) -> Finding:
    """The first of several faults, naming those at fault for each."""
    first, *others = found
    more = [each for each in others if set(each.ranks) - set(first.ranks)]
    ranks = sorted({rank for each in found for rank in each.ranks})
    if not more:
        return first
    rest = some_ranks(set(ranks) - set(first.ranks))
    return replace(first, message=f"{first.message}; also at fault: {rest}", ranks=tuple(ranks))


class _Hang:
    def __init__(
        self, progress: Progress, clues: Sequence[Clues], roster: Roster, symptoms: Symptoms
    ) -> None:
        self.progress = progress
        self._processes = [each.processes for each in clues]
        self._roster = roster
        self._symptoms = symptoms
        self._waits = find_waits(progress)
        self._waiting = progress.waiting | symptoms.timed_out | symptoms.lost_a_peer

    def proven(self) -> list[Finding]:
        """What the ranks' own records show."""
        wrong = list(mismatches(self.progress, failed=self._symptoms.failed))
        # Where only calls are recorded, ranks that are stuck in a mismatch look idle.
        excused = {rank for finding, _ in wrong for rank in finding.ranks} | {
            rank
            for _, group in wrong
            for rank, own in group.standings.items()
            if not own.shows_waits
        }
        found = [finding for finding, _ in wrong]
        found += absences(self.progress, self._waits, self._waiting | excused)
        if found:
            unseen = self._may_wait_for({rank for finding in found for rank in finding.ranks})
            found += self._silent_among([w for w in self._waits if (w.unknown or set()) - unseen])
        return sorted(found, key=lambda finding: not finding.ranks)

    def _may_wait_for(self, culprits: set[int]) -> set[int]:
        """Without a log, a rank whose dump is missing may be held up by these like the others."""
        if self._symptoms.timed_out or self._symptoms.lost_a_peer:
            return set()
        groups = (group.members or () for group in self.progress.groups if not group.is_world)
        return {rank for members in groups if not culprits.isdisjoint(members) for rank in members}

    def silent(self) -> list[Finding]:
        """The few ranks of which nothing is heard, while all the others wait."""
        if not self._symptoms.failed and not self.progress.recorded:
            return []
        if all(wait.behind for wait in self._waits):  # each ends at a rank that only complains
            return self._silent_without_waits()
        return self._silent_among(self._waits)

    def odd(self) -> list[Finding]:
        circle = deadlock(self.progress, self._waits)
        return [circle] if circle else list(out_of_step(self.progress))

    def never_started(self) -> list[Finding]:
        """All others have begun to set up their communicator, and wait for these ranks."""
        seats = {seat: at for each in self._processes for seat, at in each.seats.items()}
        world = world_seats(list(seats))
        started = {seat.rank for seat in world}
        if not world or any(each.initialised.intersection(world) for each in self._processes):
            return []
        missing = set(range(self._roster.size)) - started
        is_telling = missing <= self._roster.heard or len(started) >= _MIN_WITNESSES
        if not (is_telling and self._are_few(missing)):
            return []
        message = f"{some_ranks(missing)} never began to initialise; the others wait for that"
        return [_absent(message, missing, seats[world[0]])]

    def undecided(self) -> list[Finding]:
        if not self._waits:
            return self._without_dumps()
        waits = sorted(self._waits, key=lambda wait: -len(wait.waiters))
        first = first_waits(waits)
        whole = next((wait for wait in waits if _holds_all_members(wait, first)), None)
        if whole and (self._roster.is_size_stated or self.progress.recorded):
            message = f"all ranks of the group entered {whole}, and it never finished"
            advice, evidence = _BELOW_THE_PROGRAM, whole.evidence
        else:
            places = "; ".join(f"{wait.who_waits()} in {wait}" for wait in waits[:_MAX_LISTED])
            message = f"{places}{'; ...' if waits[_MAX_LISTED:] else ''}; nothing shows for whom"
            advice, evidence = _COLLECT, waits[0].evidence
        # A dump may as well be of a job that was still running.
        code = "collective_timeout" if self._symptoms.failed else NOTHING_TESTED
        return [Finding.of(code, message, advice=advice, evidence=evidence)]

    def _without_dumps(self) -> list[Finding]:
        recorded = self.progress.recorded
        missing = set(range(self._roster.size)) - recorded
        if self._symptoms.failed or not (recorded and missing):
            return []
        message = f"there is no dump of {some_ranks(missing)}"
        return [Finding.of(NOTHING_TESTED, message, advice="collect the dumps of all ranks")]

    def _silent_among(self, waits: list[Wait]) -> list[Finding]:
        quiet = set(range(self._roster.size)) - self._waiting
        # These gave their status after the timeout, so they were alive and in no call.
        idle = quiet.intersection(r for group in self.progress.groups for r in group.standings)
        suspects, ends = idle or quiet, [wait for wait in waits if not wait.behind]
        # Where many are idle that says nothing, and only the known members of a group count.
        are_telling = self._are_few(suspects, alive=bool(idle))
        if not (are_telling or idle or self._symptoms.failed):
            return []  # many dumps are missing, and each of those ranks may wait for another

        def awaited_in(wait: Wait) -> set[int]:
            if wait.unknown is not None:
                return quiet & wait.unknown
            return wait.group.room_for(suspects) if are_telling else quiet & wait.group.in_gaps()

        awaited = {wait: ranks for wait in ends if (ranks := awaited_in(wait))}
        silent = set().union(*awaited.values())
        if not self._are_few(silent, alive=silent <= idle):
            return []
        return [self._silence(silent, list(awaited))]

    def _silence(self, silent: set[int], waits: list[Wait]) -> Finding:
        """Without the members of the groups, any of these waits may be the one for those ranks."""
        first = first_waits(self._waits)
        own = ((w, tuple(rank for rank in w.waiters if first[rank] is w)) for w in waits)
        waits = [wait.of(ranks) for wait, ranks in own if ranks] or waits
        listed = sorted(waits, key=lambda wait: -len(wait.waiters))[:_MAX_LISTED]
        places = "; ".join(f"{wait.who_waits()} in {wait}" for wait in listed)
        rest = held_up(self._waiting.difference(*(wait.waiters for wait in listed)))
        message = f"{self._what_became_of(silent)}, while {places}{rest}"
        return _absent(message, silent, listed[0].evidence)

    def _silent_without_waits(self) -> list[Finding]:
        """From the messages alone, as with Gloo, or where ranks only lose their connections."""
        silent = set(range(self._roster.size)) - self._waiting
        if not self._symptoms.timed_out:
            # Nobody lost a rank that was still there for its launcher to end.
            stopped = self._stopped()
            silent = set() if None in stopped else silent - stopped
        if not self._waiting or not self._are_few(silent):
            return []
        what = "timed out" if self._symptoms.timed_out else "lost a connection"
        message = f"{self._what_became_of(silent)}, while {some_ranks(self._waiting)} {what}"
        return [_absent(message, silent, self._symptoms.evidence)]

    def _stopped(self) -> set[int | None]:
        """The ranks that a launcher ended, and None for those whose rank is unknown."""
        stopped = (who for each in self._processes for who in each.stopped)
        return {self._roster.identify(who).rank for who in stopped}

    def _are_few(self, silent: set[int], *, alive: bool = False) -> bool:
        """If many say nothing, their output is missing, or they were ended before their turn."""
        roster = self._roster
        others = roster.size - len(silent)
        if not silent or not (roster.is_size_stated or others >= _MIN_WITNESSES):
            return False
        if len(silent) <= max(1, roster.size // 4):
            return True
        is_one_host = any(roster.ranks_on(host) == silent for host in roster.hosts)
        return (alive or is_one_host) and len(silent) <= others

    def _what_became_of(self, silent: set[int]) -> str:
        stopped = self._stopped()
        if self._symptoms.lost_a_peer and None not in stopped and stopped.isdisjoint(silent):
            return f"{some_ranks(silent)} left the job without a word"
        return f"{some_ranks(silent)} never reported being in a call"


def _holds_all_members(wait: Wait, first: dict[int, Wait]) -> bool:
    members = wait.group.members if wait.number is not None else None
    return bool(members) and all(first.get(rank) is wait for rank in members or ())


def _absent(message: str, ranks: set[int], evidence: Evidence | None) -> Finding:
    return Finding.of(
        "rank_absent", message, advice=_ITS_OUTPUT, ranks=sorted(ranks), evidence=evidence
    )
