"""Weighs a job's known messages against what a comparison of its ranks shows."""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from ringcheck.analysis.diagnosis import Diagnosed, Diagnosis
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.differences import differences
from ringcheck.analysis.jobs.ending import (
    UNKNOWN_WARNING,
    has_ended,
    unsurvived_alarm,
    unsurvived_difference,
    unsurvived_error,
    unsurvived_warning,
)
from ringcheck.analysis.jobs.hangs import Account, compare_progress
from ringcheck.analysis.jobs.messages import EXCEPTION, LOST_PEER, TIMEOUT, Messages
from ringcheck.analysis.jobs.standstill import standstill
from ringcheck.analysis.rules import Blame, Depth
from ringcheck.analysis.rules.rule import FIRST_CONTACT
from ringcheck.model.explain.processes import Who
from ringcheck.model.run.findings import Finding, worst_first

# These say that ranks disagree, but not which.
_DISAGREEMENTS = ("size_mismatch", "collective_mismatch", "mixed_libraries", "ranks_disagree")
_MAX_LINES_TO_RETURN = 200  # from a warning to the error that the library makes of it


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
    if failed and _never_got_across(clues, beside):
        beside = {*beside, FIRST_CONTACT}
    ranked = joined.ranked(passed=not failed, beside=beside)
    error = None if failed or ended else unsurvived_error(clues)
    alarm = None if failed or ended else unsurvived_alarm(clues)
    if not (failed or error or alarm or _leaves_doubts(clues, ranked)):
        return [*statuses, *(each.finding for each in ranked)]

    messages = Messages(clues, ranked, who_printed)
    roster = messages.attribution.roster
    unlike = list(differences(clues, roster))
    hang = Account([])
    is_open = not (ended or has_ended(clues))
    if failed or is_open:
        hang = compare_progress(clues, roster, messages.symptoms(failed=failed))
    if failed or hang.fails:
        cause = _Scales(clues, messages, hang).cause(unlike, statuses)
    else:
        cause = None if ended else unsurvived_warning(clues, ranked, messages.attribution)
        if cause and cause.severity == "error" and unlike:
            cause = _as_error(unlike[0])
        elif is_open and unlike:
            clued = Messages(clues, joined.ranked(beside=[unlike[0].code]), who_printed)
            cause = unsurvived_difference(unlike[0], map(clued.finding, clued.errors))
        if error and not (cause and cause.severity == "error"):
            cause = error
        cause = cause or alarm

    decided = [finding for finding in hang.findings if not (cause and _is_no_news(finding, cause))]
    known = [messages.finding(each) if failed else each.finding for each in ranked]
    unique: dict[object, Finding] = {}
    for finding in (*filter(None, [cause]), *decided, *statuses, *known, *unlike):
        unique.setdefault((finding.code, finding.evidence, finding.message), finding)
    return _with_standstill(
        worst_first(map(messages.with_hosts, unique.values())), hang, roster.size
    )


def _with_standstill(found: list[Finding], hang: Account, size: int) -> list[Finding]:
    """The first finding also says where the ranks stood."""
    if not (found and hang.progress):
        return found
    return [replace(found[0], hang=standstill(hang.progress, size, found[0].ranks)), *found[1:]]


def _never_got_across(clues: Sequence[Clues], beside: Collection[str]) -> bool:
    """Whether a job on several hosts stopped in its first collective."""
    hosts = {who.host for each in clues for who in each.processes.sightings} - {None}
    stuck = {standing.stuck for each in clues for _, standing in each.watchdog} - {None}
    is_empty = "truncated" in beside and not any(each.has_rows for each in clues)
    return len(hosts) > 1 and (is_empty or stuck == {1})


def _is_no_news(account: Finding, cause: Finding) -> bool:
    """That ranks wait for those at fault, or that nothing shows for whom."""
    is_expected = account.code == "rank_absent" and set(account.ranks) <= set(cause.ranks)
    return is_expected or account.code == TIMEOUT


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


