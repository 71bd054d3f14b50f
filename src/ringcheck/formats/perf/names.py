"""ringcheck's names for what the benchmark programs print. An unknown one is kept."""

from pathlib import PurePosixPath

from ringcheck.model.bench.collectives import match_collective
from ringcheck.model.bench.dtypes import match_dtype


def dtype_of(printed: str) -> str:
    return match_dtype(printed) or printed


def collective_of(program: str) -> str:
    """`all_reduce` for `./build/all_reduce_perf_mpi` and for `AllReduce`."""
    name = PurePosixPath(program).name.partition("_perf")[0]
    collective = match_collective(name)
    return collective.name if collective else name.lower()


def version_of(code: int) -> str:
    """`2.28.9` for 22809. Before 2.9 the code had one digit less."""
    major, rest = divmod(code, 10_000 if code >= 10_000 else 1_000)
    return f"{major}.{rest // 100}.{rest % 100}"
