"""`bench` as the work: it compares two builds, or runs one to see whether it fails."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from sys import maxsize

from msgspec import Struct

from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.bisection.builds.source import Build
from ringcheck.bisection.work.trial import Symptom, Trial, read_trial
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.benchmarks import series_id
from ringcheck.model.bench.comparison import Criteria, CurveKey
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.runner.plan import Plan
from ringcheck.runner.runner import Runner


class Sizes(Struct, frozen=True):
    """A part of the benchmark: these curves, from the first size to the last."""

    curves: tuple[CurveKey, ...]
    first_bytes: int
    last_bytes: int


@dataclass(frozen=True)
class BenchWork:
    request: BenchRequest
    inventory: GpuInventory
    criteria: Criteria
    against: Callable[[Bench, Bench, Criteria], Plan]  # of a baseline and a candidate
    name = "bench"
    needs_library = True
    symptoms_at_once = maxsize

    @property
    def env(self) -> EnvChanges:
        return self.request.launch.env

    @property
    def has_floors(self) -> bool:
        return bool(self.request.matrix.floors)

    async def survey(self, runner: Runner, build: Build, attempt: int) -> Trial:
        return await self.look_for(runner, build, (), narrow=False)

    async def look_for(
        self, runner: Runner, build: Build, symptoms: Sequence[Symptom], *, narrow: bool
    ) -> Trial:
        bench = await self._prepare(build)
        if narrow and all(symptom.is_a_case for symptom in symptoms):
            bench = _with_series(bench, {symptom.key[1] for symptom in symptoms})
        return read_trial(await runner.run_nested(bench.run, build.revision.name), build, symptoms)

    async def compare(
        self, runner: Runner, old: Build, new: Build, sizes: Sizes | None, criteria: Criteria
    ) -> Trial:
        benches = [_with_sizes(await self._prepare(build), sizes) for build in (old, new)]
        plan = self.against(benches[0], benches[1], criteria)
        return read_trial(await runner.run_nested(plan.run, new.revision.name), new)

    async def _prepare(self, build: Build) -> Bench:
        request = replace(self.request, launch=replace(self.request.launch, library=build.library))
        return await asyncio.to_thread(prepare, request, self.inventory)


def _with_sizes(bench: Bench, sizes: Sizes | None) -> Bench:
    """A floor would end a comparison, so there are none."""
    bench = replace(bench, matrix=replace(bench.matrix, floors=()))
    if sizes is None:
        return bench
    # A row's size is the one asked for, rounded down to whole elements for each rank.
    first, last = (
        next((asked for asked in bench.sizes if asked >= size), bench.sizes[-1])
        for size in (sizes.first_bytes, sizes.last_bytes)
    )
    bench = replace(bench, matrix=replace(bench.matrix, min_bytes=first, max_bytes=last))
    return _with_series(bench, {curve.series for curve in sizes.curves})


def _with_series(bench: Bench, ids: set[str]) -> Bench:
    """Leaves out the collectives, types and operations that are in none of these series."""
    matrix = bench.matrix
    kept = [
        (name, dtype, op)
        for name, dtype, op in product(matrix.collectives, matrix.dtypes, matrix.ops)
        for program, reduction in product((name, f"{name}_perf"), (op, None))
        if series_id(program, dtype, reduction) in ids
    ]
    if not kept:
        return bench
    names, dtypes, ops = (tuple(dict.fromkeys(column)) for column in zip(*kept, strict=True))
    floors = tuple(floor for floor in matrix.floors if floor.collective in names)
    matrix = replace(matrix, collectives=names, dtypes=dtypes, ops=ops, floors=floors)
    return replace(bench, matrix=matrix)
