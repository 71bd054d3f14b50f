"""How often `ringcheck compare` raises a false alarm, and how often it catches a slowdown.

    python benchmarks/comparison.py [--trials 500] [--seed 0]

Simulates whole comparisons of 10 launches per side, 20 sizes and 10 cycles, and judges each with
ringcheck's own code, beside a test that pools cycles and a fixed threshold. The column "until
decided" goes on as `bench --against` does, with time for up to 32 launches.
"""

import argparse
import sys
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy import stats

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.stopping import (
    LOOKS_AFTER,
    SHARE_PER_LOOK,
    share_of_last_look,
    undecided_rows,
)
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row
from ringcheck.model.bench.comparison import DEFAULT_MARGIN, Criteria, Side

LAUNCHES, MAX_LAUNCHES, SIZES, CYCLES = 10, 32, 20, 10
CYCLE_NOISE, CYCLE_CORRELATION = 0.01, 0.6
# The second is for equal builds. The first holds up to a true slowdown of the whole margin.
MAX_FALSE_ALARMS, MAX_FALSE_ALARMS_WITH_STOPPING, MIN_CAUGHT = 0.05, 0.01, 0.95


@dataclass(frozen=True)
class World:
    name: str
    noise: float  # between launches: the standard deviation at one size
    heavy: bool = False  # Student's t with 3 degrees of freedom
    drift: float = 0  # from the first launch to the last
    shared: float = 0.5  # the part of the variance that moves all sizes of a launch together


WORLDS = (
    World("1% noise", 0.01),
    World("1% noise, all sizes together", 0.01, shared=1),
    World("1% noise, heavy tails", 0.01, heavy=True),
    World("1% noise, 5% drift", 0.01, drift=0.05),
    World("1% noise, heavy tails, 5% drift", 0.01, heavy=True, drift=0.05),
    World("5% noise", 0.05),
    World("5% noise, heavy tails, 5% drift", 0.05, heavy=True, drift=0.05),
)
# The sizes that are slower, and by how much.
EFFECTS = {
    "no change": (slice(0), 0.0),
    "2% at every size (the margin)": (slice(None), DEFAULT_MARGIN),
    "5% over 5 sizes": (slice(10, 15), 0.05),
    "20% at one size": (slice(12, 13), 0.20),
}


def simulate(world, effect, generator, launches):
    """Times by side, launch, cycle and size."""

    def noise(*shape):
        return (
            generator.standard_t(3, shape) / 3**0.5 if world.heavy else generator.normal(size=shape)
        )

    together, apart = noise(2, launches, 1, 1), noise(2, launches, 1, SIZES)
    logs = world.noise * (world.shared**0.5 * together + (1 - world.shared) ** 0.5 * apart)
    cycles = noise(2, launches, CYCLES, SIZES)
    for cycle in range(1, CYCLES):
        fresh = (1 - CYCLE_CORRELATION**2) ** 0.5 * cycles[:, :, cycle]
        cycles[:, :, cycle] = CYCLE_CORRELATION * cycles[:, :, cycle - 1] + fresh
    logs = logs + CYCLE_NOISE * cycles
    for number, block in enumerate(balanced_blocks([0, 1], launches, int(generator.integers(1e9)))):
        for position, side in enumerate(block):
            logs[side, number] += world.drift * (2 * number + position) / (2 * LAUNCHES - 1)
    sizes, slowdown = effect
    logs[1, :, :, sizes] += np.log1p(slowdown)
    return 100 * np.exp(logs)


def as_side(times):
    def rows(launch):
        return tuple(
            Row(8 << size, "float", "sum", cycle, Measurement(time, None, None, 0), None)
            for cycle, by_size in enumerate(launch)
            for size, time in enumerate(by_size)
        )

    launches = (
        Benchmark(collective="all_reduce", ranks=4, verdict="ok", rows=rows(launch))
        for launch in times.tolist()
    )
    return Side(name="", launches=tuple(launches))


def alarms(times):
    sides = as_side(times[0]), as_side(times[1])
    pooled = times.reshape(2, -1, SIZES)
    p_values = stats.ttest_ind(pooled[1], pooled[0], equal_var=False, alternative="greater").pvalue
    medians, first = np.median(pooled, axis=1), np.median(times[:, 0], axis=1)
    return {
        "paired": compare_sides(*sides, Criteria(), paired=True).verdict == "failed",
        "unpaired": compare_sides(*sides, Criteria()).verdict == "failed",
        "pooled cycles": p_values.min() < 0.05 / SIZES,
        "5%, all launches": (medians[1] > 1.05 * medians[0]).any(),
        "5%, one launch": (first[1] > 1.05 * first[0]).any(),
    }


def alarm_with_stopping(times):
    """Each launch counts with its median, and only at the sizes that were still undecided."""
    whole = [as_side(np.median(side, axis=1, keepdims=True)).launches for side in times]
    taken, wanted = [[], []], None
    for number in range(1, MAX_LAUNCHES + 1):
        for launches, side in zip(taken, whole, strict=True):
            rows = (row for row in side[number - 1].rows if not wanted or row.bytes in wanted)
            launches.append(replace(side[number - 1], rows=tuple(rows)))
        if number in (*LOOKS_AFTER, MAX_LAUNCHES):
            sides = (Side(name="", launches=tuple(launches)) for launches in taken)
            share = share_of_last_look(number) if number == MAX_LAUNCHES else SHARE_PER_LOOK
            found = compare_sides(*sides, Criteria(), paired=True, risk_share=share)
            if not (wanted := {size for _, size in undecided_rows(found)}):
                break
    return found.verdict == "failed"


def rates(world, effect, trials, seed):
    generator = np.random.default_rng(seed)
    results = [
        {
            "until decided": alarm_with_stopping(simulate(world, effect, generator, MAX_LAUNCHES)),
            **alarms(simulate(world, effect, generator, LAUNCHES)),
        }
        for _ in range(trials)
    ]
    return {method: sum(each[method] for each in results) / trials for method in results[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    missed, heads = [], None
    for name, effect in EFFECTS.items():
        is_real = effect[1] > DEFAULT_MARGIN
        for world in (world for world in WORLDS if not effect[1] or world.noise == 0.01):
            found = rates(world, effect, options.trials, options.seed)
            if heads is None:
                heads = ["truth", "machine", *found]
                print(f"| {' | '.join(heads)} |\n" + "|---" * len(heads) + "|")
            cells = (f"{rate:.1%}" for rate in found.values())
            print(f"| {name} | {world.name} | {' | '.join(cells)} |", flush=True)
            if not effect[1] and found["until decided"] > MAX_FALSE_ALARMS_WITH_STOPPING:
                missed.append(f"{name}, {world.name}: too many false alarms with stopping")
            if is_real and min(found["paired"], found["until decided"]) < MIN_CAUGHT:
                missed.append(f"{name}, {world.name}: caught too seldom")
            own = (found[method] for method in ("until decided", "paired", "unpaired"))
            if not is_real and max(own) > MAX_FALSE_ALARMS:
                missed.append(f"{world.name}: too many false alarms")
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
