"""A launch with debug logs, which say what the library offers and what it chose."""

from dataclasses import dataclass

from ringcheck.experiments.outcome import Outcome
from ringcheck.experiments.variant import Variant
from ringcheck.formats.tuner import TuningLog, read_tuning_log, setting_of
from ringcheck.model.run.tuning import Setting

_LOGGED_BY_RANK = ("all_gather", "reduce_scatter")  # the plugin and tables count all ranks' bytes


@dataclass(frozen=True)
class Probe:
    outcome: Outcome
    log: TuningLog
    choices: dict[str, dict[int, Setting]]  # by collective and size
    channels: int | None
    hosts: int | None


async def probe(variant: Variant) -> Probe:
    outcome = await variant.probe()
    ran = {(each.collective, row.bytes) for each in outcome.result.benchmarks for row in each.rows}
    ranks = variant.bench.setup.ranks
    choices: dict[str, dict[int, Setting]] = {}
    for choice in variant.log.choices if variant.log else ():
        size = choice.bytes * (ranks if choice.collective in _LOGGED_BY_RANK else 1)
        if choice.collective and (choice.collective, size) in ran and (how := setting_of(choice)):
            choices.setdefault(choice.collective, {})[size] = how
    communicator = variant.communicator
    used = [each.channels or 1 for sizes in choices.values() for each in sizes.values()]
    return Probe(
        outcome,
        read_tuning_log(outcome.output()),
        choices,
        channels=(communicator.coll_channels if communicator else None) or max(used, default=None),
        hosts=communicator.host_count if communicator else None,
    )
