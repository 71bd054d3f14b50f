"""What `ringcheck test --ranks 2` adds to a bare `mpiexec pytest` of 500 passing tests.

Exits with 1 if the target is missed.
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
TESTS = """
import pytest
from mpi4py.MPI import COMM_WORLD as world

@pytest.mark.parametrize("n", range(500))
def test_sum(n):
    assert world.allreduce(n) == 2 * n
"""


def seconds(command: list[str], folder: str) -> float:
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


def main() -> int:
    python = sys.executable
    mpiexec = str(Path(python).with_name("mpiexec"))
    commands = {
        "mpiexec pytest": [mpiexec, "-n", "2", python, "-m", "pytest", "-q", "test_sum.py"],
        "ringcheck test": [python, "-m", "ringcheck", "test", "--pytest=test_sum.py", "--ranks=2"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_sum.py").write_text(TESTS)
        for command in commands.values():
            seconds(command, folder)  # compiles the bytecode
        for _ in range(ROUNDS):
            for name, command in commands.items():
                times[name].append(seconds(command, folder))
    bare, ours = (statistics.median(each) for each in times.values())
    for name, each in times.items():
        print(f"{name}: {statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})")
    print(f"{ours / bare:.2f} times, {ours - bare:.2f} s more; the target is {MAX_EXTRA_SECONDS} s")
    return int(ours - bare > MAX_EXTRA_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
