"""Whether `ringcheck tune` finds a planted winner, at what cost, and none where there is none.

    python benchmarks/tune.py [--trials 500] [--seed 0]

Drives ringcheck's own search, with no limit of time, over simulated surfaces of 8 algorithms and
protocols, 7 channel counts and 16 sizes. A full grid is counted as one launch of each of the 56,
with no repeats and no confirmation; the search is charged for all of its launches.
"""

import argparse
import asyncio
import math
import random
import sys
from statistics import fmean

from ringcheck.analysis.tuning_search import Space, search
from ringcheck.model.run.tuning import PROTOCOLS, Setting

SIZES = [1 << power for power in range(13, 29)]
METHODS = [Setting(a, p) for a in ("Ring", "Tree") for p in PROTOCOLS]
METHODS += [Setting("NVLS", "Simple"), Setting("NVLSTree", "Simple")]
CHANNELS, USUAL_CHANNELS = (1, 2, 4, 8, 16, 32, 64), 16
USUAL = {size: Setting("Ring", "LL" if size < 1 << 18 else "Simple") for size in SIZES}
GRID = len(METHODS) * len(CHANNELS)
NOISE, LAUNCH_NOISE = 0.02, 0.01  # of each size, and of all sizes of a launch together
GAIN = 0.25  # in log time
MIN_FOUND, MAX_FALSE = 0.95, 0.05


class Surface:
    """Log times against the default's. A winner fades with each doubling away from its channels."""

    def __init__(self, generator: random.Random, world: str) -> None:
        self._generator, self._flat = generator, world == "all settings equal"
        self._lags = {method: generator.uniform(0.05, 0.6) for method in METHODS}
        self.winner, self.band = None, []
        if world == "a planted winner":
            first = generator.randrange(len(SIZES) - 3)
            self.band = SIZES[first : first + 4]
            method = generator.choice([m for m in METHODS if m not in map(USUAL.get, self.band)])
            self.winner = Setting(method.algorithm, method.protocol, generator.choice(CHANNELS[2:]))
        self.launches = 0

    def truth(self, setting: Setting, size: int) -> float:
        if self._flat:
            return 0
        method = Setting(setting.algorithm, setting.protocol) if setting.algorithm else USUAL[size]
        channels, best = setting.channels or USUAL_CHANNELS, self.winner
        if best and size in self.band and method == Setting(best.algorithm, best.protocol):
            return -GAIN + 0.12 * abs(math.log2(channels / best.channels))
        lag = 0 if method == USUAL[size] else self._lags[method]
        return lag + 0.12 * abs(math.log2(channels / USUAL_CHANNELS))

    async def time(self, setting: Setting, *, final: bool = False) -> dict[int, float]:
        self.launches += 1
        noise = self._generator.gauss
        shared = noise(0, LAUNCH_NOISE)
        return {size: self.truth(setting, size) + shared + noise(0, NOISE) for size in SIZES}

    takes_turns = False

    async def time_together(self, settings):
        return {setting: await self.time(setting, final=True) for setting in settings}

    def launches_left(self) -> float:
        return math.inf


async def simulate(generator: random.Random, world: str) -> tuple[bool, bool, int]:
    surface = Surface(generator, world)
    others = [count for count in CHANNELS if count != USUAL_CHANNELS]
    tuned = await search(Space("all_reduce", METHODS, others, USUAL_CHANNELS, USUAL), surface)
    gains = [*tuned.bands, *filter(None, [tuned.single])]
    truths = [
        {
            s: surface.truth(gain.setting, s)
            for s in SIZES
            if gain.first_bytes <= s <= gain.last_bytes
        }
        for gain in gains
    ]
    found = all(any(truth.get(size) == -GAIN for truth in truths) for size in surface.band)
    false = any(fmean(truth.values()) >= 0 for truth in truths)
    probes = 1 + len({band.setting for band in tuned.bands})  # which the real plan adds
    return found, false, surface.launches + probes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    met = True
    print(f"{'surface':22}{'found':>8}{'false winner':>14}{'launches':>10}{'most':>6}{'grid':>6}")
    for world in ("a planted winner", "the default is best", "all settings equal"):
        generator = random.Random(arguments.seed)
        results = [asyncio.run(simulate(generator, world)) for _ in range(arguments.trials)]
        found, false, launches = zip(*results, strict=True)
        in_time = fmean(hit and cost <= GRID / 2 for hit, _, cost in results)
        planted = world == "a planted winner"
        met &= fmean(false) <= MAX_FALSE and (in_time >= MIN_FOUND or not planted)
        shown = f"{fmean(found):.1%}" if planted else "-"
        costs = f"{fmean(launches):10.1f}{max(launches):6}{GRID:6}"
        print(f"{world:22}{shown:>8}{fmean(false):14.1%}{costs}")
        if planted:
            print(f"{'  within half a grid':22}{in_time:8.1%}")
    print(f"target: {MIN_FOUND:.0%} found in half a grid:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
