"""The plan of `ringcheck tune`: probe, search, write the rules, verify."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ringcheck.analysis.tuning_rules import fallback_rules, rules_for
from ringcheck.analysis.tuning_search import search
from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.experiments.tune.probe import Probe, probe
from ringcheck.experiments.tune.timer import NEVER_EXCUSED, BenchTimer, search_space
from ringcheck.experiments.tune.verify import BLOCKS, verify
from ringcheck.experiments.variant import Variant, require_nccl
from ringcheck.formats.tuner import render_tuner_file
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.bench.comparison import format_percent
from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.tuning import TUNABLE, Rule, Setting, TunedCollective, Tuning
from ringcheck.model.units import counted, format_size
from ringcheck.process.clock import awake_time
from ringcheck.process.deadline import within
from ringcheck.results.layout import TUNER_FILE
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner

_Choices = dict[str, dict[int, Setting]]
# The survey may take this share of the budget, or as long as this many of the first launch.
_SURVEY_SHARE, _SURVEY_LAUNCHES = 1 / 3, 5


def plan_tuning(request: BenchRequest, budget: float, plugin: Path | None) -> "TunePlan":
    bench = prepare(request, detect_gpus(request.launch.full_env))
    require_nccl(bench, "tune sets the variables of NCCL and RCCL")
    if bench.setup.ranks == 1:
        raise UsageError("one rank communicates with nobody; give --ranks of 2 or more")
    if len(bench.matrix.dtypes) > 1 or len(bench.matrix.ops) > 1:
        raise UsageError("a rule holds for all types and operations; give one --dtype and --op")
    if plugin and not plugin.is_file():
        raise UsageError(f"--tuner-plugin: {plugin} is not a file; name the plugin's .so")
    return TunePlan(bench, budget, plugin)


@dataclass(frozen=True)
class TunePlan:
    bench: Bench
    budget: float  # seconds
    plugin: Path | None

    def describe(self) -> Description:
        settings = self.bench.settings() | {"budget": self.budget}
        return replace(self.bench.describe(), command="tune", settings=settings)

    async def preview(self, runner: Runner) -> Preview:
        lines = [*self.bench.lines(), f"budget   {self.budget:g} s, shared among the collectives"]
        if self.plugin:
            lines.append(f"verify   {2 * BLOCKS + 1} more launches, with and without {self.plugin}")
        return Preview(lines)

    async def run(self, runner: Runner) -> None:
        began = awake_time()
        file = runner.directory.claim(TUNER_FILE).absolute()
        collectives = self.bench.matrix.collectives
        variant = Variant(runner, "default", self.bench)
        default = await probe(variant)
        variant.report(default.outcome)
        if default.outcome.failure:
            return
        first = awake_time() - began
        limit = max(_SURVEY_SHARE * self.budget, _SURVEY_LAUNCHES * first)
        usual = await self._survey(runner, default, limit)

        found: list[TunedCollective] = []
        winners: _Choices = {}
        for index, collective in enumerate(collectives):
            now = awake_time()
            share = (began + self.budget - now) / (len(collectives) - index)
            bench = replace(
                self.bench, matrix=replace(self.bench.matrix, collectives=(collective,))
            )
            timer = BenchTimer(runner, bench, now + share, [first / len(collectives)])
            space = search_space(collective, default, shared_gpu=bench.setup.share_gpu)
            timer.skip_unoffered(space)
            tuned, winners[collective] = await _inspect_winners(timer, await search(space, timer))
            found.append(tuned)
            runner.emit(events.TuningFound(tuning=_summarise(found)))
        tuning = self._with_rules(_summarise(found), default, usual, winners)
        for finding in self._warnings(tuning):
            runner.report(finding)
        runner.emit(events.TuningFound(tuning=tuning))
        if self.plugin and tuning.rules:
            file.write_bytes(render_tuner_file(tuning))
            verified = await verify(
                runner, self.bench, default, tuning, self.plugin.absolute(), file
            )
            summary = tuning.summary + ("; verified with the plugin" if verified else "")
            tuning = structs.replace(tuning, verified=verified, summary=summary)
            runner.emit(events.TuningFound(tuning=tuning))

    async def _survey(self, runner: Runner, default: Probe, limit: float) -> _Choices:
        """Returns the library's own choices at every size that the plugin will see."""
        if not default.choices:
            return {}
        setup, matrix = self.bench.setup, self.bench.matrix
        top = matrix.max_bytes if (matrix.max_bytes or 0) > setup.default_max_bytes else None
        wide = replace(
            matrix,
            collectives=TUNABLE,
            min_bytes=None,
            max_bytes=top,
            step_factor=2,
            step_bytes=None,
        )
        variant = Variant(runner, "survey", replace(self.bench, matrix=wide))
        choices: _Choices = {}
        try:
            seen = await within(probe(variant), limit)
        except asyncio.TimeoutError:
            why = "the launch that would show them was stopped, to keep within --budget"
        else:
            choices, why = seen.choices, seen.outcome.failure or "the logs do not show them"
            if wrong := seen.outcome.finding(*NEVER_EXCUSED):
                runner.report(wrong.about(variant.name))
        usual = {c: choices.get(c, {}) | default.choices.get(c, {}) for c in TUNABLE}
        if unseen := [c for c in TUNABLE if not choices.get(c)]:
            message = (
                f"at sizes that were not tuned, the file has plain rings for {', '.join(unseen)}, "
                f"not the defaults: {why}"
            )
            runner.report(Finding.of("defaults_unknown", message))
        return usual

    def _with_rules(
        self, tuning: Tuning, default: Probe, usual: _Choices, winners: _Choices
    ) -> Tuning:
        channels = default.channels
        if not (channels and usual):
            return tuning
        measured = {tuned.collective: tuned.sizes for tuned in tuning.collectives}
        # The plugin tries each line in turn at every call, so the tuned collectives come first.
        rules: list[Rule] = [
            structs.replace(rule, hosts=default.hosts, ranks=self.bench.setup.ranks)
            for c in dict.fromkeys((*measured, *TUNABLE))
            for rule in rules_for(c, usual[c], measured.get(c, ()), winners.get(c, {}), channels)
        ]
        # The plugin can use no more channels than the communicator was made with.
        most = max(
            (b.setting.channels or 0 for t in tuning.collectives for b in t.bands), default=0
        )
        needs = {"NCCL_MIN_NCHANNELS": str(most)} if most > channels else {}
        return structs.replace(tuning, rules=(*rules, *fallback_rules(channels)), needs=needs)

    def _warnings(self, tuning: Tuning) -> Iterator[Finding]:
        setup = self.bench.setup
        if setup.share_gpu and setup.placement.processes > 1:
            yield Finding.of(
                "shared_gpu",
                "processes that share a GPU take turns, so these times say little",
                severity="warning",
            )
        for tuned in (tuned for tuned in tuning.collectives if not tuned.complete):
            yield Finding.of(
                "search_cut_short" if tuned.tried else NOTHING_TESTED,
                f"the search of {tuned.collective} ended early, "
                f"after {counted(len(tuned.tried), 'setting')}",
                advice="raise --budget, or narrow the sizes",
            )
        if not tuning.rules:
            yield Finding.of(
                "no_tuner_file",
                f"there is no {TUNER_FILE}: the debug logs do not show the algorithm, "
                "protocol and channels of each call",
                severity="error" if self.plugin else "warning",
            )


