"""The plan of `ringcheck experiment`: probe every variant, then time them in turns."""

import asyncio
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ringcheck.analysis.comparison import compare_sides
from ringcheck.bench.request import Bench, BenchRequest, prepare
from ringcheck.experiments.arm import Arm
from ringcheck.experiments.environment import conf_files_in_force, stubborn_conf_files
from ringcheck.experiments.folder import MANIFEST, Folder
from ringcheck.experiments.manifest import render_manifest
from ringcheck.experiments.record import record_launches
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.experiments.trial import SUITE, Trial
from ringcheck.host.conf_files import ConfFile
from ringcheck.host.gpus import GpuInventory
from ringcheck.model import events
from ringcheck.model.comparison import Criteria
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
from ringcheck.model.experiment import Experiment, VariantSpec
from ringcheck.model.facts import TIME
from ringcheck.model.findings import NOTHING_TESTED, Finding
from ringcheck.model.units import counted
from ringcheck.report.experiment_tables import render_tables
from ringcheck.runner.runner import Runner


def prepare_arms(
    experiment: Experiment, request: BenchRequest, inventory: GpuInventory, removed: Sequence[str]
) -> dict[str, Arm]:
    """The baseline's comes first. `removed` are the variables that the environment has lost."""
    arms = {}
    for spec in (experiment.baseline, *experiment.variants):
        try:
            bench = _prepare(spec, experiment.baseline, request, inventory)
        except UsageError as error:
            if spec is experiment.baseline:
                raise
            raise UsageError(f"{experiment.path}: {spec.name}: {error}") from None
        # Unset once more, so that the command in each log reproduces its launch from any shell.
        env = {name: os.environ.get(name) for name in ("NCCL_CONF_FILE", *removed)}
        env = {name: value for name, value in env.items() if name not in bench.setup.env}
        env |= {name: None for name, value in spec.env.items() if value is None}
        arms[spec.name] = Arm(spec.name, bench, env)
    return arms


def _prepare(
    spec: VariantSpec, baseline: VariantSpec, request: BenchRequest, inventory: GpuInventory
) -> Bench:
    """Flags win over the file's baseline, and what a variant changes wins over both."""
    launch = request.launch
    changes = {k: v for k, v in spec.env.items() if k not in baseline.env or baseline.env[k] != v}
    env = {k: v for k, v in {**baseline.env, **launch.env, **changes}.items() if v is not None}
    library = spec.library if spec.library != baseline.library else launch.library or spec.library
    bench = prepare(replace(request, launch=replace(launch, env=env, library=library)), inventory)
    of_the_log = [each for each in (*spec.expect, *spec.needs) if each.fact != TIME]
    if bench.setup.engine == "mpi" and (of_the_log or spec.graph or spec.topology):
        raise UsageError(
            "this experiment reads the debug log of NCCL or RCCL, and the engine is mpi; "
            "it needs GPUs, and `ringcheck doctor` says which are visible"
        )
    return bench


