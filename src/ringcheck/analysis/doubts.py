"""Reasons why a comparison that shows no slowdown still cannot pass."""

import math
from collections.abc import Iterator

from ringcheck.analysis.samples import Samples, collect
from ringcheck.model.bench.benchmarks import HOW_TO_NAME, Benchmark
from ringcheck.model.bench.comparison import Side, format_percent
from ringcheck.model.units import format_size

_MAX_SPREAD = 0.1  # of the times of tables that are taken for one collective


def find_doubts(candidate: Side, before: Samples, after: Samples) -> Iterator[str]:
    yield from candidate.doubts
    for name, samples in ("candidate", after), ("baseline", before):
        yield from _mixed_collectives(name, samples)
    for launch in filter(_lacks_footer, candidate.launches):
        yield from _cut_short(launch, before)


def _mixed_collectives(side: str, samples: Samples) -> Iterator[str]:
    """A mix of two collectives looks like noise, in which a slowdown of one is lost."""
    for sizes in (sizes for key, sizes in samples.items() if key.collective is None):
        for size, sample in sorted(sizes.items(), reverse=True):
            spread = math.expm1(max(sample.log_times.values()) - min(sample.log_times.values()))
            if spread > _MAX_SPREAD:
                yield (
                    f"the {side}'s tables may be of different collectives: they do not show which, "
                    f"and differ by {format_percent(spread)} at {format_size(size)}; {HOW_TO_NAME}"
                )


def _lacks_footer(launch: Benchmark) -> bool:
    """Those of rccl-tests are its CSV and JSON, which do not say how often they ran."""
    is_rccl_rows = launch.engine == "rccl-tests" and not launch.timing.iters
    return is_rccl_rows or launch.engine in ("osu", "nvshmem", "rocshmem")


def _cut_short(launch: Benchmark, before: Samples) -> Iterator[str]:
    for key, sizes in collect([launch]).items():
        if max(sizes) < max(before.get(key, sizes)):
            yield (
                f"a launch of the candidate may have died: its {key.series} has no footer and ends "
                f"at {format_size(max(sizes))}, before the baseline's; measure the same sizes"
            )
