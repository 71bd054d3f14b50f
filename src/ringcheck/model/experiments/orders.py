"""Orders of ranks: spelt out, or by a name that holds for any number of ranks."""

import re
from collections.abc import Callable, Iterable

from ringcheck.model.errors import UsageError

_NAMED: dict[str, Callable[[int], Iterable[int]]] = {
    "natural": range,
    "reversed": lambda n: [0, *range(n - 1, 0, -1)],
    "evens-first": lambda n: [*range(0, n, 2), *range(1, n, 2)],
    "outside-in": lambda n: (n - 1 - i // 2 if i % 2 else i // 2 for i in range(n)),
}


def parse_order(text: str) -> str:
    """Checks an order, and returns it in its usual spelling."""
    name = text.strip().lower().replace("_", "-")
    if name in _NAMED:
        return name
    if not re.fullmatch(r"\d{1,6}([-, ]+\d{1,6})*", name, re.ASCII):
        raise UsageError(
            f"{text!r} is not an order; write ranks like 0-2-1-3, or one of {', '.join(_NAMED)}"
        )
    ranks = [int(word) for word in re.findall(r"\d+", name)]
    if sorted(ranks) != list(range(len(ranks))):
        raise UsageError(f"the order {text!r} must name each rank from 0 to {len(ranks) - 1} once")
    return format_order(ranks)


def resolve_order(order: str, ranks: int) -> tuple[int, ...]:
    """Returns the ranks in that order. One that is spelt out keeps its own length."""
    return tuple(_NAMED[order](ranks) if order in _NAMED else map(int, order.split("-")))


def format_order(ranks: Iterable[object]) -> str:
    return "-".join(map(str, ranks))
