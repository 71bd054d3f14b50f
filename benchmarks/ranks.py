"""Times `ringcheck test --ranks 2` on pytest suites, beside a bare `mpiexec pytest`.

Usage: python benchmarks/ranks.py [many] [files]

Exits with 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
MAX_EXTRA_SECONDS = 2.0
FILES = 11
MAX_FILES_RATIO = 1.1
TESTS = """
import pytest
from mpi4py.MPI import COMM_WORLD as world

@pytest.mark.parametrize("n", range({count}))
def test_sum(n):
    assert world.allreduce(n) == 2 * n
"""
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
BARE = [MPIEXEC, "-n", "2", sys.executable, "-m", "pytest", "-q"]
RINGCHECK = [sys.executable, "-m", "ringcheck", "test", "--ranks=2"]


def seconds(command: list[str], folder: Path) -> float:
    env = os.environ | {
        "RINGCHECK_HOME": f"{folder}/home",
        "NUM_GPUS": "0",
        # An installed ringcheck has its bytecode; a checkout may not.
        "PYTHONPYCACHEPREFIX": f"{folder}/bytecode",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return time.perf_counter() - began


def medians(commands: dict[str, list[str]], folder: Path) -> list[float]:
    """Times the commands in turns."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for command in commands.values():
        seconds(command, folder)  # compiles the bytecode
    for _ in range(ROUNDS):
        for name, command in commands.items():
            times[name].append(seconds(command, folder))
    for name, each in times.items():
        print(f"{name}: {statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})")
    return [statistics.median(each) for each in times.values()]


def many(folder: Path) -> bool:
    print("500 passing tests in one file")
    (folder / "test_sum.py").write_text(TESTS.format(count=500))
    commands = {
        "mpiexec pytest": [*BARE, "test_sum.py"],
        "ringcheck test": [*RINGCHECK, "--pytest=test_sum.py"],
    }
    bare, ours = medians(commands, folder)
    print(f"{ours / bare:.2f} times, {ours - bare:.2f} s more; the target is {MAX_EXTRA_SECONDS} s")
    return ours - bare <= MAX_EXTRA_SECONDS


def files(folder: Path) -> bool:
    print(f"{FILES} files of 10 passing tests")
    (folder / "tests").mkdir()
    names = [f"tests/test_{number}.py" for number in range(FILES)]
    for name in names:
        (folder / name).write_text(TESTS.format(count=10))
    commands = {
        "mpiexec pytest": [*BARE, *names],
        "ringcheck test, their folder": [*RINGCHECK, "--pytest=tests"],
        "ringcheck test, one by one": [*RINGCHECK, *(f"--pytest={name}" for name in names)],
    }
    _, whole, singly = medians(commands, folder)
    print(f"one by one / folder: {singly / whole:.2f}; the target is {MAX_FILES_RATIO}")
    return singly / whole <= MAX_FILES_RATIO


def main() -> int:
    parts = {part.__name__: part for part in (many, files)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"no such part: {', '.join(unknown)}\n{__doc__}")
    with tempfile.TemporaryDirectory() as folder:
        results = [parts[name](Path(folder)) for name in sys.argv[1:] or parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
