"""The plan of `bisect`: confirm the ends, search between them, and say what was found."""

from collections.abc import Sequence
from dataclasses import dataclass

from ringcheck.bisection.builds.source import BuildError, Source
from ringcheck.bisection.digest import digest_of
from ringcheck.bisection.failures import find_failure
from ringcheck.bisection.journal import open_journal
from ringcheck.bisection.judge import Contrast
from ringcheck.bisection.search import Search
from ringcheck.bisection.slowdowns import find_slowdown
from ringcheck.bisection.trials import Trials
from ringcheck.bisection.work.bench import BenchWork
from ringcheck.bisection.work.suites import SuitesWork
from ringcheck.bisection.work.trial import Work
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import changed_env, tuning_variables
from ringcheck.model.run import events
from ringcheck.model.run.bisection import Culprit
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner

_SUITE, _CASE = "bisect", "first_bad"


@dataclass(frozen=True)
class BisectPlan:
    source: Source
    work: Work
    work_identity: object  # plain data that is the same only for the same work
    notes: Sequence[Finding] = ()

    def describe(self) -> Description:
        settings = {"good": self.source.good.id, "bad": self.source.bad.id, "work": self.work.name}
        return Description("bisect", settings, env=self.work.env)

    async def preview(self, runner: Runner) -> Preview:
        lines = [*self.source.lines(), f"work     {self.work.name}"]
        return Preview(lines, notes=[note.message for note in self.notes])

    async def run(self, runner: Runner) -> None:
        source, variables = self.source, tuning_variables(changed_env(self.work.env))
        runner.emit(events.CasesPlanned(suite=_SUITE, ids=(_CASE,)))
        runner.report(*self.notes)
        name = digest_of([source.identity, self.work_identity, variables])
        with open_journal(source.folder, name, whole_folder=source.keeps_builds) as journal:
            trials = Trials(runner, source, journal)
            await trials.begin()
            ends = await self._contrast_ends(runner, trials)
            if ends.judge is None:
                _refuse_or_report(runner, trials)
                trials.update(summary=f"there is nothing to search for: {ends.reason}")
                _end_case(runner, "the ends were not confirmed")
                return
            search = Search(trials, source)
            await search.explain(ends.judge, source.good, source.bad)
        first = search.outcomes[0]
        first_bad = first.revision.id if isinstance(first, Culprit) else None
        trials.update(first_bad=first_bad, summary=self._summary(search))
        _end_case(runner, None if first_bad else "a range is left")

    async def _contrast_ends(self, runner: Runner, trials: Trials) -> Contrast:
        good, bad, work = self.source.good, self.source.bad, self.work
        for end, revision in (("bad", bad), ("good", good)):
            try:
                build = await trials.build(revision)
            except BuildError as error:
                trials.note_failed_build(revision, error)
                log = f"; see {runner.directory.path / error.log}" if error.log else ""
                return Contrast(None, f"the {end} end, {revision.name}, has no build: {error}{log}")
            if isinstance(work, SuitesWork) and revision == bad:
                work.bad_end = build
        if build.library is None:
            message = "no library is named, so nothing proves that the tests ran on each build"
            runner.report(Finding.of("no_library", message, advice="give --library"))
        if not isinstance(work, BenchWork):
            return await find_failure(trials, work, good, bad)
        slowdown = await find_slowdown(trials, work, good, bad)
        fails = trials.last and trials.last.failures and not trials.last.comparison
        if slowdown.judge or not (fails or work.has_floors):
            return slowdown
        failure = await find_failure(trials, work, good, bad)
        is_sound = trials.record.steps[-1].mark == "good"  # so it was the good end that failed
        return slowdown if is_sound else failure

    def _summary(self, search: Search) -> str:
        noun = "commit" if self.source.keeps_builds else "build"
        first, *others = search.outcomes
        if isinstance(first, Culprit):
            summary = f"the first bad {noun} is {first.revision.title}: {first.reason}"
        else:
            suspects = counted(len(first.suspects), noun)
            summary = f"{suspects} left, after {first.good.name} up to {first.bad.name}: "
            summary += first.reason
        for other in others:
            if isinstance(other, Culprit):
                summary += f"; then {other.revision.title}: {other.reason}"
            else:
                summary += f"; then one of {len(other.suspects):,} up to {other.bad.name}"
        for older, newer in search.unjudged:
            summary += f"; more may lie after {older.name} up to {newer.name}, which was not judged"
        return summary


def _refuse_or_report(runner: Runner, trials: Trials) -> None:
    """What a step in between is skipped for ends the run if it happens at an end."""
    if trials.last and trials.last.is_refused:
        raise UsageError(trials.last.reason)
    if trials.last and trials.last.unproven:
        runner.report(trials.last.unproven)


def _end_case(runner: Runner, lack: str | None) -> None:
    case = Case(id=_CASE, suite=_SUITE, status="skipped" if lack else "passed", reason=lack)
    runner.emit(events.CaseEnded(case=case))
