"""Reads the status reports of NCCL's and RCCL's RAS subsystem, as JSON."""

from collections import defaultdict
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ringcheck.model.errors import UsageError
from ringcheck.model.explain.ras import RasProblem, RasReport, RasTrouble

MAX_RANKS = 1_000_000  # over all communicators

_IN_PROGRESS = 7  # ncclInProgress, which is no error


class _Status(Struct):
    init_state: int = 0
    async_error: int = 0
    considered_dead: bool = False


class _JsonRank(Struct):
    rank: int
    host: str | None = None
    pid: int | None = None
    status: _Status = msgspec.field(default_factory=_Status)
    collective_counts: dict[str, int] = {}


class _JsonCommunicator(Struct):
    size: Annotated[int, Meta(ge=0)]
    hash: str | None = None
    ranks: list[_JsonRank] = []
    missing_ranks: list[_JsonRank] = []


class _JsonReport(Struct):
    communicators: list[_JsonCommunicator]
    nccl_version: str | None = None


def read_ras_json(document: object) -> RasReport:
    """Raises msgspec.ValidationError for a document of another shape."""
    report = msgspec.convert(document, _JsonReport, strict=False)
    if sum(each.size for each in report.communicators) > MAX_RANKS:
        raise UsageError(f"its communicators have more than {MAX_RANKS:,} ranks; leave it out")
    return RasReport(
        version=report.nccl_version,
        communicators=len(report.communicators),
        ranks=max((each.size for each in report.communicators), default=None),
        problems=tuple(problem for each in report.communicators for problem in _problems(each)),
    )


def _problems(communicator: _JsonCommunicator) -> list[RasProblem]:
    found: dict[tuple[RasTrouble, str | None], list[_JsonRank]] = defaultdict(list)
    absent = {rank.rank: rank for rank in communicator.missing_ranks}
    for number in sorted(set(range(communicator.size)) - {r.rank for r in communicator.ranks}):
        rank = absent.get(number) or _JsonRank(number)
        found["dead" if rank.status.considered_dead else "missing", None].append(rank)
    furthest: dict[str, int] = defaultdict(int)
    for rank in communicator.ranks:
        for call, count in rank.collective_counts.items():
            if call not in ("Send", "Recv", "SendRecv"):  # these differ by design
                furthest[call] = max(furthest[call], count)
    for rank in communicator.ranks:
        status = rank.status
        for when, code in (
            ("Initialization", status.init_state),
            ("Asynchronous", status.async_error),
        ):
            if code not in (0, _IN_PROGRESS):
                found["error", f"{when} error {code}"].append(rank)
        for call, count in rank.collective_counts.items():
            if count < furthest.get(call, 0):
                found["behind", f"others have launched {furthest[call]} {call} calls"].append(rank)
    return [
        RasProblem(
            kind=kind,
            communicator=communicator.hash,
            ranks=tuple(rank.rank for rank in ranks),
            processes=tuple(f"process {rank.pid} on {rank.host}" for rank in ranks if rank.pid),
            detail=detail,
            hosts=tuple(dict.fromkeys(rank.host for rank in ranks if rank.host)),
        )
        for (kind, detail), ranks in found.items()
    ]
