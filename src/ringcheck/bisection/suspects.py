"""The revisions that may still be the first bad one, and which of them to try next."""

from bisect import bisect

from ringcheck.bisection.builds.source import Graph
from ringcheck.model.run.bisection import Mark


class Suspects:
    """A set of revisions is a number, with a bit for each."""

    def __init__(self, graph: Graph) -> None:
        self._ids = list(graph)
        self._ancestors: dict[str, int] = {}  # each with itself
        for place, (id, parents) in enumerate(graph.items()):
            self._ancestors[id] = 1 << place
            for parent in parents:
                self._ancestors[id] |= self._ancestors.get(parent, 0)
        self.bad = self._ids[-1]  # the oldest that is known to be
        self.skipped: set[str] = set()
        self._left = self._ancestors[self.bad]

    @property
    def ids(self) -> list[str]:
        """The oldest first."""
        return [
            id for id, bit in zip(self._ids, f"{self._left:b}"[::-1], strict=False) if bit == "1"
        ]

    def mark(self, id: str, mark: Mark) -> None:
        if mark == "bad":
            self.bad, self._left = id, self._left & self._ancestors[id]
        elif mark == "good":
            self._left &= ~self._ancestors[id]
        else:
            self.skipped.add(id)

    def next(self) -> str | None:
        """Returns the one that halves them best.

        A skipped revision counts like an end, since its neighbours are likely to be broken too.
        """
        below = {id: (self._ancestors[id] & self._left).bit_count() for id in self.ids}
        ends = sorted({0, len(below), *(below[id] for id in self.skipped if id in below)})

        def distance(id: str) -> tuple[int, int]:
            count = below[id]
            after = min(bisect(ends, count), len(ends) - 1)
            return min(count - ends[after - 1], ends[after] - count), min(count, len(below) - count)

        untried = (id for id in below if id != self.bad and id not in self.skipped)
        return max(untried, key=distance, default=None)
