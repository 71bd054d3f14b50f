"""Judges revisions by work that fails, and repeats the work as often as its flakiness needs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import comb

from ringcheck.bisection.judge import Contrast
from ringcheck.bisection.trials import Trials
from ringcheck.bisection.work.trial import Key, Symptom, Trial, Work
from ringcheck.model.run.bisection import Mark, Revision
from ringcheck.model.run.cases import Status
from ringcheck.model.units import counted

# The chances that luck alone makes two equal builds look different, or a bad build look good.
_RISK_AT_THE_ENDS, _RISK_AT_THE_CULPRIT, _RISK_OF_A_STEP = 0.05, 0.02, 0.03
_MAX_SURVEYS, _MAX_SURVEY_SECONDS = 20, 60
_MAX_RUNS = 100  # of one build in one step
_RUNS_AFTER_ANOTHER_WAY = 3  # of failing, since a race may hang in one run and crash in the next


async def find_failure(trials: Trials, work: Work, good: Revision, bad: Revision) -> Contrast:
    """Looks for work that fails on the bad end and passes on the good one."""
    seen: set[object] = set()
    found, seconds = None, 0.0
    for runs in range(1, _MAX_SURVEYS + 1):
        trial = await trials.run(work.survey, [bad], attempt=runs - 1)
        if not trial.ran:
            trials.note(bad, "skipped", trial.reason)
            return Contrast(None, f"{bad.name}: {trial.reason}")
        if new := [each for each in trial.failures if (each.key, each.replay) not in seen]:
            seen |= {(each.key, each.replay) for each in new}
            found = await _first_to_differ(trials, work, new, good, bad, runs)
            if found.judge or not (trials.last and trials.last.ran):
                return found
        seconds += trial.seconds
        if runs > 1 and seconds > _MAX_SURVEY_SECONDS:
            break
    if found:
        return found
    reason = f"nothing failed in {counted(runs, 'run')} ({trial.reason})"
    trials.note(bad, "good", reason)
    return Contrast(False, f"{bad.name}: {reason}")


async def _first_to_differ(
    trials: Trials,
    work: Work,
    symptoms: Sequence[Symptom],
    good: Revision,
    bad: Revision,
    surveys: int,
) -> Contrast:
    """`surveys` is the number of runs that it took to see the symptoms once."""
    waiting = list(symptoms)
    while True:
        batch, waiting = waiting[: work.symptoms_at_once], waiting[work.symptoms_at_once :]
        for narrow in (True, False):  # a failure may need the work that comes before it
            judge = FailureJudge(trials, work, batch, narrow, patience=4 * surveys + 1)
            found = await judge.contrast(good, bad, _RISK_AT_THE_ENDS)
            if judge.failures or not judge.runs:
                break
        if found.judge:
            judge.rest = [each for each in (*batch, *waiting) if each not in judge.symptoms]
            judge.rest = [each for each in judge.rest if each not in judge.old]
        if found.judge or not waiting or not (trials.last and trials.last.ran):
            return found


@dataclass
class FailureJudge:
    trials: Trials
    work: Work
    symptoms: Sequence[Symptom]  # a revision is bad if it has any
    narrow: bool
    patience: int  # runs of a suspect that never fails
    rest: list[Symptom] = field(default_factory=list)  # which the bad end showed too
    old: list[Symptom] = field(default_factory=list)  # which a good revision did not pass
    runs: int = 0  # of revisions that are known to be bad
    failures: int = 0  # among those
    is_careful: bool = False
    explained: Sequence[Symptom] = ()  # by the culprit
    ways: set[tuple[Key, Status]] = field(default_factory=set)  # in which the bad end failed
    compares_with_the_good_end = False

    async def mark(self, revision: Revision) -> Mark:
        repeats, runs, other_way = self._repeats(), 0, None
        while runs < (max(repeats, _RUNS_AFTER_ANOTHER_WAY) if other_way else repeats):
            runs += 1
            trial = await self._run(revision, self.symptoms)
            if shown := [each for each in _among(self.symptoms, trial) if each.way in self.ways]:
                self.runs, self.failures = self.runs + runs, self.failures + 1
                self.trials.note(revision, "bad", _failed(shown, 1, runs))
                return "bad"
            if _among(self.symptoms, trial):
                other_way = trial
            elif any(symptom.key not in trial.passes for symptom in self.symptoms):
                self.trials.note(revision, "skipped", _not_passed(self.symptoms, trial))
                return "skipped"
        if other_way:
            self.trials.note(revision, "skipped", _not_passed(self.symptoms, other_way))
            return "skipped"
        self.trials.note(revision, "good", _passed(repeats))
        return "good"

    async def confirm(self, parent: Revision, culprit: Revision) -> Contrast:
        patience = max(self.patience, 2 * self._repeats())
        judge = FailureJudge(self.trials, self.work, self.symptoms, self.narrow, patience)
        found = await judge.contrast(parent, culprit, _RISK_AT_THE_CULPRIT)
        self.runs, self.failures = self.runs + judge.runs, self.failures + judge.failures
        self.explained = judge.symptoms if found.is_worse else ()
        return found

    async def same_between(self, good: Revision, bad: Revision) -> Contrast:
        judge = FailureJudge(self.trials, self.work, self.symptoms, self.narrow, self.patience)
        judge.ways = set(self.ways)
        return await judge.contrast(good, bad, _RISK_AT_THE_ENDS)

    async def rest_between(self, good: Revision, bad: Revision) -> Contrast:
        others = [each for each in self.symptoms if self.explained and each not in self.explained]
        others = (others + self.rest)[: self.work.symptoms_at_once]
        if not others:
            return Contrast(False, "")
        trial = await self._run(bad, others)
        if not (shown := [each for each in others if each.key in _keys(trial)]):
            return Contrast(False, "")
        judge = FailureJudge(self.trials, self.work, shown, self.narrow, self.patience)
        judge.rest = [each for each in self.rest if each not in others]
        return await judge.contrast(good, bad, _RISK_AT_THE_ENDS, is_aside=True)

    def past_the_culprit(self) -> None:
        """A revision that fails in another way is skipped, and so is never the culprit."""

    def take_more_care(self) -> None:
        self.is_careful = True

    async def contrast(
        self, old: Revision, new: Revision, risk: float, *, is_aside: bool = False
    ) -> Contrast:
        """Runs the two in turns, until it is too unlikely that they fail equally often.

        It keeps the symptoms that show the difference best. One that the older revision does not
        pass every time is dropped, which is worth no step if the question `is_aside`.
        """
        counts: Counter[Key] = Counter()
        latest: dict[Key, Symptom] = {}
        while self.runs < (_MAX_RUNS if self.failures else min(self.patience, _MAX_RUNS)):
            trial, sought = await self._run(old, self.symptoms), self.symptoms
            self.old += (each for each in sought if each.key not in trial.passes)
            self.symptoms = [each for each in sought if each.key in trial.passes]
            if not self.symptoms:
                return self._refuted(old, sought, trial, is_aside)
            trial = await self._run(new, self.symptoms)
            if not trial.ran:
                self.trials.note(new, "skipped", trial.reason)
                return Contrast(None, f"{new.name}: {trial.reason}")
            latest |= {each.key: each for each in reversed(trial.failures)}
            counts.update(_keys(trial))
            self.ways |= {each.way for each in trial.failures}
            self.runs += 1
            self.failures = max(counts[each.key] for each in self.symptoms)
            if chance_if_alike(self.failures, self.runs) <= risk:
                self.symptoms = [s for s in self.symptoms if counts[s.key] == self.failures]
                reason = _failed([latest[s.key] for s in self.symptoms], self.failures, self.runs)
                self.trials.note(old, "good", _passed(self.runs))
                self.trials.note(new, "bad", reason)
                return Contrast(True, reason, judge=self)
        reason = f"it failed in {self.failures} of {counted(self.runs, 'run')}, too rarely to tell"
        self.trials.note(new, "skipped", reason)
        return Contrast(None, f"{new.name}: {reason}")

    def _refuted(
        self, old: Revision, sought: Sequence[Symptom], trial: Trial, is_aside: bool
    ) -> Contrast:
        ways = self.ways | {each.way for each in sought}
        shown = [each for each in _among(sought, trial) if each.way in ways]
        reason = _failed(shown, 1, self.runs + 1) if shown else _not_passed(sought, trial)
        if not is_aside:
            self.trials.note(old, "bad" if shown else "skipped", reason)
        said = f"{old.name} fails too: {reason}" if shown else f"{old.name}: {reason}"
        return Contrast(False if shown else None, said)

    async def _run(self, revision: Revision, symptoms: Sequence[Symptom]) -> Trial:
        look_for = self.work.look_for
        return await self.trials.run(look_for, [revision], symptoms=symptoms, narrow=self.narrow)

    def _repeats(self) -> int:
        is_steady = self.failures == self.runs and not self.is_careful
        return 1 if is_steady else passes_needed(self.failures, self.runs)


def chance_if_alike(failures: int, runs: int) -> float:
    """Fisher's exact test: that of two equal builds, each run so often, one has every failure."""
    return comb(runs, failures) / comb(2 * runs, failures)