@dataclass(frozen=True)
class ExperimentPlan:
    experiment: Experiment
    arms: Mapping[str, Arm]
    criteria: Criteria
    launches: int
    seed: int
    removed: Sequence[str]

    async def run(self, runner: Runner) -> None:
        folder = Folder(runner.directory.path)
        specs = (self.experiment.baseline, *self.experiment.variants)
        trials = [Trial(spec, self.arms[spec.name], runner, folder) for spec in specs]
        runner.emit(events.CasesPlanned(suite=SUITE, ids=tuple(spec.name for spec in specs)))
        try:
            await self._probe(runner, trials)
            await self._time(runner, folder, [trial for trial in trials if trial.is_timed])
            self._conclude(runner, trials)
            folder.finish()
        except asyncio.CancelledError:
            runner.report(_note(f"to resume, run the same command with --out {folder.path}"))
            raise
        finally:
            arms = list(self.arms.values())
            folder.write(
                MANIFEST, render_manifest(runner.info, arms, self.removed, _confs(arms[0]))
            )
            for name, content in render_tables([trial.record() for trial in trials]).items():
                folder.write(name, content)

    async def _probe(self, runner: Runner, trials: Sequence[Trial]) -> None:
        baseline, *variants = trials
        await baseline.probe(baseline)
        for finding in stubborn_conf_files(_confs(baseline.arm), baseline.arm.variables):
            runner.report(finding)
        for trial in variants:
            if not baseline.is_timed:
                trial.skipped = "the baseline did not run"
                continue
            trial.prepare(baseline)
            if not trial.skipped:
                await trial.probe(baseline)

    async def _time(self, runner: Runner, folder: Folder, trials: Sequence[Trial]) -> None:
        fingerprint = await asyncio.to_thread(self._fingerprint, runner, trials)
        done = folder.resume(fingerprint)[: self.launches]
        for trial in trials:
            trial.arm.launches += (b for block in done for b in block.launches[trial.spec.name])
            record_launches(runner, trial.arm.launches, trial.spec.name)
        if done:
            taken = counted(len(done), "launch", "launches")
            runner.report(_note(f"resumed: {taken} of each variant came from the interrupted run"))
        blocks = balanced_blocks(trials, self.launches, self.seed)
        for number, block in enumerate(blocks[len(done) :], start=len(done) + 1):
            measured = {}
            for trial in block:
                if trial.is_timed and trials[0].is_timed:
                    measured[trial.spec.name] = (await trial.time(number)).benchmarks
            # A failure stays out of the journal: a resumed run must meet it for itself.
            if all(trial.is_timed for trial in trials):
                folder.finish_block(fingerprint, measured)

    def _fingerprint(self, runner: Runner, trials: Sequence[Trial]) -> str:
        """The probes run afresh each time, so they show whether the library is still the same."""
        parts: list[object] = [runner.info.machine, self.seed]
        for trial in trials:
            arm = trial.arm
            argvs = [command.argv for _, command in arm.bench.launches()]
            programs = {word for argv in argvs for word in argv if word.endswith("_perf")}
            unreported = [] if arm.libraries else [arm.bench.setup.library]
            digests = [file_sha256(Path(file)) for file in (*sorted(programs), *unreported) if file]
            edits = trial.spec.graph, trial.spec.topology
            # A batch job that is queued again gets new values for such as CUDA_CACHE_PATH.
            variables = {k: v for k, v in arm.variables.items() if "CCL_" in k or "LD_" in k}
            parts += [arm.name, arm.bench.matrix, arm.bench.setup.placement, argvs, digests]
            parts += [edits, trial.spec.env, variables, arm.libraries, arm.library, arm.facts]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _conclude(self, runner: Runner, trials: Sequence[Trial]) -> None:
        baseline, *variants = trials
        for trial in variants:
            if trial.is_timed and not baseline.is_timed:
                trial.skipped = "the baseline failed before its launches were done"
            elif trial.is_timed:
                found = compare_sides(
                    baseline.arm.side(), trial.arm.side(), self.criteria, paired=True
                )
                # A variant may well be meant to be slower; its expectations judge that.
                trial.comparison = structs.replace(found, advisory=True)
                runner.emit(events.ComparisonMade(comparison=trial.comparison))
        for trial in trials:
            runner.emit(events.CaseEnded(case=trial.conclude(baseline)))
        unsure = [t for t in variants if t.comparison and t.comparison.verdict == "no_verdict"]
        if all(trial.skipped for trial in variants):
            runner.report(_note("no variant could run", NOTHING_TESTED))
        elif self.criteria.sensitivity is not None and unsure and unsure[0].comparison:
            why = f"{unsure[0].spec.name}: {unsure[0].comparison.reason}"
            runner.report(_note(why, NOTHING_TESTED))


def _confs(arm: Arm) -> list[ConfFile]:
    return conf_files_in_force(arm.log, {**os.environ, **arm.variables})


def _note(message: str, code: str = "resume") -> Finding:
    return Finding(code=code, message=message, severity="note")
