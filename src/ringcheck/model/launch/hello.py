"""The first message that each process of a launch sends to ringcheck."""

from msgspec import Struct


class Hello(Struct, frozen=True):
    processes: int  # how many the launcher says it started
    hostname: str
    node: str  # the scheduler's name for the host, or else its host name
    has_gpu: bool = False  # whether the process may open one
    pid: int = 0
    variables: frozenset[str] = frozenset()  # those by which an MPI library finds its launcher
