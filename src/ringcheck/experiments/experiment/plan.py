"""The plan of `ringcheck experiment`: probe every variant, then time them in turns."""

import asyncio
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.experiments.blocks import Blocks
from ringcheck.experiments.experiment.case import SUITE, VariantCase
from ringcheck.experiments.experiment.environment import (
    clean_environment,
    conf_file_warnings,
    conf_files_in_force,
)
from ringcheck.experiments.experiment.folder import Folder
from ringcheck.experiments.experiment.manifest import render_manifest
from ringcheck.experiments.record import record_launches
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.experiments.variant import Variant, require_nccl, variables_of
from ringcheck.formats.fields import located
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.digest import file_sha256
from ringcheck.model.experiments.experiment import Experiment, VariantSpec
from ringcheck.model.experiments.facts import TIME
from ringcheck.model.launch.environment import EnvChanges, changed_env
from ringcheck.model.launch.machine import Machine
from ringcheck.model.run import events
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.variants import ProbedVariant
from ringcheck.model.units import counted
from ringcheck.report.plain import plain
from ringcheck.results.layout import DEFAULT_PARENT, MANIFEST_FILE
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    request: BenchRequest
    criteria: Criteria
    launches: int
    seed: int
    keep_env: Iterable[str] = ()  # patterns of inherited variables
    root: Path | None = None  # the folder that the file's `root` section counts from


def plan_experiment(experiment: Experiment, options: ExperimentOptions) -> "ExperimentPlan":
    """Prepares each variant's benchmark, so that no mistake waits until the others have run."""
    request, cleaned = options.request, clean_environment(options.keep_env)
    if options.root and experiment.root.bin_dir and not request.bin_dir:
        request = replace(request, bin_dir=options.root / experiment.root.bin_dir)
    inventory, baseline = detect_gpus(request.launch.full_env), experiment.variants[0]
    benches = {}
    for spec in experiment.variants:
        with nullcontext() if spec is baseline else located(experiment.path, spec.name):
            bench = prepare(_request_for(spec, baseline, request, cleaned), inventory)
            facts = {each.fact for each in (*spec.expect, *spec.needs)}
            if facts - {TIME} or spec.graph or spec.topology:
                require_nccl(bench, "this experiment reads the debug log of NCCL or RCCL")
        # What the file unsets stays so, even if the engine has a default for it.
        benches[spec.name] = bench.with_env({k: v for k, v in spec.env.items() if v is None})
    return ExperimentPlan(experiment, replace(options, request=request), benches, cleaned)


def _request_for(
    spec: VariantSpec, baseline: VariantSpec, request: BenchRequest, cleaned: EnvChanges
) -> BenchRequest:
    """Lays the flags over the file's baseline, and what the variant changes over both."""
    launch = request.launch
    changes = {k: v for k, v in spec.env.items() if k not in baseline.env or baseline.env[k] != v}
    env = {**cleaned, **baseline.env, **launch.env, **changes}
    library = spec.library if spec.library != baseline.library else launch.library or spec.library
    return replace(request, launch=replace(launch, env=env, library=library))


