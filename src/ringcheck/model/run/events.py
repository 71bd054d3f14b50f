"""The record of a run: what happened, in order. Every output derives from these."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Benchmark, BenchmarkVerdict, Row
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.check.summary import CheckSummary
from ringcheck.model.launch.machine import Machine, Rank
from ringcheck.model.run.bisection import Bisection
from ringcheck.model.run.cases import Case
from ringcheck.model.run.changes import TestChanges
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.fleet import Fleet
from ringcheck.model.run.tuning import Tuning
from ringcheck.model.run.variants import ProbedVariant

# Of events.jsonl and result.json. A new field with a default keeps the format.
FORMAT = 1


class _Event(Struct, frozen=True, kw_only=True, tag_field="event"):
    pass


class RunInfo(Struct, frozen=True, kw_only=True):
    id: str
    command: str  # bench, test, ...
    command_line: str
    started: datetime
    ringcheck_version: str
    machine: Machine
    environment: dict[str, str]
    settings: dict[str, Any]  # what the command resolved its options to
    link: str | None = None  # the page of the CI run that it was part of
    commit: str | None = None  # of the sources under test
    branch: str | None = None
    profile: str | None = None  # of `test`; for `torch`, the scope

    @property
    def is_merged(self) -> bool:
        """Whether `report` made it of several runs."""
        return "merged" in self.settings

    @property
    def shard(self) -> tuple[int, int]:
        """Its number, from 1, and the number of shards. A run that is not split is 1 of 1."""
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(self.settings.get("shard")))
        return (int(match[1]), int(match[2])) if match else (1, 1)

    @property
    def gpu_models(self) -> str:
        models = sorted({gpu.name or "unknown GPU" for gpu in self.machine.gpus})
        return ", ".join(models) or "no GPU"

    @property
    def web_link(self) -> str | None:
        """`link`, if it is safe to follow and to embed. A record may come from anyone."""
        safe = re.fullmatch(r"https?://[\w./:%~+-]{1,500}", self.link or "", re.ASCII)
        return self.link if safe else None


def profile_in(settings: Mapping[str, Any]) -> str | None:
    """The name of the set of tests that a run with these settings was asked for."""
    match settings:
        case {"request": {"profile": str(name)}} | {"scope": str(name)}:
            return name
    return None


class RunStarted(_Event, frozen=True, tag="run_started"):
    format: int
    run: RunInfo


class CasesPlanned(_Event, frozen=True, tag="cases_planned"):
    """Work that must be accounted for: a planned case that never ends was not run."""

    suite: str
    ids: tuple[str, ...]


class CaseEnded(_Event, frozen=True, tag="case_ended"):
    """A later result for the same case replaces an earlier one."""

    case: Case


class JobStarted(_Event, frozen=True, tag="job_started"):
    job: int
    name: str
    at: float  # seconds since the run began
    worker: int
    log: str  # relative to the run directory
    suite: str | None = None
    cases: tuple[str, ...] = ()  # what it was given to run
    launcher: str | None = None  # through which the ranks' output reaches the log


class RanksStarted(_Event, frozen=True, tag="ranks_started"):
    job: int
    ranks: tuple[Rank, ...]


class JobEnded(_Event, frozen=True, tag="job_ended"):
    job: int
    at: float
    exit_status: int | None  # negative for a signal
    stacks: str | None = None  # if it hung: the beginning of its stacks.txt


class BenchmarkStarted(_Event, frozen=True, tag="benchmark_started"):
    """Sent again under the same index once more is known of the benchmark."""

    index: int
    benchmark: Benchmark


class RowMeasured(_Event, frozen=True, tag="row_measured"):
    index: int
    row: Row


class BenchmarkEnded(_Event, frozen=True, tag="benchmark_ended"):
    index: int
    verdict: BenchmarkVerdict
    reason: str | None = None


class FindingMade(_Event, frozen=True, tag="finding_made"):
    finding: Finding


class ComparisonMade(_Event, frozen=True, tag="comparison_made"):
    comparison: Comparison


class TestsCompared(_Event, frozen=True, tag="tests_compared"):
    changes: TestChanges


class FleetJudged(_Event, frozen=True, tag="fleet_judged"):
    fleet: Fleet


class TuningFound(_Event, frozen=True, tag="tuning_found"):
    """Sent again whenever more is known."""

    tuning: Tuning


class VariantProbed(_Event, frozen=True, tag="variant_probed"):
    """Sent for each variant as an experiment begins, and again after its probe."""

    variant: ProbedVariant


class CheckAdvanced(_Event, frozen=True, tag="check_advanced"):
    """Sent before and after a failure is shrunk, and at most a hundred times in between."""

    check: CheckSummary


class LaunchesAdvanced(_Event, frozen=True, tag="launches_advanced"):
    """Progress of a plan whose cases say little of how far it has come."""

    done: int
    planned: int | None = None  # None where time or the results end it
    seconds_left: float | None = None  # at most


class BisectionAdvanced(_Event, frozen=True, tag="bisection_advanced"):
    """Sent again whenever more is known."""

    bisection: Bisection


class RunEnded(_Event, frozen=True, tag="run_ended"):
    at: float
    signal: int | None = None  # what interrupted it
    refusal: str | None = None  # the usage error that ended it


Event = (
    RunStarted
    | CasesPlanned
    | CaseEnded
    | JobStarted
    | RanksStarted
    | JobEnded
    | BenchmarkStarted
    | RowMeasured
    | BenchmarkEnded
    | FindingMade
    | ComparisonMade
    | TestsCompared
    | FleetJudged
    | TuningFound
    | VariantProbed
    | CheckAdvanced
    | LaunchesAdvanced
    | BisectionAdvanced
    | RunEnded
)