class _Scales:
    """Chooses the cause of a job that failed."""

    def __init__(self, clues: Sequence[Clues], messages: Messages, hang: Account) -> None:
        self._processes = {each.path: each.processes for each in clues}
        self._messages = messages
        self._is_proven = hang.is_proven
        self._account = next(iter(hang.findings), None)
        self._missed = self._account.ranks if self._account else ()
        self._lead = messages.lead(hang_is_explained=bool(self._missed))

    def cause(self, unlike: Sequence[Finding], statuses: Sequence[Finding]) -> Finding | None:
        """The first that holds of these, which go from the surest evidence to the weakest."""
        lead, account = self._lead, self._account
        if self._is_proven and not (lead and self._explains_the_hang(lead)):
            return account
        if unlike and self._may_be_the_cause(unlike[0]):
            return _as_error(unlike[0])
        if lead and self._is_first_hand(lead):
            return self._messages.with_culprits(lead, self._missed)
        if status := next((each for each in statuses if each.ranks or each.hosts), None):
            return _as_error(status)
        if lead and self._is_better_than_silence(lead):
            return self._messages.with_culprits(lead)
        return account or (self._messages.with_culprits(lead) if lead else None)

    def _explains_the_hang(self, lead: Diagnosed) -> bool:
        """Whether the message says why the ranks that the comparison names went astray."""
        finding, depth = self._messages.finding(lead), lead.hit.rule.depth
        if not self._is_first_hand(lead) or finding.code in _DISAGREEMENTS:
            return False
        if not (finding.ranks and self._missed):
            return finding.code != UNKNOWN_WARNING
        is_theirs = not set(finding.ranks).isdisjoint(self._missed)
        return is_theirs or (depth <= Depth.CAUSE and finding.code != EXCEPTION)

    def _is_first_hand(self, lead: Diagnosed) -> bool:
        """Whether it tells of a fault where it was printed, and not just of a stop."""
        if lead.inferred or lead.hit.rule.depth > Depth.FAULT:
            return False
        if not self._missed or lead.finding.code not in (UNKNOWN_WARNING, "time_limit"):
            return True
        is_theirs = not set(self._messages.finding(lead).ranks).isdisjoint(self._missed)
        returned = (self._processes[lead.path].last_return or 0) - lead.hit.number
        was_an_error = lead.hit.rule.fatal or 0 < returned < _MAX_LINES_TO_RETURN
        return lead.finding.code == UNKNOWN_WARNING and (is_theirs or was_an_error)

    def _may_be_the_cause(self, difference: Finding) -> bool:
        """Whether nothing shows a fault that no difference between ranks brings about."""
        codes = {each.finding.code for each in self._messages.errors}
        if self._missed and TIMEOUT in codes:
            return False
        if self._lead is None or not self._is_first_hand(self._lead):
            return True
        rule = self._lead.hit.rule
        if rule.code in (UNKNOWN_WARNING, *_DISAGREEMENTS):
            return True
        # Ranks with different versions misread each other as they start, with any result.
        is_local = rule.depth <= Depth.CAUSE and rule.blames in (Blame.RANK, Blame.HOST)
        is_local |= rule.depth is Depth.ROOT or rule.code == EXCEPTION
        got_started = any(each.initialised for each in self._processes.values())
        return difference.code == "mixed_libraries" and not (is_local or got_started)

    def _is_better_than_silence(self, lead: Diagnosed) -> bool:
        """A broken link says more than that a rank is silent, and a mere clue says less."""
        if self._missed and lead.inferred:  # it counts as much as the error that it explains
            return any(each.hit.rule.depth <= Depth.LINK for each in self._messages.errors)
        if self._missed:
            return lead.hit.rule.depth is Depth.LINK
        return lead.inferred or lead.hit.rule.depth <= Depth.LINK or lead.finding.code == LOST_PEER


def _as_error(finding: Finding) -> Finding:
    return replace(finding, severity="error")
