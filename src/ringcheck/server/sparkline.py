"""A few times as a line the size of a word."""

from collections.abc import Sequence

WIDTH, HEIGHT = 96, 26

_MARGIN = 3
_MIN_SPAN = 0.2  # of the largest value, so that noise does not look like a change


def sparkline(values: Sequence[float]) -> list[tuple[float, float]]:
    """Returns the line's points, with the last at the right edge."""
    middle = (max(values) + min(values)) / 2
    scale = (HEIGHT - 2 * _MARGIN) / max(max(values) - min(values), _MIN_SPAN * max(values))
    step = (WIDTH - 2 * _MARGIN) / max(len(values) - 1, 1)
    return [
        (round(WIDTH - _MARGIN - age * step, 1), round(HEIGHT / 2 - (value - middle) * scale, 1))
        for age, value in enumerate(reversed(values))
    ][::-1]