def passes_needed(failures: int, runs: int) -> int:
    """How often a build must pass, if bad ones failed so often. Any rate was as likely before."""
    chance = 1.0
    for passes in range(1, _MAX_RUNS):
        chance *= (runs - failures + passes) / (runs + passes + 1)
        if chance <= _RISK_OF_A_STEP:
            return passes
    return _MAX_RUNS


def _keys(trial: Trial) -> set[Key]:
    return {symptom.key for symptom in trial.failures}


def _among(sought: Sequence[Symptom], trial: Trial) -> list[Symptom]:
    keys = {symptom.key for symptom in sought}
    return [symptom for symptom in trial.failures if symptom.key in keys]


def _failed(shown: Sequence[Symptom], failures: int, runs: int) -> str:
    more = f"; {counted(len(shown) - 1, 'more failure')}" if shown[1:] else ""
    return shown[0].reason + more + (f" (in {failures} of {runs} runs)" if runs > 1 else "")


def _passed(runs: int) -> str:
    return f"passed {runs} times" if runs > 1 else "passed"


def _not_passed(sought: Sequence[Symptom], trial: Trial) -> str:
    if not trial.ran:
        return trial.reason
    if otherwise := _among(sought, trial):
        return f"it fails in another way: {otherwise[0].reason}"
    why = trial.failures[0].reason if trial.failures else trial.reason
    absent = next(each for each in sought if each.key not in trial.passes)
    return f"{absent.key[1]} did not run ({why})" if absent.is_a_case else f"it fails: {why}"
