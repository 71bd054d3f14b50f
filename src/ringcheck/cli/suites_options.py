"""Options that `test`, `shmem` and `torch` share."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ringcheck.cli.options import count_option, seconds_option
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


def timeout_option(default: str = "") -> Any:
    """Returns the option `--timeout`. `default` describes one that it cannot show by itself."""
    return seconds_option("The time limit of each test." + (default and f"  [default: {default}]"))


def say(text: str) -> None:
    """Tells of a slow step that comes before the run."""
    print(plain(text), file=sys.stderr)
