"""How the tests of a suite are ordered, and how they share processes."""

from typing import Literal

Order = Literal["shuffled", "declared"]
# `balanced` cuts a suite to keep the workers busy. The others start one process for each.
Batching = Literal["balanced", "suite", "test"]

MAX_REPEATS = 1_000_000
