"""The tests of `ringcheck torch --test-scope builtin`. They share one set of rank processes.

This process never imports torch. `suites/torch/scopes.py` sets the variables that it reads.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any
from unittest import mock

import pytest

_SHUTDOWN_SECONDS = 30


def _serve(*arguments: Any) -> None:
    import c10d_checks

    c10d_checks.serve(*arguments)


class _Ranks:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._processes: list[Any] = []
        self._pipes: list[Any] = []

    def run(self, check: str, *arguments: str) -> None:
        if not self._processes:
            self._start()
        for pipe in self._pipes:
            with suppress(OSError):  # its end is noticed below
                pipe.send((check, arguments))
        wrong, waiting = [], {pipe: rank for rank, pipe in enumerate(self._pipes)}
        while waiting:
            pipe = wait(list(waiting))[0]
            rank = waiting.pop(pipe)
            mismatches, error = self._answer(rank)
            if error:
                self._kill()  # the others may wait for that rank for ever
                pytest.fail(f"rank {rank}: {error}", pytrace=False)
            wrong += [f"rank {rank}: {mismatch}" for mismatch in mismatches]
        if wrong:
            pytest.fail("\n".join(sorted(wrong)), pytrace=False)

    def stop(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(_SHUTDOWN_SECONDS)
        statuses = [process.exitcode for process in self._processes]
        self._kill()
        for rank, status in enumerate(statuses):
            if status != 0:
                how = "hung" if status is None else f"ended with status {status}"
                pytest.fail(f"rank {rank} {how} while shutting down", pytrace=False)

    def _answer(self, rank: int) -> Any:
        try:
            return self._pipes[rank].recv()
        except (EOFError, OSError):
            self._processes[rank].join(_SHUTDOWN_SECONDS)
            return [], f"its process ended with status {self._processes[rank].exitcode}"

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        store = tempfile.mkdtemp(dir=self._folder) + "/store"
        for env in json.loads(os.environ["RINGCHECK_TORCH_RANKS"]):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, store), daemon=True)
            with theirs, mock.patch.dict(os.environ, env):
                process.start()
            self._processes.append(process)
            self._pipes.append(ours)

    def _kill(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._processes, self._pipes = [], []


@pytest.fixture(scope="module")
def ranks() -> Iterator[_Ranks]:
    with tempfile.TemporaryDirectory(prefix="ringcheck-") as folder:
        started = _Ranks(folder)
        yield started
        started.stop()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
@pytest.mark.parametrize("op", ["sum", "max", "min"])
def test_all_reduce(ranks: _Ranks, op: str, dtype: str) -> None:
    ranks.run("all_reduce", op, dtype)


@pytest.mark.parametrize(
    "name",
    [
        *("broadcast", "reduce", "all_gather", "all_gather_into_tensor", "reduce_scatter"),
        *("all_to_all", "gather", "scatter", "barrier", "subgroup"),
    ],
)
def test_collective(ranks: _Ranks, name: str) -> None:
    ranks.run(name)


@pytest.mark.parametrize("name", ["send_recv", "batch_isend_irecv"])
def test_point_to_point(ranks: _Ranks, name: str) -> None:
    ranks.run(name)
