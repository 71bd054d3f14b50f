"""Which interface an engine's programs are spelt in."""

from collections.abc import Collection

from ringcheck.model.bench.engine_traits import ENGINES, EngineName
from ringcheck.programs.mpi import Mpi
from ringcheck.programs.nccl import Nccl
from ringcheck.programs.script import Dialect


def dialect_of(engine: EngineName, functions: Collection[str] = ()) -> Dialect:
    """`functions` are those of the dialect's that the library has, once that is known."""
    return Nccl(functions) if ENGINES[engine].on_gpu else Mpi(functions)
