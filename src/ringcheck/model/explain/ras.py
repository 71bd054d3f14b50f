"""The status that NCCL's and RCCL's RAS subsystem reports for a running job."""

from typing import Literal

from msgspec import Struct

RasTrouble = Literal["missing", "dead", "error", "behind", "status"]


class RasProblem(Struct, frozen=True, kw_only=True):
    """`missing` ranks did not answer, `behind` ones have launched fewer calls than the others."""

    kind: RasTrouble
    communicator: str | None = None  # its hash
    ranks: tuple[int, ...] = ()  # within that communicator; empty where the report lists none
    processes: tuple[str, ...] = ()  # `process 944 on 10.0.0.1`
    detail: str | None = None
    line: int | None = None
    text: str | None = None  # of that line
    hosts: tuple[str, ...] = ()  # of the processes; the library gives addresses


class RasReport(Struct, frozen=True, kw_only=True):
    version: str | None = None
    communicators: int = 0
    ranks: int | None = None  # of the largest communicator
    problems: tuple[RasProblem, ...] = ()
    complete: bool = True
