"""The order of timed launches."""

import random
from collections.abc import Sequence
from typing import TypeVar

_T = TypeVar("_T")


def balanced_blocks(sides: Sequence[_T], blocks: int, seed: int) -> list[list[_T]]:
    """Returns blocks in which every side is launched once.

    Blocks come in mirrored pairs, so a steady drift and the cost of going first cancel out for
    any two sides. The pairs rotate the sides through all positions.
    """
    generator = random.Random(seed)
    order = generator.sample(list(sides), len(sides))
    planned: list[list[_T]] = []
    while len(planned) < blocks:
        pair = [order, order[::-1]]
        generator.shuffle(pair)
        planned += pair
        order = order[1:] + order[:1]
    return planned[:blocks]
