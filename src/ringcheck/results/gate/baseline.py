"""Finds the baseline of a run, here or on a server, and gives the events that judge the run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ringcheck.analysis.intervals import MIN_LAUNCHES
from ringcheck.model.bench.comparison import Criteria, Side
from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.model.run.events import ComparisonMade, Event, FindingMade
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.history import Baseline, BaselineQuery, SeriesKey
from ringcheck.model.units import counted, first_few
from ringcheck.results.combine import load_result
from ringcheck.results.gate.rules import judge_launch, judge_scores
from ringcheck.store.baselines import find_baselines
from ringcheck.store.database import StoreError
from ringcheck.store.runs import NoSuchRun
from ringcheck.store.series import figures_by_size, is_a_measure, measured_series

_LAST_GOOD = "last-good"


class BaselineServer(Protocol):
    def baselines(self, queries: Sequence[BaselineQuery]) -> list[Baseline] | None:
        """None if it keeps only one score for each series."""

    def last_good_scores(self, result: RunResult) -> dict[str, tuple[float | None, float]]:
        """For each series of the run, its last good score if there is one, and its score now."""


def find_named_baseline(name: str) -> RunResult | None:
    """The run that `--baseline` names, or None for the last good runs."""
    if name.strip().lower().replace("_", "-") == _LAST_GOOD:
        return None
    try:
        result = load_result(name).result
    except NoSuchRun:
        raise UsageError(
            f"--baseline takes {_LAST_GOOD}, a run directory, logs, or an id that "
            f"`ringcheck history` lists, not {name!r}"
        ) from None
    if result.verdict != "passed":
        raise UsageError(f"--baseline: {name!r} did not pass; choose a run that did")
    if not any(is_a_measure(b) and b.variant is None for b in result.benchmarks):
        raise UsageError(f"--baseline: {name!r} has no benchmark on GPUs of its own")
    return result


@dataclass(frozen=True)
class Gate:
    named: RunResult | None  # None: the last good runs
    api: BaselineServer | None  # None: the local history
    criteria: Criteria

    def judge(self, result: RunResult) -> list[Event]:
        """The events that judge the run so far, which has all its measurements."""
        if not any(benchmark.verdict == "ok" for benchmark in result.benchmarks):
            return []
        if self.named:
            baseline = _side(f"run {self.named.run.id}", self.named)
            comparison = judge_launch(baseline, _side("this run", result), self.criteria)
            return [ComparisonMade(comparison=comparison)]
        if any(benchmark.shared_gpu for benchmark in result.benchmarks):
            return [_unjudged("times on a shared GPU say nothing of speed")]
        try:
            return list(self._against_last_good(result))
        except (StoreError, DeliveryError) as error:
            message = f"the baseline could not be read, so speed was not judged: {error}"
            return [FindingMade(finding=Finding.of(NOTHING_TESTED, message))]

    def _against_last_good(self, result: RunResult) -> Iterator[Event]:
        measured = [
            (BaselineQuery(series=key, sizes=tuple(figures_by_size(series))), series.benchmark)
            for key, series in measured_series(result.run, result.benchmarks)
        ]
        queries = [query for query, _ in measured]
        baselines = self.api.baselines(queries) if self.api else find_baselines(queries)
        if baselines is None:
            assert self.api
            yield from self._against_scores(self.api.last_good_scores(result))
            return
        pairs = list(zip(measured, baselines, strict=True))
        if lacking := [(query.series, found) for (query, _), found in pairs if not found.launches]:
            yield _no_baseline(lacking)
        if judged := tuple(benchmark for (_, benchmark), found in pairs if found.launches):
            launches = tuple(launch.benchmark for found in baselines for launch in found.launches)
            baseline = Side(name=_describe(baselines), launches=launches)
            candidate = Side(name="this run", launches=judged)
            comparison = judge_launch(baseline, candidate, self.criteria)
            yield ComparisonMade(comparison=comparison)
            if comparison.verdict == "failed" and self.criteria.tolerance is None:
                yield from _few_runs_note(baselines)

    def _against_scores(self, scores: dict[str, tuple[float | None, float]]) -> Iterator[Event]:
        pairs = {name: (before, now) for name, (before, now) in scores.items() if before}
        if lacking := [name for name in scores if name not in pairs]:
            yield _unjudged(f"the server has no last known good for {first_few(lacking)}")
        if pairs:
            comparison = judge_scores(pairs, "the last known good", self.criteria.tolerance)
            yield ComparisonMade(comparison=comparison)


def _side(name: str, result: RunResult) -> Side:
    own = [b for b in result.benchmarks if b.variant is None and b.verdict == "ok"]
    return Side(name=name, launches=tuple(own), variables=result.run.environment)


def _describe(baselines: Sequence[Baseline]) -> str:
    pinned = {baseline.pinned for baseline in baselines if baseline.pinned}
    others = {launch.run for baseline in baselines for launch in baseline.launches} - pinned
    parts = [f"pinned run {run}" for run in sorted(pinned)]
    if others:
        parts.append(
            f"the last {len(others)} good runs" if len(others) > 1 else f"run {min(others)}"
        )
    return " and ".join(parts)


def _few_runs_note(baselines: Sequence[Baseline]) -> Iterator[Event]:
    """Tells the way out: a run that fails is no baseline, so a lucky one could block for ever."""
    runs = {launch.run for baseline in baselines for launch in baseline.launches}
    if len(runs) < MIN_LAUNCHES - 1 and not any(baseline.pinned for baseline in baselines):
        message = f"the baseline is only {counted(len(runs), 'run')}, which may have been lucky"
        yield FindingMade(finding=Finding.of("few_good_runs", message))


def _no_baseline(lacking: Sequence[tuple[SeriesKey, Baseline]]) -> Event:
    key, found = lacking[0]
    names = first_few(key.name for key, _ in lacking)
    why = f"there is no baseline yet for {names} with these settings on {key.describe_hardware()}"
    if found.nearest:
        ours, theirs = key.settings(), found.nearest.settings()
        differing = sorted({name for name, _ in ours.items() ^ theirs.items()})
        spelt = (f"{name}={theirs[name]}" if name in theirs else f"no {name}" for name in differing)
        why += f"; the nearest has {', '.join(spelt)}"
    return _unjudged(why)


def _unjudged(why: str) -> Event:
    message = f"speed was not judged: {why}"
    return FindingMade(finding=Finding.of("no_baseline", message))
