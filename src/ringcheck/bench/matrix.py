"""What to measure: collectives, types, operations and sizes."""

from dataclasses import dataclass

from msgspec.structs import replace

from ringcheck.bench.floors import Floor
from ringcheck.model.bench.benchmarks import Timing
from ringcheck.model.bench.collectives import BUILT_IN, NO_OP
from ringcheck.model.bench.engine import Operation
from ringcheck.model.errors import UsageError
from ringcheck.model.units import format_size

NO_DATA = "every size rounds down to 0 bytes; raise --max-bytes"
_DEFAULT_MIN_BYTES = 8
_MAX_SIZES = 100_000


@dataclass(frozen=True)
class Matrix:
    collectives: tuple[str, ...]
    dtypes: tuple[str, ...]
    ops: tuple[str, ...]
    min_bytes: int | None
    max_bytes: int | None  # None: what suits the engine and fits its memory
    step_factor: int
    cycles: int
    timing: Timing
    floors: tuple[Floor, ...] = ()
    step_bytes: int | None = None  # in place of `step_factor`
    single_calls: int = 0  # at each size, for their spread

    def __post_init__(self) -> None:
        if self.min_bytes and self.max_bytes and self.min_bytes > self.max_bytes:
            raise UsageError(
                f"--min-bytes ({format_size(self.min_bytes)}) is larger than "
                f"--max-bytes ({format_size(self.max_bytes)}); lower it, or raise --max-bytes"
            )

    def operations(self, collective: str | None = None) -> tuple[Operation, ...]:
        return tuple(
            Operation(name, dtype, op)
            for name in self.collectives
            if collective in (None, name)
            for dtype in self.dtypes
            for op in (self.ops if BUILT_IN[name].reduces else (NO_OP,))
        )

    def timing_of(self, collective: str) -> Timing:
        """Leaves out the root where there is none, so that it does not set the figures apart."""
        has_root = collective in BUILT_IN and BUILT_IN[collective].has_root
        return self.timing if has_root else replace(self.timing, root=0)

    def empty_operations(self, sizes: list[int], ranks: int) -> dict[str, str]:
        """Returns the reason to skip, by id, for each operation that would move no data."""
        return {o.id: NO_DATA for o in self.operations() if o.row_bytes(sizes[-1], ranks) == 0}

    def sizes(self, default_max_bytes: int) -> list[int]:
        sizes = [self.min_bytes or min(_DEFAULT_MIN_BYTES, self.max_bytes or _DEFAULT_MIN_BYTES)]
        largest = max(self.max_bytes or default_max_bytes, sizes[0])
        if self.step_bytes:
            if (largest - sizes[0]) // self.step_bytes >= _MAX_SIZES:
                raise UsageError(
                    f"--step-bytes gives over {_MAX_SIZES:,} sizes up to {format_size(largest)}; "
                    "raise it, or lower --max-bytes"
                )
            return list(range(sizes[0], largest + 1, self.step_bytes))
        while sizes[-1] * self.step_factor <= largest:
            sizes.append(sizes[-1] * self.step_factor)
        return sizes
