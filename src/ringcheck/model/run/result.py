"""The outcome of a run, as result.json holds it."""

import hashlib
from typing import Literal

from msgspec import Struct, json

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.check.summary import CheckSummary
from ringcheck.model.launch.machine import Rank
from ringcheck.model.run.bisection import Bisection
from ringcheck.model.run.cases import Case
from ringcheck.model.run.changes import TestChanges
from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.fleet import Fleet
from ringcheck.model.run.tuning import Tuning
from ringcheck.model.run.variants import ProbedVariant

Verdict = Literal["passed", "failed", "no_verdict", "interrupted"]


class JobResult(Struct, frozen=True, kw_only=True):
    """One launch. Times are seconds since the run began."""

    id: int
    name: str
    worker: int
    log: str
    suite: str | None
    cases: tuple[str, ...]
    started: float
    ended: float | None = None
    exit_status: int | None = None
    ranks: tuple[Rank, ...] = ()
    launcher: str | None = None  # through which the ranks' output reached the log
    library_version: str | None = None  # of a file that was read: what its debug lines state
    stacks: str | None = None  # if it hung: the beginning of its stacks.txt


class RunResult(Struct, frozen=True, kw_only=True):
    """The outcome of one ringcheck run."""

    format: int
    verdict: Verdict
    reason: str
    signal: int | None
    seconds: float | None
    run: RunInfo
    cases: tuple[Case, ...]
    benchmarks: tuple[Benchmark, ...]
    findings: tuple[Finding, ...]
    jobs: tuple[JobResult, ...]
    comparisons: tuple[Comparison, ...] = ()
    fleet: Fleet | None = None
    tuning: Tuning | None = None
    variants: tuple[ProbedVariant, ...] = ()  # of an experiment, with its baseline first
    refused: bool | None = None  # whether bad usage or input ended it
    check: CheckSummary | None = None
    changes: TestChanges | None = None  # since earlier runs
    bisect: Bisection | None = None


def identity_of(result: RunResult) -> str:
    """Tells runs apart where their ids do not: two hosts may draw one id in the same second."""
    run = result.run
    facts = (run.id, run.machine.hostname, run.command_line, result.seconds)
    return hashlib.sha256(json.encode(facts)).hexdigest()
