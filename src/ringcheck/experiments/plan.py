"""The plan of `ringcheck experiment`: probe every variant, then time them in turns."""

import asyncio
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ringcheck.analysis.comparison import compare_sides
from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.experiments.case import SUITE, VariantCase
from ringcheck.experiments.environment import conf_files_in_force, stubborn_conf_files
from ringcheck.experiments.folder import MANIFEST, Folder
from ringcheck.experiments.manifest import render_manifest
from ringcheck.experiments.record import record_launches
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.experiments.variant import Variant
from ringcheck.host.conf_files import ConfFile
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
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
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner


def prepare_variants(
    experiment: Experiment, request: BenchRequest, inventory: GpuInventory, cleaned: EnvChanges
) -> dict[str, Variant]:
    """The baseline's comes first. `cleaned` lies below the variables of the file and the flags."""
    variants = {}
    for spec in (experiment.baseline, *experiment.variants):
        try:
            bench = _prepare(spec, experiment.baseline, request, inventory, cleaned)
        except UsageError as error:
            if spec is experiment.baseline:
                raise
            raise UsageError(f"{experiment.path}: {spec.name}: {error}") from None
        env: dict[str, str | None] = {name: None for name, v in spec.env.items() if v is None}
        variants[spec.name] = Variant(spec.name, bench, env)
    return variants


def _prepare(
    spec: VariantSpec,
    baseline: VariantSpec,
    request: BenchRequest,
    inventory: GpuInventory,
    cleaned: EnvChanges,
) -> Bench:
    """Flags win over the file's baseline, and what a variant changes wins over both."""
    launch = request.launch
    changes = {k: v for k, v in spec.env.items() if k not in baseline.env or baseline.env[k] != v}
    env = {**cleaned, **baseline.env, **launch.env, **changes}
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
    variants: Mapping[str, Variant]
    criteria: Criteria
    launches: int
    seed: int
    request: BenchRequest
    cleaned: EnvChanges

    @property
    def removed(self) -> list[str]:
        """The inherited variables that the launches lack."""
        return [name for name in self.cleaned if name in os.environ]

    @property
    def _specs(self) -> tuple[VariantSpec, ...]:
        return self.experiment.baseline, *self.experiment.variants

    @property
    def _baseline(self) -> Variant:
        return self.variants[self.experiment.baseline.name]

    async def preview(self, runner: Runner) -> Preview:
        return Preview(list(self._lines()))

    def _lines(self) -> Iterator[str]:
        yield from self._baseline.bench.lines()
        if self.removed:
            yield f"unset    {' '.join(self.removed)}"
        launches = counted(self.launches, "launch", "launches")
        for spec in self._specs:
            own, shared = self.variants[spec.name].variables, self._baseline.variables
            parts = [
                f"a probe and {launches}" if spec.timed else "a probe",
                *(f"{name}={value}" for name, value in own.items() if shared.get(name) != value),
                *([f"library {spec.library}"] if spec.library else []),
                *(["edited graphs"] if spec.graph else []),
                *(["an edited topology"] if spec.topology else []),
            ]
            yield plain(f"variant  {spec.name}: {', '.join(parts)}")

    def describe(self) -> Description:
        bench, bin_dir = self._baseline.bench, self.request.bin_dir
        settings = {
            "experiment": self.experiment.name,
            **bench.settings(),
            "bin_dir": str(bin_dir) if bin_dir else None,
            "launches": self.launches,
            "seed": self.seed,
            **structs.asdict(self.criteria),
            "variables": {name: variant.variables for name, variant in self.variants.items()},
        }
        env = {**self.cleaned, **self.request.launch.env}
        return Description("experiment", settings, bench.gpus, env)

    async def run(self, runner: Runner) -> None:
        folder = Folder(runner.directory.path)
        specs = self._specs
        cases = [VariantCase(spec, self.variants[spec.name], runner, folder) for spec in specs]
        runner.emit(events.CasesPlanned(suite=SUITE, ids=tuple(spec.name for spec in specs)))
        for spec in specs:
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
            variants, confs = list(self.variants.values()), _conf_files(self._baseline)
            folder.write(MANIFEST, render_manifest(runner.info, variants, self.removed, confs))

    async def _probe(self, runner: Runner, cases: Sequence[VariantCase]) -> None:
        baseline, *others = cases
        await baseline.probe(baseline)
        confs = _conf_files(baseline.variant)
        for finding in stubborn_conf_files(confs, baseline.variant.variables):
            runner.report(finding)
        for case in others:
            if not baseline.is_timed:
                case.skipped = "the baseline did not run"
                continue
            case.prepare(baseline)
            if not case.skipped:
                await case.probe(baseline)

    async def _time(self, runner: Runner, folder: Folder, cases: Sequence[VariantCase]) -> None:
        fingerprint = await asyncio.to_thread(_fingerprint, runner.info.machine, self.seed, cases)
        done = folder.resume(fingerprint)[: self.launches]
        for case in cases:
            case.variant.launches += (b for block in done for b in block.launches[case.spec.name])
            record_launches(runner, case.variant.launches, case.spec.name)
        if done:
            taken = counted(len(done), "launch", "launches")
            runner.report(_note(f"resumed: {taken} of each variant came from the interrupted run"))
        blocks = balanced_blocks(cases, self.launches, self.seed)
        for number, block in enumerate(blocks[len(done) :], start=len(done) + 1):
            measured = {}
            for case in block:
                if case.is_timed and cases[0].is_timed:
                    measured[case.spec.name] = [*(await case.time(number)).result.benchmarks]
            # A failure stays out of the journal: a resumed run must meet it for itself.
            if all(case.is_timed for case in cases):
                folder.finish_block(fingerprint, measured)

    def _conclude(self, runner: Runner, cases: Sequence[VariantCase]) -> None:
        baseline, *others = cases
        for case in others:
            if case.is_timed and not baseline.is_timed:
                case.skipped = "the baseline failed before its launches were done"
            elif case.is_timed:
                found = compare_sides(
                    baseline.variant.side(), case.variant.side(), self.criteria, paired=True
                )
                # A variant may well be meant to be slower; its expectations judge that.
                case.comparison = structs.replace(found, advisory=True)
                runner.emit(events.ComparisonMade(comparison=case.comparison))
        for case in cases:
            runner.emit(events.CaseEnded(case=case.conclude(baseline)))
        unsure = [c for c in others if c.comparison and c.comparison.verdict == "no_verdict"]
        if all(case.skipped for case in others):
            runner.report(_note("no variant could run", NOTHING_TESTED))
        elif self.criteria.sensitivity is not None and unsure and unsure[0].comparison:
            why = f"{unsure[0].spec.name}: {unsure[0].comparison.reason}"
            runner.report(_note(why, NOTHING_TESTED))


def _fingerprint(machine: Machine, seed: int, cases: Sequence[VariantCase]) -> str:
    """The probes run afresh each time, so they show whether the library is still the same."""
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


def _conf_files(variant: Variant) -> list[ConfFile]:
    return conf_files_in_force(variant.log, changed_env({**variant.bench.setup.env, **variant.env}))


def _note(message: str, code: str = "resume") -> Finding:
    return Finding.of(code, message, severity="note")
