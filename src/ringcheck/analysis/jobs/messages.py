"""The known messages of a job: which of them leads, and who is at fault for it."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ringcheck.analysis.diagnosis import Diagnosed
from ringcheck.analysis.jobs.blame import Attribution, blaming
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.hangs import Symptoms
from ringcheck.analysis.rules import Blame, Depth
from ringcheck.model.explain.processes import Who
from ringcheck.model.run.findings import Finding

TIMEOUT, LOST_PEER, EXCEPTION = "collective_timeout", "peer_lost", "exception"

_MIN_LINES_OF_WORK = 20  # after a traceback, that show that the job went on
_ENDINGS = ("rank_died", "program_failed", "time_limit", EXCEPTION)


class Messages:
    def __init__(
        self, clues: Sequence[Clues], ranked: list[Diagnosed], who_printed: Callable[[str], Who]
    ) -> None:
        self.all = ranked
        self.errors = [each for each in ranked if each.finding.severity == "error"]
        self.attribution = Attribution(clues, ranked, who_printed)
        self._clues = clues
        self._findings = {id(each): self.attribution.finding(each) for each in ranked}

    def finding(self, message: Diagnosed) -> Finding:
        """With those whom its own lines show to be at fault."""
        return self._findings[id(message)]

    def symptoms(self, *, failed: bool) -> Symptoms:
        first = next((each for each in self.errors if _is_symptom(each)), None)
        return Symptoms(
            failed or any(each.watchdog for each in self._clues),
            self.attribution.witnesses(self.all, TIMEOUT),
            self.attribution.witnesses(self.all, LOST_PEER),
            first.finding.evidence if first else None,
        )

    def lead(self, *, hang_is_explained: bool) -> Diagnosed | None:
        """The deepest error that did not follow from the ranks' giving up."""
        errors = [
            each
            for each in self.errors
            if not (self._is_aftermath(each, hang_is_explained) or self._was_survived(each))
        ]
        if errors and errors[0].finding.code == EXCEPTION:
            return self._first_raised(errors)
        return next(iter(errors), None)

    def with_culprits(self, lead: Diagnosed, missed: Sequence[int] = ()) -> Finding:
        """A message that does not say whose it is belongs to the ranks that the others miss."""
        finding = self._with_victims(lead)
        is_someones = lead.hit.rule.blames in (Blame.RANK, Blame.NAMED)
        if is_someones and missed and not finding.ranks:
            guess = self.with_hosts(replace(finding, ranks=tuple(missed), hosts=()))
            if not finding.hosts or guess.hosts == finding.hosts:
                finding = guess
        finding = self.with_hosts(finding)
        if not finding.hosts and (finding.code == LOST_PEER or (is_someones and finding.ranks)):
            lost = (each for each in self.errors if each.finding.code == LOST_PEER)
            gone = blaming(finding, self.attribution.peers(lost, quiet=True))
            return replace(finding, hosts=gone.hosts)
        return finding

    def with_hosts(self, finding: Finding) -> Finding:
        if finding.hosts:
            return finding
        identify = self.attribution.roster.identify
        return blaming(finding, (identify(Who(rank=rank)) for rank in finding.ranks))

    def _with_victims(self, lead: Diagnosed) -> Finding:
        """The kernel or a clue says why, and the program's own error says on which rank."""
        finding, rule = self.finding(lead), lead.hit.rule
        is_indirect = lead.inferred or rule.depth is Depth.ROOT
        if finding.ranks or rule.blames is Blame.NOBODY or not is_indirect:
            return finding
        faults = (e for e in self.errors if e is not lead and e.hit.rule.depth <= Depth.FAULT)
        for fault in map(self.finding, faults):
            is_there = not (finding.hosts and fault.hosts) or fault.hosts == finding.hosts
            if is_there and (fault.ranks or fault.hosts):
                # One broken device makes the other ranks of its host fail too.
                ranks = () if fault.ranks[1:] else fault.ranks
                return replace(finding, ranks=ranks, hosts=finding.hosts or fault.hosts)
        return finding

    def _first_raised(self, errors: list[Diagnosed]) -> Diagnosed:
        """Separate files do not show which exception came first, but the launcher saw it."""
        identify = self.attribution.roster.identify
        failed = {identify(end.who).rank for each in self._clues for end in each.processes.exits}
        raised = (
            each
            for each in errors
            if each.finding.code == EXCEPTION and (each is errors[0] or each.path != errors[0].path)
        )
        return next((each for each in raised if failed & {*self.finding(each).ranks}), errors[0])

    def _is_aftermath(self, message: Diagnosed, hang_is_explained: bool) -> bool:
        """Ranks that have given up go on to crash, are killed, or break their peers' links."""
        rule = message.hit.rule
        is_library_noise = rule.depth in (Depth.FAULT, Depth.LINK) and rule.code != "gpu_fault"
        if rule.code not in _ENDINGS and not (hang_is_explained and is_library_noise):
            return False
        earlier = list(self._symptoms_before(message))
        if culprits := self.finding(message).ranks:
            return {rank for _, rank in earlier}.issuperset(culprits)
        return any(code == TIMEOUT for code, _ in earlier)

    def _was_survived(self, message: Diagnosed) -> bool:
        """Programs log tracebacks and go on. PyTorch marks one that ends a rank with `[rank3]:`."""
        if not all(hit.is_sequel and hit.start == 0 for _, hit in message.lines):
            return False
        if message.hit.rule.code not in (EXCEPTION, "missing_library"):
            return False
        long_after = max(hit.number for _, hit in message.lines) + _MIN_LINES_OF_WORK
        later = [e for e in self.errors if e.path == message.path and e.hit.number > long_after]
        if any(e.finding.code == EXCEPTION and e.hit.line.startswith("[rank") for e in later):
            return True
        # An exception that is not caught gives an exit status, and no signal.
        statuses = [end.status for each in self._clues for end in each.processes.exits]
        ends = any(each.finding.code in (TIMEOUT, "rank_died") for each in later)
        return ends and max(statuses, default=0) < 0

    def _symptoms_before(self, message: Diagnosed) -> Iterator[tuple[str, int | None]]:
        """The code and the rank of each."""
        for symptom in filter(_is_symptom, self.errors):
            for path, hit in symptom.lines:
                if path == message.path and hit.number < message.hit.number:
                    yield symptom.finding.code, self.attribution.printer(path, hit).rank


def _is_symptom(message: Diagnosed) -> bool:
    return message.finding.code in (TIMEOUT, LOST_PEER)
