"""Times the settings of one collective for the search, and accounts for each as a case."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

from ringcheck.analysis.samples import collect
from ringcheck.analysis.tuning_search import FINAL_LAUNCHES, Space, Times
from ringcheck.bench.plan import Bench
from ringcheck.experiments.blocks import Blocks
from ringcheck.experiments.outcome import Outcome
from ringcheck.experiments.record import record_cases
from ringcheck.experiments.tune.probe import Probe
from ringcheck.experiments.variant import Variant
from ringcheck.model.run.cases import Case
from ringcheck.model.run.tuning import ALGORITHMS, DEFAULT, PROTOCOLS, Setting
from ringcheck.process.clock import awake_time
from ringcheck.process.deadline import within
from ringcheck.runner.runner import Runner

# These fail the run even in a launch that was allowed to fail.
NEVER_EXCUSED = ("wrong_values", "wrong_library")

_SUITE = "tune"
_MAX_CHANNELS = 64
_NOT_OFFERED = "the library does not offer {} here"


def search_space(collective: str, default: Probe, *, shared_gpu: bool) -> Space:
    """Returns the settings that are worth trying, from what the library offers and chose."""
    choices = default.choices.get(collective, {})
    usual = {size: Setting(used.algorithm, used.protocol) for size, used in choices.items()}
    # Forcing LL128 where the library has turned it off can corrupt data without any error.
    offered = {*usual.values(), *default.log.enabled.get(collective, ())}
    if collective not in default.log.enabled:
        offered |= {method for method in _methods(collective) if method.protocol != "LL128"}
    counts = []
    if count := default.channels:
        counts = [count >> halvings for halvings in range(count.bit_length() - 1, 0, -1)]
        if not shared_gpu:  # where the kernels of all ranks must fit side by side, or they hang
            counts += [count << n for n in (1, 2) if count << n <= _MAX_CHANNELS]
    methods = [Setting(a, p) for a in ALGORITHMS for p in PROTOCOLS if Setting(a, p) in offered]
    return Space(collective, methods, counts, default.channels, usual)


def _methods(collective: str) -> list[Setting]:
    """Returns the algorithms and protocols that any hardware may have."""
    algorithms = ("Ring", "Tree") if collective == "all_reduce" else ("Ring",)
    return [Setting(algorithm, protocol) for algorithm in algorithms for protocol in PROTOCOLS]


@dataclass
class BenchTimer:
    runner: Runner
    bench: Bench  # of one collective
    deadline: float
    seconds: list[float]  # of launches so far; it starts with a guess
    _variants: dict[Setting, Variant] = field(default_factory=dict)
    _sizes: set[int] = field(default_factory=set)

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.runner)

    def variant(self, setting: Setting) -> Variant:
        if setting not in self._variants:
            name = f"{self.bench.matrix.collectives[0]} {setting.name}"
            bench = self.bench.with_env(setting.variables)
            self._variants[setting] = Variant(self.runner, name, bench)
        return self._variants[setting]

    def launches_left(self) -> float:
        return (self.deadline - awake_time()) / median(self.seconds)

    def skip_unoffered(self, space: Space) -> None:
        for method in _methods(space.collective):
            if method not in space.methods:
                self._skip(method, _NOT_OFFERED.format(method.name))

    async def time(self, setting: Setting, *, final: bool = False) -> Times | None:
        began, usual = awake_time(), median(self.seconds)
        # A setting that crawls must not use up the time of the finalists.
        limit = None if final else max(self.deadline - began - FINAL_LAUNCHES * usual, 3 * usual)
        try:
            outcome = await within(self.variant(setting).time(), limit)
        except asyncio.TimeoutError:
            self._skip(setting, "it was stopped, to keep within --budget")
            return None
        return self._take(setting, outcome, awake_time() - began)

    @property
    def takes_turns(self) -> bool:
        return bool(self._blocks.takes_turns)

    async def time_together(self, settings: Sequence[Setting]) -> dict[Setting, Times | None]:
        began, variants = awake_time(), list(map(self.variant, settings))
        outcomes = [outcome async for _, outcome in self._blocks.time(variants)]
        each = (awake_time() - began) / len(settings)
        return {s: self._take(s, o, each) for s, o in zip(settings, outcomes, strict=True)}

    def _take(self, setting: Setting, outcome: Outcome, seconds: float) -> Times | None:
        if not self.admit(setting, outcome):
            return None
        self.seconds.append(seconds)
        times = _times(outcome)
        self._sizes = self._sizes or set(times)
        if not self._sizes <= times.keys():  # its buffers left less memory for the sweep
            self._skip(setting, "it did not reach the largest size")
            return None
        return {size: times[size] for size in self._sizes}

    def admit(self, setting: Setting, outcome: Outcome) -> bool:
        """Records the launch as a case, and returns whether it ran with right values."""
        refused = outcome.failure and outcome.finding("no_algorithm", "bad_setting")
        if refused and setting != DEFAULT and not outcome.finding(*NEVER_EXCUSED):
            self._skip(setting, _NOT_OFFERED.format(setting.name))
            return False
        variant = self.variant(setting)
        variant.report(outcome)
        record_cases(self.runner, _SUITE, [case := outcome.as_case(variant.name, _SUITE)])
        return case.status == "passed"

    def _skip(self, setting: Setting, reason: str) -> None:
        case = Case(id=self.variant(setting).name, suite=_SUITE, status="skipped", reason=reason)
        record_cases(self.runner, _SUITE, [case])


def _times(outcome: Outcome) -> Mapping[int, float]:
    """Returns the mean log time by size, over both placements: no rule tells them apart."""
    logs: dict[int, list[float]] = {}
    for sizes in collect(outcome.result.benchmarks).values():
        for size, sample in sizes.items():
            logs.setdefault(size, []).extend(sample.log_times.values())
    return {size: fmean(values) for size, values in logs.items()}
