"""An unknown warning or error, or hosts that differ, are no pass unless the work is seen to end."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ringcheck.analysis.diagnosis import Diagnosed
from ringcheck.analysis.jobs.blame import Attribution
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.rules.hit import Hit
from ringcheck.model.explain.lines import INFO_MARK
from ringcheck.model.explain.processes import LastError, Processes, Who
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding

UNKNOWN_WARNING = "library_warning"

_LAST_LINES = 3  # a log whose warning is among these ends with it
_MAX_QUOTED = 200
_ABOVE = "read the output above this line"
_WHOLE_LOG = "if the job did end well, explain this log together with the output that shows it"


def unsurvived_warning(
    clues: Sequence[Clues], messages: Sequence[Diagnosed], attribution: Attribution
) -> Finding | None:
    """An error if the work stopped at such a warning, and a denial of a pass if it may have."""
    by_path = {each.path: each for each in clues}
    unended = [
        (message, by_path[path], hit)
        for message in messages
        if message.finding.code == UNKNOWN_WARNING
        for path, hit in message.lines
        if not _went_on(by_path[path], hit, attribution.printer(path, hit), clues)
    ]
    for message, own, hit in unended:
        if _stopped_at(own, hit):
            return replace(attribution.finding(message), severity="error")
    if not unended:
        return None
    _, own, hit = unended[0]
    return _open_end(hit.finding(own.path))


def unsurvived_error(clues: Sequence[Clues]) -> Finding | None:
    """The same for a program's own error, with which the log of a job's ranks ends."""
    if not any(each.processes.sightings for each in clues):
        return None
    for own in clues:
        error = own.processes.last_error
        if error and not _outlived(own, error, clues):
            message = f"the log ends with an error: {(error.evidence.text or '')[:_MAX_QUOTED]}"
            finding = Finding.of("program_failed", message, advice=_ABOVE, evidence=error.evidence)
            return finding if error.lines_after < _LAST_LINES else _open_end(finding)
    return None


def unsurvived_alarm(clues: Sequence[Clues]) -> Finding | None:
    """Denies a pass where only an INFO line shows that the library gave up a call or a peer."""
    for own in clues:
        alarm = own.processes.last_alarm
        if alarm and not _work_followed(own, alarm.line or 0, clues):
            said = (alarm.text or "").rpartition(INFO_MARK)[2][:_MAX_QUOTED]
            message = f"the library gave up a call or a peer: {said}"
            return _open_end(Finding.of(UNKNOWN_WARNING, message, evidence=alarm))
    return None


def _outlived(own: Clues, error: LastError, clues: Sequence[Clues]) -> bool:
    # A program that gives up may still destroy its communicators, but it prints little more.
    destroyed = own.processes.end if error.lines_after >= _LAST_LINES else None
    return (destroyed or 0) > error.line or _work_followed(own, error.line, clues)


def _work_followed(own: Clues, line: int, clues: Sequence[Clues]) -> bool:
    began = _last_beginning(own.processes)
    # A table speaks for its own launch, and not for one that began after it.
    if (own.last_row or 0) > began or max(own.processes.closing or 0, began) > line:
        return True
    return any(_ends_job(each) for each in clues if each is not own)


def _last_beginning(found: Processes) -> int:
    """The first line of the newest communicator. Its other ranks may come much later in a file."""
    first: dict[object, int] = {}
    for seat, evidence in found.seats.items():
        first.setdefault(seat.communicator or seat, evidence.line or 0)
    return max(first.values(), default=0)


def unsurvived_difference(difference: Finding, clues: Iterable[Finding]) -> Finding:
    """The clue of the odd host that says why it differs, or else a denial of a pass."""
    for clue in clues:
        if clue.hosts and clue.hosts == difference.hosts:
            return replace(clue, message=f"{clue.message}; {difference.message}")
    return _open_end(difference)


def _open_end(warning: Finding) -> Finding:
    message = f"{warning.message}; nothing shows that the work went on to its end"
    return Finding.of(NOTHING_TESTED, message, advice=_WHOLE_LOG, evidence=warning.evidence)


def has_ended(clues: Sequence[Clues]) -> bool:
    """Whether the job as a whole shows its end. One rank's debug log speaks only for itself."""
    ranks = [each for each in clues if each.processes.seats]
    return any(map(_ends_job, clues)) or (bool(ranks) and all(r.processes.end for r in ranks))


def _ends_job(clues: Clues) -> bool:
    return clues.last_row is not None or bool(clues.processes.end and not clues.processes.seats)


def _went_on(own: Clues, hit: Hit, printer: Who, clues: Sequence[Clues]) -> bool:
    if max(own.processes.end or 0, own.last_row or 0) > hit.number:
        return True
    # A warning after a table is of the same launch if that process is one of the table's.
    if own.last_row is not None:
        listed = {who.pid for who in own.processes.sightings if who.bus}
        return not listed or printer.pid is None or printer.pid in listed
    return any(_ends_job(each) for each in clues if each is not own)


def _stopped_at(own: Clues, hit: Hit) -> bool:
    found = own.processes
    passed_up = (found.last_return or 0) > hit.number
    unfinished = not found.initialised.issuperset(found.seats)
    return passed_up or unfinished or found.last_line - hit.number < _LAST_LINES
