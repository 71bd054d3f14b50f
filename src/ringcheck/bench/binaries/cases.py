"""The cases that a matrix comes to, one invocation of a `*_perf` binary each, and their flags."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ringcheck.bench.matrix import Matrix
from ringcheck.bench.setup import EngineSetup
from ringcheck.host.tools import run_tool
from ringcheck.model.bench.engine_traits import ENGINES
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import changed_env

_RANK_TIMES = {"first": 0, "average": 1, "fastest": 2, "slowest": 3}
_REGISTRATIONS = {None: 0, "registered": 1, "symmetric": 2}


@dataclass(frozen=True)
class BinaryCase:
    binary: Path
    collective: str
    dtype: str
    op: str  # also for a collective that does not reduce, as ROCm's pipelines name their results

    @property
    def id(self) -> str:
        return f"{self.binary.name}_{self.dtype}_{self.op}"

    @property
    def problem(self) -> str | None:
        if not self.binary.is_file():
            return f"{self.binary} does not exist"
        return None if os.access(self.binary, os.X_OK) else f"{self.binary} is not executable"


def list_cases(folder: Path, matrix: Matrix) -> list[BinaryCase]:
    if not folder.is_dir():
        raise UsageError(f"--bin-dir: {folder} is not a folder; name the one with all_reduce_perf")
    return [
        BinaryCase(folder.absolute() / f"{collective}_perf", collective, dtype, op)
        for collective in matrix.collectives
        for dtype in matrix.dtypes
        for op in matrix.ops
    ]


def require_flags(cases: Sequence[BinaryCase], matrix: Matrix, setup: EngineSetup) -> None:
    """Refuses binaries that lack a needed flag, since they would print their usage and exit 0."""
    needed = _optional_flags(matrix)
    env = changed_env({**setup.env, **(setup.injection.by_hand() if setup.injection else {})})
    for binary in dict.fromkeys(case.binary for case in cases if needed and not case.problem):
        usage = run_tool(binary, "--help", env=env, timeout=60).stdout
        # Only the long options, since short ones changed meaning.
        known = re.findall(r"--(\w+)", usage) if "USAGE" in usage else []
        for flag, (ours, _) in needed.items():
            if known and flag not in known:
                raise UsageError(f"{binary} has no --{flag}; rebuild it, or drop {ours}")


def _optional_flags(matrix: Matrix) -> dict[str, tuple[str, int]]:
    """Returns the needed flags that older builds lack, each with our option and its value."""
    timing = matrix.timing
    wanted = {
        "run_cycles": ("--cycles", matrix.cycles, 1),
        "cudagraph": ("--graph-launches", timing.graph_launches or 0, 0),
        "average": ("--rank-time", _RANK_TIMES[timing.rank_time or "average"], 1),
        "root": ("--root", timing.root, 0),
        "unalign": ("--misalign", timing.misalignment, 0),
        "local_register": ("--buffers", _REGISTRATIONS[timing.buffers], 0),
    }
    return {flag: (ours, value) for flag, (ours, value, usual) in wanted.items() if value != usual}


def arguments(
    case: BinaryCase, matrix: Matrix, setup: EngineSetup, sizes: Sequence[int]
) -> list[str]:
    names, step = dict(ENGINES[setup.engine].renamed_dtypes), matrix.step_bytes
    values = {
        "minbytes": sizes[0],
        "maxbytes": sizes[-1],
        **({"stepbytes": step} if step else {"stepfactor": matrix.step_factor}),
        "ngpus": setup.ranks_per_process,
        "datatype": names.get(case.dtype, case.dtype),
        "op": case.op,
        "iters": matrix.timing.iters,
        "warmup_iters": matrix.timing.warmup_iters,
        **{flag: value for flag, (_, value) in _optional_flags(matrix).items()},
    }
    return [word for flag, value in values.items() for word in (f"--{flag}", str(value))]
