"""Runs the written file with the real plugin, against the default."""

from collections.abc import Iterator
from pathlib import Path

from ringcheck.analysis.tuning_rules import rule_at
from ringcheck.bench.plan import Bench
from ringcheck.experiments.blocks import Blocks
from ringcheck.experiments.record import record_comparison
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.experiments.tune.probe import Probe, probe
from ringcheck.experiments.variant import Variant
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.tuning import Setting, Tuning
from ringcheck.model.units import format_size
from ringcheck.runner.runner import Runner

BLOCKS = 4


async def verify(
    runner: Runner, bench: Bench, default_probe: Probe, tuning: Tuning, plugin: Path, file: Path
) -> bool:
    """Returns whether the log shows that the plugin applied the file, and no size got slower."""
    env = {"NCCL_TUNER_PLUGIN": str(plugin), "NCCL_TUNER_CONFIG_FILE": str(file), **tuning.needs}
    default = Variant(runner, "default", bench)
    tuned = Variant(runner, "tuned", bench.with_env(env))
    seen = await probe(tuned)
    tuned.report(seen.outcome)
    if seen.outcome.failure:
        return False
    departures = _rules_not_followed(seen, default_probe, tuning)
    if problem := _not_loaded(seen, tuning, file) or next(departures, None):
        message = f"{plugin} did not apply {file.name}: {problem}"
        evidence = Evidence(str(seen.outcome.logs[-1]))
        runner.report(Finding.of("tuner_not_applied", message, evidence=evidence))
        return False
    default.libraries = tuned.libraries  # the two differ only in variables
    blocks = Blocks(runner)
    for block in balanced_blocks([default, tuned], BLOCKS, seed=0):
        launched = [pair async for pair in blocks.time(block)]
        for variant, outcome in launched:
            variant.report(outcome)
        if any(outcome.failure for _, outcome in launched):
            return False
    comparison = tuned.compare_with(default, Criteria())
    record_comparison(runner, comparison)
    return comparison.verdict == "passed"


def _not_loaded(seen: Probe, tuning: Tuning, file: Path) -> str | None:
    log = seen.log
    if log.trouble or not log.loaded:
        return log.trouble or "no rank logged that it had read the file"
    written = len(tuning.rules)
    for count, path in log.loaded:
        # A host without the run directory reads a copy, at the same path below a folder of its own.
        if count != written or not path.endswith(str(file)):
            return f"it read {count} rules from {path}, not the {written} that were written"
    return None if log.applied else "it read the file, but no rule matched a call"


def _rules_not_followed(seen: Probe, default: Probe, tuning: Tuning) -> Iterator[str]:
    """Yields the calls that broke their rule. A small message may use fewer channels."""
    for tuned in tuning.collectives:
        shown = seen.choices.get(tuned.collective, {})
        for size in default.choices.get(tuned.collective, {}) | shown:
            asked, used = rule_at(tuning.rules, tuned.collective, size).setting, shown.get(size)
            where = f"{tuned.collective} of {format_size(size)}"
            if used is None:
                yield f"the log does not show how {where} ran"
            elif Setting(used.algorithm, used.protocol, asked.channels) != asked:
                yield f"{where} ran as {used.name}, not as {asked.name}"
