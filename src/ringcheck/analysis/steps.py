"""Finds where a noisy figure moved to another level, and stayed there."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

SMALLEST_STEP = 0.05
MIN_VALUES = 5
MIN_NOISE = 0.005
MAD_TO_SIGMA = 1.4826


def find_steps(values: Sequence[float]) -> list[tuple[int, float]]:
    """The index of the first value of each new level, and that level over the one before.

    A level lasts for at least two values, so a lone outlier is no step. Values are positive.
    """
    count = len(values)
    if count < MIN_VALUES:
        return []
    logs = np.log(np.asarray(values, dtype=float))
    # Successive differences show the noise whatever the levels are.
    noise = max(MAD_TO_SIGMA * float(np.median(np.abs(np.diff(logs)))) / 2**0.5, MIN_NOISE)
    smooth = np.pad(np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0), 1, mode="edge")
    # The second term allows for how badly a few values tell the noise.
    bounds = _partition(smooth / noise, penalty=5 * math.log(count) + 200 / count)
    bounds = _without_small_steps(logs, _settled(logs, _without_small_steps(logs, bounds)))
    return list(zip(bounds[1:-1], map(math.exp, np.diff(_levels(logs, bounds))), strict=True))


def _levels(logs: NDArray[np.float64], bounds: list[int]) -> list[float]:
    return [float(np.median(logs[start:end])) for start, end in pairwise(bounds)]


def _without_small_steps(logs: NDArray[np.float64], bounds: list[int]) -> list[int]:
    while len(steps := np.abs(np.diff(_levels(logs, bounds)))):
        if steps.min() >= math.log1p(SMALLEST_STEP):
            break
        del bounds[1 + int(steps.argmin())]
    return bounds


def _settled(logs: NDArray[np.float64], bounds: list[int]) -> list[int]:
    """Moves each bound to where the measured values change, and drops levels of one value.

    Smoothing swaps the values beside an outlier, so its bounds can fall on an innocent one.
    """
    settled = [0]
    for (old, new), end in zip(pairwise(_levels(logs, bounds)), bounds[2:], strict=True):
        start = settled[-1]
        is_new = np.abs(logs[start:end] - new) < np.abs(logs[start:end] - old)
        # Of the places that leave the fewest values on the wrong side, it stayed from the last.
        misplaced = np.concatenate([[0], np.cumsum(np.where(is_new, 1, -1))])
        at = end - int(misplaced[::-1].argmin())
        if start + 2 <= at <= end - 2:
            settled.append(at)
    return [*settled, len(logs)]


def _partition(values: NDArray[np.float64], penalty: float) -> list[int]:
    """The bounds of the segments with the least squared error plus `penalty` for each."""
    count = len(values)
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    lengths = np.arange(count, 0, -1)
    costs = np.zeros(count + 1)
    starts = [0] * (count + 1)
    for end in range(1, count + 1):
        # The sum of squares is the same for every partition, and so is left out.
        choices = costs[:end] - (sums[end] - sums[:end]) ** 2 / lengths[-end:]
        starts[end] = int(choices.argmin())
        costs[end] = choices[starts[end]] + penalty
    bounds = [count]
    while bounds[-1]:
        bounds.append(starts[bounds[-1]])
    return bounds[::-1]