async def _inspect_winners(
    timer: BenchTimer, tuned: TunedCollective
) -> tuple[TunedCollective, dict[int, Setting]]:
    """Drops the winners that fail a probe, and returns what the others really ran by size."""
    winners: dict[int, Setting] = {}
    for setting in dict.fromkeys(band.setting for band in tuned.bands):
        seen = await probe(timer.variant(setting))
        if not timer.admit(setting, seen.outcome):
            bands = tuple(band for band in tuned.bands if band.setting != setting)
            single = None if tuned.single and tuned.single.setting == setting else tuned.single
            tuned = structs.replace(tuned, bands=bands, single=single)
        for band in (band for band in tuned.bands if band.setting == setting):
            choices = seen.choices.get(tuned.collective, {}).items()
            winners |= {s: used for s, used in choices if band.first_bytes <= s <= band.last_bytes}
    return tuned, winners


def _summarise(found: Sequence[TunedCollective]) -> Tuning:
    bands = [(tuned.collective, band) for tuned in found for band in tuned.bands]
    tried = counted(sum(len(tuned.tried) for tuned in found), "setting")
    if bands:
        collective, best = min(bands, key=lambda entry: entry[1].ratio)
        sizes = " to ".join(map(format_size, dict.fromkeys((best.first_bytes, best.last_bytes))))
        summary = (
            f"{counted(len(bands), 'size band')} beat the default; at best, {collective} of "
            f"{sizes} takes {format_percent(1 - best.ratio)} less time with {best.setting.name}"
        )
    elif any(tuned.single for tuned in found):
        summary = "no size band beats the default by itself, but one setting does over all sizes"
    elif all(tuned.complete for tuned in found):
        summary = f"the defaults are best: none of {tried} beat them in fresh launches"
    else:
        summary = f"none of {tried} was shown to beat the defaults before the search ended early"
    return Tuning(summary=summary, collectives=tuple(found))
