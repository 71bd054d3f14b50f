"""Builds revisions, runs the work on them or recalls that it ran, and records the steps."""

import time
from collections.abc import Awaitable, Callable, Sequence

import msgspec
from msgspec.structs import replace

from ringcheck.bisection.builds.source import Build, BuildError, Source
from ringcheck.bisection.digest import digest_of
from ringcheck.bisection.journal import Journal
from ringcheck.bisection.work.trial import Trial
from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.bisection import Bisection, Mark, Revision, Stage, Step
from ringcheck.runner.runner import Runner


class Trials:
    def __init__(self, runner: Runner, source: Source, journal: Journal) -> None:
        self._runner, self._source, self._journal = runner, source, journal
        self.stage: Stage = "ends"
        self.record = Bisection(
            summary="the search did not end",
            builds=str(source.folder) if source.keeps_builds else None,
        )
        self.last: Trial | None = None
        self.suspects: Sequence[str] = ()  # while a search halves them; the oldest first
        self._places: dict[str, int] = {}
        self._builds: dict[Revision, Build | BuildError] = {}
        self._logs: dict[Revision, str | None] = {}  # of those that this run has tried

    async def begin(self) -> None:
        """Records the range, along which each step then has its place."""
        good, bad = self._source.good, self._source.bad
        ids = [good.id, *await self._source.between(good.id, bad.id)]
        self._places = {id: place for place, id in enumerate(ids)}
        self.update(ends=(good, bad), length=len(ids) - 1)

    async def build(self, revision: Revision) -> Build:
        """Raises BuildError."""
        if revision not in self._builds:
            try:
                self._builds[revision] = await self._source.build(self._runner, revision)
            except BuildError as error:
                self._builds[revision] = error
        if isinstance(found := self._builds[revision], BuildError):
            raise found
        return found

    async def run(
        self,
        work: Callable[..., Awaitable[Trial]],
        revisions: Sequence[Revision],
        **details: object,
    ) -> Trial:
        """Calls `work` with the runner, the revisions' builds and the details.

        A confirmation never rests on an earlier run, so no culprit is named by memory alone.
        """
        question = digest_of(msgspec.to_builtins([work.__name__, revisions, details]))
        is_kept = self.stage != "confirmation"
        if not (is_kept and (trial := self._journal.take(question))):
            trial = await self._try(work, revisions, details)
            if trial.failures or not self._logs.get(revisions[-1]) or not trial.ran:
                self._logs[revisions[-1]] = trial.log
            if is_kept:
                self._journal.add(question, trial)
        self.last = trial
        return trial

    def note(self, revision: Revision, mark: Mark, reason: str) -> None:
        """Records a step, for the trials of this revision since its last one."""
        resumed = revision not in self._logs
        log = self._logs.pop(revision, None)
        places = [self._places[id] for id in self.suspects if id in self._places]
        step = Step(
            stage=self.stage,
            revision=revision,
            mark=mark,
            reason=reason,
            log=log,
            resumed=resumed,
            place=self._places.get(revision.id),
            among=(min(places), max(places)) if places else None,
        )
        self.update(steps=(*self.record.steps, step))

    def note_failed_build(self, revision: Revision, error: BuildError) -> None:
        self._logs[revision] = error.log
        self.note(revision, "skipped", str(error))

    def update(self, **changes: object) -> None:
        self.record = replace(self.record, **changes)
        self._runner.emit(events.BisectionAdvanced(bisection=self.record))

    async def _try(
        self,
        work: Callable[..., Awaitable[Trial]],
        revisions: Sequence[Revision],
        details: dict[str, object],
    ) -> Trial:
        builds = []
        for revision in revisions:
            try:
                builds.append(await self.build(revision))
            except BuildError as error:
                whose = "" if revision == revisions[-1] else f"{revision.name}: "
                return Trial(ran=False, reason=f"{whose}{error}", log=error.log)
        began = time.monotonic()
        try:
            trial = await work(self._runner, *builds, **details)
        except UsageError as error:  # such as a library that cannot be loaded
            return Trial(ran=False, is_refused=True, reason=str(error))
        return replace(trial, seconds=time.monotonic() - began)
