"""`ringcheck test --dry-run`."""

import shutil
import tempfile
from pathlib import Path
from typing import NoReturn

import typer

from ringcheck.cli.options import RunFlags
from ringcheck.model.events import RunInfo
from ringcheck.model.result import Verdict
from ringcheck.model.verdict import exit_status
from ringcheck.report.json import print_json
from ringcheck.report.plain import plain
from ringcheck.report.terminal import make_console
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.runner import Runner
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.suite import Test

_FORMAT = 1


def dry_run(plan: SuitesPlan, info: RunInfo, flags: RunFlags) -> NoReturn:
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

    errors = make_console(stderr=True)
    for case in result.cases:
        errors.print(plain(f"{case.reason}; the log is in {scratch / 'logs'}"))
    faults = [finding.message for finding in result.findings if finding.severity == "error"]
    for fault in faults:
        errors.print(plain(fault))
    for suite, test in selected:
        if test.outcome:
            errors.print(plain(f"would not run {test.id} ({suite}): {test.outcome.reason}"))
    runnable = [(suite, test.id) for suite, test in selected if test.outcome is None]
    if flags.as_json:
        listed = [{"suite": suite, "id": id} for suite, id in runnable]
        print_json({"format": _FORMAT, "tests": listed})
    else:
        make_console().file.writelines(plain(f"{suite}\t{id}\n") for suite, id in runnable)

    verdict: Verdict = "passed" if runnable else "no_verdict"
    broken = any(test.outcome and test.outcome.status != "skipped" for _, test in selected)
    if result.cases or faults or broken:
        verdict = "failed"
    raise typer.Exit(exit_status(verdict, signal=result.signal, allow_empty=flags.allow_empty))
