"""Options that `test`, `shmem` and `torch` share."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ringcheck.cli.options import count_option, seconds_option
from ringcheck.model.run.batching import MAX_REPEATS, Batching, Order
from ringcheck.report.plain import plain

Python = Annotated[
    str | None,
    typer.Option(metavar="EXE", help="The Python that runs the tests.  [default: the active one]"),
]
Retries = Annotated[int, count_option(0, "Try a test that fails up to N more times.")]
KnownFailures = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Tests that may fail, with the reasons.")
]


Grace = Annotated[
    float | None,
    seconds_option("How long ranks may go on after one has failed or skipped.  [default: 3]"),
]

OrderOption = Annotated[
    Order | None, typer.Option(help="The order of a suite's tests.  [default: shuffled]")
]
BatchOption = Annotated[
    Batching | None,
    typer.Option(help="Few processes, one for each suite, or one per test.  [default: balanced]"),
]
Repeat = Annotated[
    int | None, count_option(1, "Run each test N times, and count its failures.", max=MAX_REPEATS)
]
Wrapper = Annotated[
    str | None,
    typer.Option(metavar="'TOOL ARGS'", help="Run the tests under gdb, valgrind or the like."),
]
Investigate = Annotated[
    int, count_option(0, "Run up to N failures again, to find a stack or a test that breaks them.")
]


def timeout_option(default: str = "") -> Any:
    """Returns the option `--timeout`. `default` describes one that it cannot show by itself."""
    return seconds_option("The time limit of each test." + (default and f"  [default: {default}]"))


def say(text: str) -> None:
    """Tells of a slow step that comes before the run."""
    print(plain(text), file=sys.stderr)
