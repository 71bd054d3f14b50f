"""Finds the ranks and hosts at fault for a known message, from who printed it and whom it names."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from ringcheck.analysis.diagnosis import Diagnosed
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.roster import Roster
from ringcheck.analysis.rules import Blame, Depth
from ringcheck.analysis.rules.hit import Hit
from ringcheck.model.explain.processes import Who
from ringcheck.model.run.findings import Finding

_MAX_LINES_APART = 4  # of two lines of one message, of which only the first has a prefix


class Attribution:
    """Knows who printed each known line of a job."""

    def __init__(
        self,
        clues: Sequence[Clues],
        messages: Sequence[Diagnosed],
        who_printed: Callable[[str], Who],
    ) -> None:
        lines = [line for message in messages for line in message.lines]
        self.roster = Roster(clues, (hit.peer for _, hit in lines if hit.peer))
        self._clues = {each.path: each for each in clues}
        self._writers: dict[str, Who] = {}
        self._marked = {(path, hit.number): who_printed(hit.line) for path, hit in lines}

    def printer(self, path: str, hit: Hit) -> Who:
        who = self.roster.identify(self._marked[path, hit.number])
        if who.rank is None and who.pid is None and hit.start == 0 and hit.rule.depth > Depth.ROOT:
            above = (self._marked.get((path, hit.number - n)) for n in range(1, _MAX_LINES_APART))
            who = next((each for each in above if each and each.rank is not None), who)
        if path not in self._writers:
            self._writers[path] = self.roster.writer_of(self._clues[path])
        writer = self._writers[path]
        if hit.rule.depth is Depth.ROOT:  # the kernel's, even amid the lines of one rank
            return self.roster.identify(who._replace(host=who.host or writer.host))
        if who == Who(label=who.label) or who.rank == writer.rank or self._is_own(path):
            who = who.filled_from(writer)
        return self.roster.identify(who)

    def witnesses(self, messages: Iterable[Diagnosed], code: str) -> set[int]:
        """The ranks that printed a message with this code."""
        lines = (line for each in messages if each.finding.code == code for line in each.lines)
        return {rank for line in lines if (rank := self.printer(*line).rank) is not None}

    def finding(self, message: Diagnosed) -> Finding:
        """The message's finding, with those at fault."""
        if message.hit.rule.blames is Blame.PEER:
            return blaming(message.finding, self.peers([message]))
        # Ranks that ended in another way than the first one were taken down by its end.
        naming = [
            (path, hit)
            for path, hit in message.lines
            if hit.rule.blames is Blame.NAMED and hit.rule.advice == message.hit.rule.advice
        ]
        named = [who for line in naming for who in self._named(*line)]
        hosts = {who.host for who in named} - {None}
        if message.finding.code == "rank_died" and len(hosts) > 1 and hosts >= self.roster.hosts:
            return blaming(message.finding, ())  # its launcher lists those that it killed too
        if any(who.rank is not None or who.host for who in named):
            return blaming(message.finding, named)
        own = [line for line in message.lines if line[1].rule.blames in (Blame.RANK, Blame.HOST)]
        return blaming(message.finding, self._printers(own)) if own else message.finding

    def peers(self, messages: Iterable[Diagnosed], *, quiet: bool = False) -> list[Who]:
        """The host at the other end of the connections that failed, if there is one.

        With `quiet` it must not complain itself: a host that went away cannot.
        """
        links = {
            (self.printer(path, hit).host, peer)
            for message in messages
            for path, hit in message.lines
            if hit.peer and (peer := self.roster.host_at(hit.peer))
        }
        links = {(near, far) for near, far in links if near != far}
        if not links:
            return []
        common = {far for _, far in links}.intersection(*links)
        silent = {far for _, far in links} - {near for near, _ in links}
        # Two hosts that name each other decide nothing.
        hosts = common if len(common) == 1 and not quiet else silent
        return [Who(host) for host in hosts] if len(hosts) == 1 else []

    def _is_own(self, path: str) -> bool:
        return self._clues[path].processes.writer != Who()

    def _printers(self, lines: list[tuple[str, Hit]]) -> list[Who]:
        """Nobody stands out where all ranks or all hosts print the same."""
        blames = lines[0][1].rule.blames
        printers = [self._with_device(path, hit) for path, hit in lines]
        ranks = {who.rank for who in printers} - {None}
        hosts = {who.host for who in printers} - {None}
        on_all_hosts = len(hosts) > 1 and hosts >= self.roster.hosts
        if on_all_hosts and (not ranks or blames is Blame.HOST):
            return []
        if len(ranks) > 1 and ranks >= self.roster.heard:
            return [Who(host) for host in hosts if blames is Blame.HOST]
        if not ranks and not hosts and (failed := self._only_failed_host()):
            return failed
        if not ranks and blames is Blame.RANK:
            telling = [who for who in printers if not self.roster.holds_all_ranks(who.host)]
            return self._lone_failure(hosts) or telling
        return printers

    def _with_device(self, path: str, hit: Hit) -> Who:
        named = Who(pid=hit.pid, bus=hit.bus, local_rank=hit.local_rank)
        return self.roster.identify(self.printer(path, hit).filled_from(named))

    def _lone_failure(self, hosts: set[str | None]) -> list[Who]:
        """Old versions of PyTorch mark no line, but their launcher tells who failed by itself."""
        found = [each.processes for each in self._clues.values()]
        failed = self._failed_processes()
        is_alone = any(each.stopped or "spawn" in each.launchers for each in found)
        if len({who.rank for who in failed}) != 1 or not is_alone:
            return []
        return [who for who in failed if hosts <= {who.host}]

    def _only_failed_host(self) -> list[Who]:
        """srun lists every task that failed by itself, and so places a line without a prefix."""
        found = [each.processes for each in self._clues.values()]
        if any(each.agents for each in found) or not any("srun" in e.launchers for e in found):
            return []
        failed = self._failed_processes()
        return failed if len({who.host for who in failed}) == 1 < len(self.roster.hosts) else []

    def _failed_processes(self) -> list[Who]:
        exits = (exit for each in self._clues.values() for exit in each.processes.exits)
        return [self.roster.identify(exit.who) for exit in exits]

    def _named(self, path: str, hit: Hit) -> Iterable[Who]:
        host = next(iter(hit.hosts), None)
        if hit.ranks:
            # What srun calls a task is a whole host, if it starts torchrun there.
            are_tasks = "srun: " in hit.line
            named = (Who(host, task=n) if are_tasks else Who(host, rank=n) for n in hit.ranks)
            return map(self.roster.identify, named)
        printer = self.printer(path, hit)
        near = Who(host or printer.host, hit.pid, local_rank=hit.local_rank, bus=hit.bus)
        return [self.roster.identify(near)]


def blaming(finding: Finding, culprits: Iterable[Who]) -> Finding:
    culprits = list(culprits)
    ranks = sorted({who.rank for who in culprits if who.rank is not None})
    hosts = sorted({who.host for who in culprits if who.host})
    return replace(finding, ranks=tuple(ranks), hosts=tuple(hosts))