@dataclass(frozen=True)
class ExperimentPlan:
    experiment: Experiment
    options: ExperimentOptions
    benches: Mapping[str, Bench]  # by variant, with the baseline first
    cleaned: EnvChanges

    @property
    def runs_folder(self) -> Path:
        """The folder that gets its run directory, unless `--out` names one."""
        root = self.options.root
        return root / (self.experiment.root.out or "") if root else DEFAULT_PARENT

    @property
    def _removed(self) -> list[str]:
        """The inherited variables that the launches lack."""
        return [name for name in self.cleaned if name in os.environ]

    def describe(self) -> Description:
        options, (bench, *_) = self.options, self.benches.values()
        settings = {
            "experiment": self.experiment.name,
            **bench.settings(),
            "bin_dir": str(options.request.bin_dir) if options.request.bin_dir else None,
            "launches": options.launches,
            "seed": options.seed,
            **structs.asdict(options.criteria),
            "variables": {name: variables_of(each) for name, each in self.benches.items()},
        }
        env = {**self.cleaned, **options.request.launch.env}
        return Description("experiment", settings, bench.gpus, env)

    async def preview(self, runner: Runner) -> Preview:
        baseline, *_ = self.benches.values()
        lines = list(baseline.lines())
        if self._removed:
            lines.append(f"unset    {' '.join(self._removed)}")
        launches = counted(self.options.launches, "launch", "launches")
        for spec in self.experiment.variants:
            own, shared = variables_of(self.benches[spec.name]), variables_of(baseline)
            parts = [
                f"a probe and {launches}" if spec.timed else "a probe",
                *(f"{name}={value}" for name, value in own.items() if shared.get(name) != value),
                *([f"library {spec.library}"] if spec.library else []),
                *(["edited graphs"] if spec.graph else []),
                *(["an edited topology"] if spec.topology else []),
            ]
            lines.append(plain(f"variant  {spec.name}: {', '.join(parts)}"))
        return Preview(lines)

    async def run(self, runner: Runner) -> None:
        folder = Folder(runner.directory.path)
        runner.emit(events.CasesPlanned(suite=SUITE, ids=tuple(self.benches)))
        cases: list[VariantCase] = []
        for spec in self.experiment.variants:
            variant = Variant(runner, spec.name, self.benches[spec.name])
            cases.append(VariantCase(spec, variant, folder, baseline=cases[0] if cases else None))
            runner.emit(events.VariantProbed(variant=ProbedVariant(name=spec.name)))
        try:
            await self._probe(runner, cases)
            await self._time(runner, folder, [case for case in cases if case.is_timed])
            self._conclude(runner, cases)
            folder.finish()
        except asyncio.CancelledError:
            runner.report(_note(f"to resume, run the same command with --out {folder.path}"))
            raise
        finally:
            variants = [case.variant for case in cases]
            folder.write(MANIFEST_FILE, render_manifest(runner.info, variants, self._removed))

    async def _probe(self, runner: Runner, cases: Sequence[VariantCase]) -> None:
        baseline, *others = cases
        await baseline.probe()
        env = changed_env(baseline.variant.bench.setup.env)
        runner.report(*conf_file_warnings(conf_files_in_force(baseline.variant.log, env), env))
        for case in others:
            if baseline.is_timed:
                await case.probe()
            else:
                case.skipped = "the baseline did not run"

    async def _time(self, runner: Runner, folder: Folder, cases: Sequence[VariantCase]) -> None:
        launches, seed = self.options.launches, self.options.seed
        fingerprint = await asyncio.to_thread(_fingerprint, runner.info.machine, seed, cases)
        done = folder.resume(fingerprint)[:launches]
        for case in cases:
            case.variant.launches += (b for block in done for b in block.launches[case.spec.name])
            record_launches(runner, case.variant.launches, case.spec.name)
        if done:
            taken = counted(len(done), "launch", "launches")
            runner.report(_note(f"resumed: {taken} of each variant came from the interrupted run"))
        blocks, by_name = Blocks(runner), {case.spec.name: case for case in cases}
        orders = balanced_blocks(cases, launches, seed)
        for number, order in enumerate(orders[len(done) :], start=len(done) + 1):
            runner.emit(events.LaunchesAdvanced(done=number - 1, planned=launches))
            measured = {}
            variants = [case.variant for case in order if case.is_timed and cases[0].is_timed]
            async for variant, outcome in blocks.time(variants):
                by_name[variant.name].take_launch(number, outcome)
                measured[variant.name] = [*outcome.result.benchmarks]
            # A failure stays out of the journal: a resumed run must meet it for itself.
            if all(case.is_timed for case in cases):
                folder.finish_block(fingerprint, measured)

    def _conclude(self, runner: Runner, cases: Sequence[VariantCase]) -> None:
        baseline, *others = cases
        for case in others:
            if case.is_timed and not baseline.is_timed:
                case.skipped = "the baseline failed before its launches were done"
            elif case.is_timed:
                found = case.variant.compare_with(baseline.variant, self.options.criteria)
                # A variant may well be meant to be slower; its expectations judge that.
                case.comparison = structs.replace(found, advisory=True)
                runner.emit(events.ComparisonMade(comparison=case.comparison))
        for case in cases:
            runner.emit(events.CaseEnded(case=case.conclude()))
        unsure = [c for c in others if c.comparison and c.comparison.verdict == "no_verdict"]
        if all(case.skipped for case in others):
            runner.report(_note("no variant could run", NOTHING_TESTED))
        elif self.options.criteria.sensitivity is not None and unsure and unsure[0].comparison:
            why = f"{unsure[0].spec.name}: {unsure[0].comparison.reason}"
            runner.report(_note(why, NOTHING_TESTED))


def _fingerprint(machine: Machine, seed: int, cases: Sequence[VariantCase]) -> str:
    """Returns a hash of all that the times depend on, with what the fresh probes showed."""
    parts: list[object] = [machine, seed]
    for case in cases:
        spec, variant, bench = case.spec, case.variant, case.variant.bench
        argvs = [command.argv for _, command in bench.commands()]
        programs = {word for argv in argvs for word in argv if word.endswith("_perf")}
        unreported = [] if variant.libraries else [bench.setup.library]
        digests = [file_sha256(Path(file)) for file in (*sorted(programs), *unreported) if file]
        # A batch job that is queued again gets new values for such as CUDA_CACHE_PATH.
        variables = {k: v for k, v in variant.variables.items() if "CCL_" in k or "LD_" in k}
        parts += [spec.name, spec.graph, spec.topology, spec.env, variables]
        parts += [bench.matrix, bench.setup.placement, argvs, digests]
        parts += [variant.libraries, variant.library, variant.facts]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _note(message: str, code: str = "resume") -> Finding:
    return Finding.of(code, message, severity="note")
