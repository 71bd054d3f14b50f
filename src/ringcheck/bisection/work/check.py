"""`check` as the work: it searches the bad end, and replays what it found on the other builds."""

import asyncio
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ringcheck.bisection.builds.source import Build
from ringcheck.bisection.work.trial import Symptom, Trial, read_trial
from ringcheck.check.areas import SUITE
from ringcheck.check.request import CheckRequest, prepare
from ringcheck.model.check.summary import Fault
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.run.result import RunResult
from ringcheck.runner.runner import Runner

_FIRST_SEARCH_SECONDS = 3  # most faults show at once, and one is enough


@dataclass(frozen=True)
class CheckWork:
    request: CheckRequest
    name = "check"
    needs_library = True
    symptoms_at_once = 1

    @property
    def env(self) -> EnvChanges:
        return self.request.launch.env

    async def survey(self, runner: Runner, build: Build, attempt: int) -> Trial:
        seconds = self.request.seconds
        seconds = seconds if attempt else min(seconds, _FIRST_SEARCH_SECONDS)
        return await _run(runner, build, replace(self.request, seconds=seconds))

    async def look_for(
        self, runner: Runner, build: Build, symptoms: Sequence[Symptom], *, narrow: bool
    ) -> Trial:
        [symptom] = symptoms
        if not (narrow and symptom.replay):
            seconds = self.request.seconds
            seconds = min(seconds, _FIRST_SEARCH_SECONDS) if narrow else seconds
            return await _run(runner, build, replace(self.request, seconds=seconds), symptoms)
        with tempfile.TemporaryDirectory() as folder:
            (saved := Path(folder, "program.json")).write_text(symptom.replay)
            return await _run(runner, build, replace(self.request, replay=saved), symptoms)


async def _run(
    runner: Runner, build: Build, request: CheckRequest, sought: Sequence[Symptom] = ()
) -> Trial:
    request = replace(request, launch=replace(request.launch, library=build.library))
    plan = await asyncio.to_thread(prepare, request)
    result = await runner.run_nested(plan.run, build.revision.name)
    trial, faults = read_trial(result, build, sought), result.check.faults if result.check else ()
    saved = [(fault, _put_away(runner, result, fault)) for fault in faults]
    ends = {case.id: case.status for case in result.cases}
    found = [
        Symptom(
            (SUITE, fault.area), fault.summary, program.read_text(), ends.get(fault.area, "failed")
        )
        for fault, program in saved
        if not fault.is_known
    ]
    others = (symptom for symptom in trial.failures if not symptom.is_a_case)
    return structs.replace(trial, failures=(*found, *others)) if found and trial.ran else trial


def _put_away(runner: Runner, result: RunResult, fault: Fault) -> Path:
    """Moves the fault's files beside the log, since the next step would use the same names."""
    failed = (case.job for case in result.cases if case.id == fault.area and case.job)
    folder = runner.directory.files_folder(next(failed, result.jobs[-1].id))
    folder.mkdir(exist_ok=True)
    for name in (fault.reproducer, fault.replay):
        (runner.directory.path / name).rename(folder / name)
    return folder / fault.replay
