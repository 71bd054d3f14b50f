"""Asks a plan what it would run."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from ringcheck.model.run.events import RunInfo
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.plan import Plan, Preview
from ringcheck.runner.run import Run
from ringcheck.runner.runner import Runner


def dry_run(plan: Plan, info: RunInfo) -> tuple[Preview, int | None]:
    """Returns the preview, and the signal that cut it short if one did.

    The scratch run directory stays only if its logs explain a failure.
    """
    preview = Preview(tests=(), verdict="no_verdict")

    async def work(runner: Runner) -> None:
        nonlocal preview
        preview = await plan.preview(runner)

    scratch, result = Path(tempfile.mkdtemp(prefix="ringcheck-")), None
    try:
        result = Run(RunDirectory(scratch), info).execute(work)
    finally:
        if not (result and result.cases):
            shutil.rmtree(scratch)
    faults = [f"{case.reason}; the log is in {scratch / 'logs'}" for case in result.cases]
    faults += [finding.message for finding in result.findings if finding.severity == "error"]
    if faults:
        preview = replace(preview, notes=[*faults, *preview.notes], verdict="failed")
    return preview, result.signal
