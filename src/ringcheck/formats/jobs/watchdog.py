"""Reads where each rank waited from the lines of PyTorch's watchdog, in all its wordings."""

import re
from math import prod

from ringcheck.formats.jobs.calls import make_call
from ringcheck.formats.jobs.printers import who_printed
from ringcheck.model.explain.lines import Block, Line
from ringcheck.model.explain.processes import Processes
from ringcheck.model.explain.progress import WORLD, Call, Standing, Step, Transfer
from ringcheck.model.run.findings import Evidence

_MAX_LINES = 200_000  # in one file
_MAX_CHARACTERS = 2000
_N = r"\d{1,20}"
_SIGNS = ("WorkNCCL(", "ast enqueued", "CollectiveFingerPrint(", "is setting up NCCL")
_WORK = re.compile(
    rf"Rank (?P<rank>\d{{1,9}})\] (?:Watchdog caught collective operation timeout: |Collective |"
    rf"Work )WorkNCCL\((?:SeqNum=(?P<number>{_N}), )?OpType=(?P<name>\w+)"
    rf"(?:, NumelIn=(?P<elements>{_N}), NumelOut=(?P<out>{_N}))?"
)
# Before 2.5 a group has only the number that each rank gives it, which here is its `role`.
_GROUP = re.compile(
    r"\[PG (?:ID )?(?P<role>\d+)(?: PG GUID (?P<name>\w+))? ?(?:\(.{0,100}?\))?"
    r" Rank (?P<rank>\d{1,9})\]"
)
_STATUS = re.compile(
    rf"(?:(?:work|sequence id): (?P<number>{_N}),? (?:PG status: )?)?"
    rf"[Ll]ast enqueued (?:NCCL )?work: (?P<entered>-?{_N}),.*?"
    rf"last completed (?:NCCL )?work: (?P<finished>-?{_N})"
)
_SETUP = re.compile(
    r"\[(?P<rank>\d{1,9})\] is setting up NCCL .* from \[0\] .* got error: .*[Tt]imeout"
)
_FINGERPRINT = re.compile(
    rf"Rank (?P<rank>\d{{1,9}}) is running collective: CollectiveFingerPrint\("
    rf"(?:SequenceNumber=(?P<number>{_N}),? ?)?OpType=(?P<name>[A-Z_]+)"
    r"(?:, TensorShape=\[(?P<shape>\d{1,12}(?:, \d{1,12}){0,20})\])?"
)


class WatchdogReader:
    def __init__(self, path: str, processes: Processes) -> None:
        self._path = path
        self._processes = processes
        self._lines = 0
        self._standings: dict[tuple[int, str], Standing] = {}
        # A timeout does not name its group; the next line of that rank may.
        self._unplaced: dict[int, Standing] = {}

    def feed_block(self, block: Block) -> None:
        places = sorted({at for sign in _SIGNS for at in block.others_with(sign)})
        for at in places[: _MAX_LINES - self._lines]:
            self._lines += 1
            line = block.lines[at]
            # A progress bar may stand in front.
            start = max(0, min(line.index(sign) for sign in _SIGNS if sign in line) - 450)
            text = line[start : start + _MAX_CHARACTERS]
            self._read(text, Line.quoting(block.first + at, text).evidence(self._path))

    def finish(self) -> list[tuple[int, Standing]]:
        """Each with its rank in the job."""
        for rank, standing in self._unplaced.items():
            known = (each for (own, _), each in self._standings.items() if own == rank)
            if not any(each.stuck == standing.stuck for each in known):
                self._standings.setdefault((rank, standing.group), standing)
        return [(rank, standing) for (rank, _), standing in self._standings.items()]

    def _read(self, text: str, evidence: Evidence) -> None:
        work, group = _WORK.search(text), _GROUP.search(text)
        named = work or group
        if named is None:
            self._read_fingerprints(text, evidence)
            self._read_setup(text, evidence)
            return
        in_group, rank = int(named["rank"]), who_printed(text).rank
        if rank is None:  # a number within some group is no rank
            return
        if work and rank not in self._unplaced:
            self._unplaced[rank] = self._stuck_in(work, _guess_group(rank, in_group), evidence)
        if group:
            self._place(rank, group, _STATUS.search(text), evidence)

    def _stuck_in(self, work: re.Match[str], group: str, evidence: Evidence) -> Standing:
        elements = int(work["elements"]) if work["elements"] else None
        call, number = make_call(work["name"], elements), int(work["number"] or 0)
        if call.name == "all_gather" and elements:
            self._processes.sizes.add(int(work["out"]) // elements)
        return Standing(group, evidence, stuck=number, steps={number: Step(call)})

    def _place(
        self, rank: int, group: re.Match[str], status: re.Match[str] | None, evidence: Evidence
    ) -> None:
        name = group["name"] or _guess_group(rank, int(group["rank"]), group["role"])
        standing = self._standings.setdefault((rank, name), Standing(name, evidence, group["role"]))
        standing.place = int(group["rank"])
        failed = int(status["number"]) if status and status["number"] else None
        work = self._unplaced.get(rank)
        if work and (status is None or failed == work.stuck):
            del self._unplaced[rank]
            if not standing.steps:
                standing.stuck, standing.steps = work.stuck, work.steps
                standing.evidence = work.evidence
        if status:
            entered, finished = (max(0, int(status[each])) for each in ("entered", "finished"))
            standing.entered = entered
            if standing.stuck is None and (failed or entered > finished):
                standing.stuck = failed or finished + 1

    def _read_fingerprints(self, text: str, evidence: Evidence) -> None:
        """TORCH_DISTRIBUTED_DEBUG=DETAIL has each rank tell what it and one other rank called."""
        for match in _FINGERPRINT.finditer(text):
            elements = prod(map(int, match["shape"].split(","))) if match["shape"] else None
            call = make_call(match["name"], elements)
            standing = Standing(WORLD, evidence, stuck=0, steps={0: Step(call)})
            self._standings.setdefault((int(match["rank"]), WORLD), standing)

    def _read_setup(self, text: str, evidence: Evidence) -> None:
        """A group's first call waits for the id that its first rank makes in the same call."""
        if match := _SETUP.search(text):
            in_group, printer = int(match["rank"]), who_printed(text)
            rank = in_group if printer.rank is None else printer.rank
            wait = Transfer(sends=False, peer=0, step=Step(Call("the first call of a group")))
            group = _guess_group(rank, in_group)
            self._standings.setdefault((rank, group), Standing(group, evidence, transfers=(wait,)))


def _guess_group(rank: int, in_group: int, role: str = WORLD) -> str:
    """A name for a group that has none. Neighbours that form a group have one first rank."""
    return role if rank == in_group else f"{role} from rank {rank - in_group}"
