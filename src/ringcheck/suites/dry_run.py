"""What a plan would run."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.result import Verdict
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.runner import Runner
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.suite import Test


@dataclass(frozen=True)
class DryRun:
    tests: list[tuple[str, str]]  # suite and id
    notes: list[str]  # on what would not run
    verdict: Verdict
    signal: int | None


def list_plan(plan: SuitesPlan, info: RunInfo) -> DryRun:
    """Lists in a scratch run directory, which stays only if its logs explain a failure."""
    selected: list[tuple[str, Test]] = []

    async def list_only(runner: Runner) -> None:
        for framework, tests in (await plan.select(runner)).items():
            selected.extend((framework.suite.name, test) for test in tests)

    scratch, result = Path(tempfile.mkdtemp(prefix="ringcheck-")), None
    try:
        result = Runner(RunDirectory(scratch), info).run(list_only)
    finally:
        if not (result and result.cases):
            shutil.rmtree(scratch)

    faults = [f"{case.reason}; the log is in {scratch / 'logs'}" for case in result.cases]
    faults += [finding.message for finding in result.findings if finding.severity == "error"]
    settled = [(suite, test.id, test.outcome) for suite, test in selected if test.outcome]
    notes = [f"would not run {id} ({suite}): {outcome.reason}" for suite, id, outcome in settled]
    runnable = [(suite, test.id) for suite, test in selected if test.outcome is None]
    verdict: Verdict = "passed" if runnable else "no_verdict"
    if faults or any(outcome.status != "skipped" for *_, outcome in settled):
        verdict = "failed"
    return DryRun(runnable, faults + notes, verdict, result.signal)
