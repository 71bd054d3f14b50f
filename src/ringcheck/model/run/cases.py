"""The unit of planned work: a test, or one collective, type and operation of a benchmark."""

from typing import Literal

from msgspec import Struct

Status = Literal[
    "passed",
    "flaky",
    "unexpected_pass",
    "skipped",
    "known_failure",
    "failed",
    "crashed",
    "timed_out",
    "not_run",
]

PASSING: frozenset[Status] = frozenset({"passed", "flaky", "unexpected_pass"})
FAILING: frozenset[Status] = frozenset({"failed", "crashed", "timed_out"})
FAILING_THE_RUN: frozenset[Status] = FAILING | {"not_run"}


class Case(Struct, frozen=True, kw_only=True):
    id: str  # unique within its suite
    suite: str
    status: Status
    seconds: float | None = None
    reason: str | None = None
    output: str | None = None  # what it printed, kept where it did not pass
    rerun: str | None = None  # a shell command that runs this case alone
    job: int | None = None
