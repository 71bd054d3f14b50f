"""Records a check: a case for each area, and a finding and two files for each fault."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from ringcheck.check.areas import SUITE, area_of, covered_by
from ringcheck.check.describe import describe, describe_sighting
from ringcheck.check.excuses import Excuses
from ringcheck.check.failure import Failure
from ringcheck.check.faults import Found
from ringcheck.check.files import FaultFiles
from ringcheck.check.leaks import Reading
from ringcheck.check.session import Outcome, Session
from ringcheck.model.check.program import Program, Site
from ringcheck.model.check.summary import CheckSummary, Fault
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted
from ringcheck.results.layout import REPLAY_FILE, REPRODUCER_FILE
from ringcheck.runner.job import Launch
from ringcheck.runner.rank_group import FAILURE_STATUSES
from ringcheck.runner.runner import Runner

_REPORTS = 100  # of progress, in a whole search
_MIN_SECONDS_BETWEEN_REPORTS = 1
_WINDOWS = "windows"
_GROWTH = "GPU memory, descriptors or threads grew, but not as a leak does"
_UNCLEAR = f"{_GROWTH}; if another program uses the GPU, try again without it"
NO_WINDOW = "the library makes no window for these ranks"


class Recorder:
    def __init__(
        self, runner: Runner, session: Session, start: CheckSummary, excuses: Excuses
    ) -> None:
        """`start` is the summary before any call."""
        self._runner, self._session, self._summary, self._excuses = runner, session, start, excuses
        self._files = FaultFiles(runner, session)
        self._areas: Sequence[str] = ()
        self._covered: Counter[str] = Counter()
        self._unclear: Counter[str] = Counter()  # by area: readings that showed nothing either way
        self._programs = self._calls = 0
        self._found: dict[int, tuple[Found, Fault]] = {}  # by number
        self._launch_of: dict[int, Launch] = {}  # that last showed each fault

    def plan(self, areas: Sequence[str]) -> None:
        self._areas = areas
        self._runner.emit(events.CasesPlanned(suite=SUITE, ids=tuple(areas)))

    def count_calls(self, program: Program, outcome: Outcome) -> None:
        """Counts the calls that were checked, but covers no area."""
        self._programs += 1
        if not any(failure.error for failure in outcome.failures):
            self._calls += program.rounds * sum(site.step.repeats for site in program.sites())

    def count(self, program: Program, outcome: Outcome) -> None:
        """A call covers its areas only if all of its step was checked, and was right.

        A rank that is alone takes a library's shortcuts, so its calls say little of an area.
        """
        self.count_calls(program, outcome)
        if any(failure.error for failure in outcome.failures):
            return
        failed = {failure.damage.step for failure in outcome.failures if failure.damage}
        for number, step in enumerate(program.steps):
            times = step.repeats * program.rounds
            for call in () if number in failed else step.calls:
                if program.is_alone(call.communicator):
                    continue
                for area in covered_by(Site(program, step, call)):
                    if area != _WINDOWS or number not in outcome.declined:
                        self._covered[area] += times

    def cover(self, area: str, calls: int) -> None:
        """For the one area of a replay."""
        self._covered[area] += calls

    def has_covered(self, area: str) -> bool:
        return self._covered[area] > 0

    def count_reading(self, area: str, reading: Reading, calls_per_round: int) -> None:
        """For calls that were repeated, and in which no leak was found."""
        if reading.is_unclear:
            self._unclear[area] += 1
        else:
            self._covered[area] += calls_per_round * reading.rounds

    def advance(self, seconds: float) -> None:
        pause = max(self._summary.planned_seconds / _REPORTS, _MIN_SECONDS_BETWEEN_REPORTS)
        if seconds >= self._summary.seconds + pause:
            self._emit_summary(seconds)

    @contextmanager
    def investigating(self, program: Program, failure: Failure, seconds: float) -> Iterator[None]:
        """A failure stays on record if the run ends before it has been shrunk."""
        self._emit_summary(seconds, shrinking=True)
        try:
            yield
        except BaseException:
            if not failure.is_leak:  # which takes a second reading to be sure of
                message = describe_sighting(program, failure)
                self._runner.report(Finding.of(failure.code, message, ranks=failure.ranks))
            raise
        self._emit_summary(seconds)

    def add_fault(self, found: Found, area: str | None = None) -> None:
        """Takes a new fault, or one that replaces an earlier one with its number."""
        diagnosis, summary = found.diagnosis, describe(found.diagnosis)
        area = area or area_of(diagnosis.program, is_leak=diagnosis.failure.is_leak)
        fault = Fault(
            number=found.number,
            area=area,
            summary=summary,
            program=diagnosis.program,
            ranks=diagnosis.failure.ranks,
            recurrence=diagnosis.recurrence,
            failed=diagnosis.failed,
            tries=diagnosis.tries,
            is_known=self._excuses.reason_for(area, summary) is not None,
            reproducer=REPRODUCER_FILE.format(found.number),
            replay=REPLAY_FILE.format(found.number),
            damage=diagnosis.failure.damage,
        )
        self._files.write(fault, diagnosis.failure)
        self._found[found.number] = found, fault
        self._launch_of[found.number] = self._session.engine.group.launch

    def end(self, seconds: float, lacks: Mapping[str, str]) -> None:
        """Ends every case. `lacks` says why an area could not be covered."""
        self._emit_summary(seconds)
        if self._session.has_declined_a_window:
            lacks = {**lacks, _WINDOWS: NO_WINDOW}
        for area in self._areas:
            self._runner.emit(events.CaseEnded(case=self._case(area, lacks.get(area))))
        for found, fault in self._found.values():
            for finding in () if fault.is_known else self._findings(found.diagnosis.failure, fault):
                self._runner.report(finding)
        for area, times in self._unclear.items():
            message = f"{area}: in {counted(times, 'program')}, {_GROWTH}"
            self._runner.report(Finding.of("unclear_growth", message))
        for finding in self._excuses.findings():
            self._runner.report(finding)

    def _case(self, area: str, lack: str | None) -> Case:
        case = Case(id=area, suite=SUITE, status="passed")
        here = [(found, fault) for found, fault in self._found.values() if fault.area == area]
        if new := [(found, fault) for found, fault in here if not fault.is_known]:
            found, fault = new[0]
            return replace(
                case,
                status=FAILURE_STATUSES.get(found.diagnosis.failure.symptom, "failed"),
                reason=fault.summary,
                output="\n".join(f"{fault.reproducer}: {fault.summary}" for _, fault in new),
                rerun=self._files.replay_command(fault),
                job=self._launch_of[fault.number].id,
            )
        if here:
            reason = self._excuses.reason_for(area, here[0][1].summary)
            return replace(case, status="known_failure", reason=reason)
        if self._covered[area]:
            reason = self._excuses.reason_for(area)
            return replace(case, status="unexpected_pass", reason=reason) if reason else case
        if lack:
            return replace(case, status="skipped", reason=lack)
        if area in self._unclear:
            return replace(case, status="not_run", reason=_UNCLEAR)
        why = "faults stood in the way" if self._found else "raise --seconds"
        return replace(case, status="not_run", reason=f"no call covered it; {why}")

    def _findings(self, failure: Failure, fault: Fault) -> Iterator[Finding]:
        folder, launch = self._runner.directory.path, self._launch_of[fault.number]
        yield Finding.of(
            failure.code,
            fault.summary,
            advice=f"build and run {folder / fault.reproducer}, "
            f"or add --replay {folder / fault.replay}",
            ranks=fault.ranks,
            evidence=Evidence(str(launch.log_path), text=launch.first_lines())
            if failure.error
            else None,
        )
        if failure.error:  # what the logs say, and for a hang where the stacks are
            yield from failure.error.findings[failure.symptom != "hung" :]

    def _emit_summary(self, seconds: float, *, shrinking: bool = False) -> None:
        self._summary = replace(
            self._summary,
            seconds=round(seconds, 2),
            shrinking=shrinking,
            programs=self._programs,
            calls=self._calls,
            areas={area: self._covered[area] for area in self._areas},
            faults=tuple(
                replace(f, sightings=found.sightings) for found, f in self._found.values()
            ),
        )
        self._runner.emit(events.CheckAdvanced(check=self._summary))
