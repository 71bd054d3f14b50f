"""Weighs a job's known messages against what a comparison of its ranks shows."""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from ringcheck.analysis.diagnosis import Diagnosed, Diagnosis
from ringcheck.analysis.jobs.blame import Attribution, blaming
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.differences import differences
from ringcheck.analysis.jobs.ending import UNKNOWN_WARNING, has_ended, unsurvived_warning
from ringcheck.analysis.jobs.hangs import Account, Symptoms, compare_progress
from ringcheck.analysis.rules import Blame, Depth
from ringcheck.model.explain.processes import Who
from ringcheck.model.run.findings import Finding, worst_first

_TIMEOUT, _LOST_PEER = "collective_timeout", "peer_lost"
# These say that ranks disagree, but not which.
_DISAGREEMENTS = ("size_mismatch", "collective_mismatch", "mixed_libraries")


def diagnose_job(
    clues: Sequence[Clues],
    who_printed: Callable[[str], Who],
    *,
    failed: bool,
    ended: bool = False,
    statuses: Sequence[Finding] = (),
    beside: Collection[str] = (),
) -> list[Finding]:
    """The findings of a whole job, the cause first, and each with those at fault.

    `failed` says that a failure shows already, and `ended` that the work is known to have reached
    its end. `statuses` are the findings of status reports, and `beside` the codes of the tables'.
    """
    joined = Diagnosis()
    for each in clues:
        joined.absorb(each.messages)
    messages = joined.ranked(passed=not failed, beside=beside)
    if not (failed or _leaves_doubts(clues, messages)):
        return [*statuses, *(each.finding for each in messages)]
    job = _Job(clues, messages, Attribution(clues, messages, who_printed), failed)
    return job.rank(statuses, ended=ended)


def _leaves_doubts(clues: Sequence[Clues], messages: Sequence[Diagnosed]) -> bool:
    """Whether it is worth working out who is who in a job that shows no failure."""
    found = [each.processes for each in clues]
    values = {statement[:3] for each in found for statement in each.statements}
    is_starting = any(not each.initialised.issuperset(each.seats) for each in found)
    return (
        any(each.finding.code == UNKNOWN_WARNING for each in messages)
        or len(values) > len({value[:2] for value in values})
        or any(each.dump or each.calls or each.watchdog for each in clues)
        or is_starting
    )


