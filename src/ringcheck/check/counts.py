"""Draws element counts: every order of magnitude, and the edges at which libraries change plans."""

import math
from random import Random

from ringcheck.model.check.offer import MAX_INT

# Above this size a call costs time in proportion, so each doubling is drawn less often.
_CHEAP_BYTES = 64 << 10
_WEIGHT_OF_A_DOUBLING = 0.65


class Counts:
    def __init__(self, random: Random, max_bytes: int) -> None:
        self._random = random
        self._doublings = range(max_bytes.bit_length())
        cheap = _CHEAP_BYTES.bit_length() - 1
        self._weights = [_WEIGHT_OF_A_DOUBLING ** max(0, n - cheap) for n in self._doublings]

    def draw(self, bytes_per_count: int, max_bytes: int, ranks: int) -> int:
        random, most = self._random, min(max(max_bytes // bytes_per_count, 1), MAX_INT // ranks)
        kind = random.random()
        if kind < 0.05:
            return int(kind < 0.02)
        [doubling] = random.choices(self._doublings, self._weights)
        power = 1 << max(0, min((1 << doubling) // bytes_per_count, most).bit_length() - 1)
        count = power + random.randrange(power)
        if kind < 0.45:
            count = power + random.choice((-1, 0, 1))
        elif kind < 0.6:
            count = _prime_from(count)
        elif kind < 0.65:
            count += random.choice((-1, 0, 1)) - count % ranks
        return max(1, min(count, most))

    def beyond_int(self, most: int) -> int:
        """Returns a number of elements that no int holds."""
        return min(MAX_INT + 1 + int((most - MAX_INT) ** self._random.random()), most)


def _prime_from(number: int) -> int:
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number
