"""Makes an interpreter of programs out of a backend that has connected."""

from collections.abc import Callable, Collection

from ringcheck.model.bench.engine import Load
from ringcheck.programs.dialects import dialect_of
from ringcheck.programs.values import numpy_type
from ringcheck.ranks.engine.backend import Backend
from ringcheck.ranks.engine.checking.gpu import GpuRank
from ringcheck.ranks.engine.checking.interpreter import Interpreter
from ringcheck.ranks.engine.checking.rank import ScriptedRank
from ringcheck.ranks.engine.gpu import GpuBackend
from ringcheck.ranks.engine.tracker import Tracker


def open_interpreter(
    load: Load,
    backend: Backend,
    functions: Collection[str],
    tracker: Tracker,
    report_progress: Callable[[], None],
) -> Interpreter:
    if isinstance(backend, GpuBackend):
        numpy_type("bfloat16")  # its import is slow, and in a program that would look like a hang
        ranks: list[ScriptedRank] = [GpuRank(backend, n) for n in range(len(backend.ranks))]
    else:
        from ringcheck.ranks.engine.checking.mpi import MpiRank  # which starts MPI

        ranks = [MpiRank(backend.ranks[0])]
    return Interpreter(dialect_of(load.engine, functions), ranks, tracker, report_progress)