class _Job:
    def __init__(
        self,
        clues: Sequence[Clues],
        messages: list[Diagnosed],
        attribution: Attribution,
        failed: bool,
    ) -> None:
        self._clues = clues
        self._messages = messages
        self._attribution = attribution
        self._failed = failed
        self._findings = {id(each): attribution.finding(each) for each in messages}
        self._errors = [each for each in messages if each.finding.severity == "error"]

    def rank(self, statuses: Sequence[Finding], *, ended: bool) -> list[Finding]:
        hang = Account([]) if ended else self._hang()
        unlike = list(differences(self._clues, self._attribution.roster))
        known = [self._finding(each) if self._failed else each.finding for each in self._messages]
        cause = self._cause(hang, unlike, statuses) if self._failed or hang.fails else None
        if not (self._failed or ended or cause):
            cause = unsurvived_warning(self._clues, self._messages, self._attribution)
            if cause and cause.severity == "error" and unlike:
                cause = replace(unlike[0], severity="error")
        # That nothing shows whom the ranks wait for is no news beside a known cause.
        decided = [f for f in hang.findings if f.code != _TIMEOUT]
        ordered = [*filter(None, [cause]), *decided, *statuses, *known, *unlike]
        unique: dict[object, Finding] = {}
        for finding in ordered:
            unique.setdefault((finding.code, finding.evidence, finding.message), finding)
        return worst_first(map(self._with_hosts, unique.values()))

    def _finding(self, message: Diagnosed) -> Finding:
        return self._findings[id(message)]

    def _hang(self) -> Account:
        if not self._failed and has_ended(self._clues):
            return Account([])
        witnesses = self._attribution.witnesses
        first = next((m for m in self._errors if m.finding.code in (_TIMEOUT, _LOST_PEER)), None)
        symptoms = Symptoms(
            self._failed or any(each.watchdog for each in self._clues),
            witnesses(self._messages, _TIMEOUT),
            witnesses(self._messages, _LOST_PEER),
            first.finding.evidence if first else None,
        )
        return compare_progress(self._clues, self._attribution.roster, symptoms)

    def _cause(
        self, hang: Account, unlike: list[Finding], statuses: Sequence[Finding]
    ) -> Finding | None:
        """None leaves the findings in their order."""
        account = hang.findings[0] if hang.findings else None
        lead = next((each for each in self._errors if not self._is_aftermath(each)), None)
        if account and hang.is_proven and not (lead and self._explains(lead, account)):
            return account
        if unlike and not (lead and _is_local_cause(lead, unlike[0])):
            return replace(unlike[0], severity="error")
        if lead and lead.hit.rule.depth <= Depth.FAULT and not lead.inferred:
            return self._with_culprits(lead, account)
        if named := next((each for each in statuses if each.ranks or each.hosts), None):
            return replace(named, severity="error")
        if lead and (lead.inferred or lead.hit.rule.depth is Depth.LINK):
            is_waiting = lead.finding.code == _TIMEOUT or self._only_timeouts()
            if not (account and account.ranks and is_waiting):
                return self._with_victims(lead)
        if account and (account.ranks or not lead or lead.finding.code != _LOST_PEER):
            return account
        return self._with_culprits(lead, None) if lead else None

    def _only_timeouts(self) -> bool:
        """A clue that healthy jobs print too is all that there is, beside the waiting."""
        return all(each.inferred or each.hit.rule.depth >= Depth.SYMPTOM for each in self._errors)

    def _is_aftermath(self, message: Diagnosed) -> bool:
        """A rank that gave up waiting goes on to abort, or is killed, and that is no new fault."""
        rule = message.hit.rule
        if rule.depth not in (Depth.FAULT, Depth.LINK) and rule.code != "exception":
            return False
        earlier = [
            (each.finding.code, self._attribution.printer(path, hit).rank)
            for each in self._errors
            if each.finding.code in (_TIMEOUT, _LOST_PEER)
            for path, hit in each.lines
            if path == message.path and hit.number < message.hit.number
        ]
        if culprits := self._finding(message).ranks:
            return {rank for _, rank in earlier}.issuperset(culprits)
        return rule.depth is Depth.FAULT and any(code == _TIMEOUT for code, _ in earlier)

    def _explains(self, lead: Diagnosed, account: Finding) -> bool:
        """Whether a message says why the ranks that a comparison names went astray."""
        finding, depth = self._finding(lead), lead.hit.rule.depth
        if lead.inferred or depth > Depth.FAULT or finding.code in _DISAGREEMENTS:
            return False
        if finding.ranks and account.ranks:
            return (
                depth is Depth.ROOT
                or not set(finding.ranks).isdisjoint(account.ranks)
                or (depth is Depth.CAUSE and finding.code != "exception")
            )
        return finding.code not in (UNKNOWN_WARNING, "time_limit")

    def _with_culprits(self, lead: Diagnosed, account: Finding | None) -> Finding:
        """A message that does not say whose it is belongs to those whom the others miss."""
        finding, rule = self._with_victims(lead), lead.hit.rule
        if finding.code in (UNKNOWN_WARNING, "time_limit") and account and account.ranks:
            is_last_word = finding.code == UNKNOWN_WARNING and self._was_passed_up(lead)
            if not (is_last_word or set(finding.ranks) & set(account.ranks)):
                return account
        is_someones = rule.blames in (Blame.RANK, Blame.NAMED)
        if not finding.ranks and account and account.ranks and is_someones:
            missed = [self._attribution.roster.identify(Who(rank=rank)) for rank in account.ranks]
            if not finding.hosts or all(who.host in finding.hosts for who in missed):
                finding = replace(finding, ranks=account.ranks)
        if not finding.hosts and (finding.code == _LOST_PEER or (is_someones and finding.ranks)):
            finding = replace(finding, hosts=self._with_hosts(finding).hosts or self._lost_hosts())
        return finding

    def _with_victims(self, lead: Diagnosed) -> Finding:
        """The kernel says why, and the program's own next error says on which rank."""
        finding = self._finding(lead)
        rule = lead.hit.rule
        if finding.ranks or rule.blames is Blame.NOBODY or Depth.ROOT < rule.depth < Depth.CLUE:
            return finding
        faults = (e for e in self._errors if e is not lead and e.hit.rule.depth <= Depth.FAULT)
        for fault in map(self._finding, faults):
            is_there = not (finding.hosts and fault.hosts) or fault.hosts == finding.hosts
            if is_there and (fault.ranks or fault.hosts):
                return replace(finding, ranks=fault.ranks, hosts=finding.hosts or fault.hosts)
        return finding

    def _was_passed_up(self, message: Diagnosed) -> bool:
        """The library made an error of this warning: it says so, or PyTorch quotes it."""
        own = next(each.processes for each in self._clues if each.path == message.path)
        is_quoted = any("NCCL WARN" not in hit.line for _, hit in message.lines)
        return is_quoted or 0 < (own.last_return or 0) - message.hit.number < 200

    def _lost_hosts(self) -> tuple[str, ...]:
        lost = (each for each in self._errors if each.finding.code == _LOST_PEER)
        return blaming(self._errors[0].finding, self._attribution.peers(lost, quiet=True)).hosts

    def _with_hosts(self, finding: Finding) -> Finding:
        if finding.hosts or not finding.ranks:
            return finding
        identify = self._attribution.roster.identify
        return blaming(finding, (identify(Who(rank=rank)) for rank in finding.ranks))


def _is_local_cause(lead: Diagnosed, difference: Finding) -> bool:
    """Whether the message tells of a fault that no difference between ranks brings about."""
    rule = lead.hit.rule
    if lead.inferred or rule.code in (UNKNOWN_WARNING, *_DISAGREEMENTS):
        return False
    if rule.depth is Depth.ROOT or rule.code == "exception":
        return True
    if difference.code == "mixed_libraries":  # such ranks misread each other, with any result
        return rule.depth is Depth.CAUSE and rule.blames in (Blame.RANK, Blame.HOST)
    return rule.depth <= Depth.FAULT
