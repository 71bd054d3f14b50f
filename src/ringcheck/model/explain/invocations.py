"""A benchmark as its output shows it, with the lines that findings point at."""

from msgspec import Struct

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.explain.lines import Line
from ringcheck.model.launch.machine import Rank


class Invocation(Struct, frozen=True, kw_only=True):
    """One run of a benchmark program."""

    benchmark: Benchmark
    ranks: tuple[Rank, ...] = ()
    has_footer: bool = True  # without one, a whole table does not show that the run ended well
    printed_usage: bool = False  # and so ran nothing, whatever its exit status
    separate_job: bool = False  # one of several that a launcher started in place of one
    reduced_max_bytes: int | None = None  # the largest size, where memory capped it
    start: Line = Line(None)
    shown_by: Line = Line(None)  # what shows a verdict other than ok
    row_lines: tuple[int, ...] = ()  # for each row; empty where the format has no lines
    unread: tuple[Line, ...] = ()  # rows that could not be read
