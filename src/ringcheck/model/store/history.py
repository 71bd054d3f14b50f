"""What the history holds, as the store, the server and its clients speak of it."""

import hashlib
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ringcheck.model.bench.benchmarks import Benchmark, Timing
from ringcheck.model.run.cases import Case, Status
from ringcheck.model.run.changes import TestChange, TestChanges
from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.result import Verdict
from ringcheck.model.units import counted

FORMAT = 1  # of `history --json` and the server's own API. A new field keeps the format.
MAX_BYTES = 1 << 62  # of a size that SQLite can hold


class SeriesKey(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Hardware and settings: figures with one key are comparable, whatever library or host.

    Stored ids derive from its JSON, so a new field needs a default.
    """

    name: str  # all_reduce_float_sum
    engine: str | None
    hardware: tuple[str, ...]  # GPU models; without GPUs, the CPU's
    ranks: int | None
    hosts: int
    ranks_per_process: int
    timing: Timing
    environment: dict[str, str]
    arguments: str = ""  # for nccl-tests, beyond ringcheck's own

    @property
    def id(self) -> str:
        timing = {
            name: value for name, value in msgspec.structs.asdict(self.timing).items() if value
        }
        facts = {**msgspec.to_builtins(self), "timing": timing}
        return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:16]

    def settings(self) -> dict[str, str]:
        timing = msgspec.structs.asdict(self.timing)
        own = {"engine": self.engine, "ranks_per_process": self.ranks_per_process, **timing}
        own["arguments"] = self.arguments
        return {name: str(value) for name, value in own.items() if value} | self.environment

    def describe_hardware(self) -> str:
        ranks = counted(self.ranks, "rank") if self.ranks else "unknown ranks"
        return ", ".join([f"{ranks} on {counted(self.hosts, 'host')}", *self.hardware])

    def describe_settings(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.settings().items())


class RunEntry(Struct, frozen=True, kw_only=True):
    id: str
    started: datetime
    command: str
    verdict: Verdict
    reason: str
    host: str
    library: str | None
    pinned: bool
    commit: str | None = None
    branch: str | None = None
    profile: str | None = None


class Point(Struct, frozen=True):
    """One size in one run: the median over its cycles."""

    run: str
    started: datetime
    library: str | None
    good: bool
    time_us: float
    bandwidth: float | None  # bus bandwidth; with one rank, the algorithm's


class Change(Struct, frozen=True, kw_only=True):
    """A lasting step in the time of one size."""

    bytes: int
    last_before: Point
    first_after: Point
    ratio: float  # of the median times after and before it


class Trend(Struct, frozen=True, kw_only=True):
    id: str
    series: SeriesKey
    bytes: int
    points: tuple[Point, ...]  # oldest first
    changes: tuple[Change, ...]


class FlakyTest(Struct, frozen=True, kw_only=True):
    suite: str
    id: str
    hardware: str
    runs: int
    failed: int
    retried: int  # runs in which it passed only on a retry
    last_run: str  # in which it did either


class TestResult(Struct, frozen=True, kw_only=True):
    """One test in one run."""

    run: str
    started: datetime
    commit: str | None
    branch: str | None
    profile: str | None
    hardware: str
    status: Status
    seconds: float | None
    reason: str | None


class TestTimeline(Struct, frozen=True, kw_only=True):
    suite: str
    id: str
    results: tuple[TestResult, ...]  # oldest first
    failure: TestChange | None  # where it began, if the newest result is one


class FailureQuery(Struct, frozen=True, kw_only=True):
    run: RunInfo
    cases: tuple[Case, ...]  # those that failed
    branch: str | None  # whose earlier runs count


class DatedFailures(Struct, frozen=True):
    changes: TestChanges | None


class BaselineQuery(Struct, frozen=True, kw_only=True):
    series: SeriesKey
    sizes: tuple[Annotated[int, Meta(ge=0, le=MAX_BYTES)], ...]


class BaselineLaunch(Struct, frozen=True, kw_only=True):
    run: str
    benchmark: Benchmark  # only the rows for which this run is among the last good ones


class Baseline(Struct, frozen=True, kw_only=True):
    """The answer to one query."""

    launches: tuple[BaselineLaunch, ...] = ()  # newest first
    pinned: str | None = None  # the run, where a pin chose it
    nearest: SeriesKey | None = None  # without launches: the same hardware with other settings
