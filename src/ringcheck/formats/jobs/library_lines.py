"""Reads who the processes are from the debug lines of NCCL and RCCL."""

import re

from ringcheck.formats.jobs.printers import who_printed
from ringcheck.model.explain.lines import Block, Line, places_of
from ringcheck.model.explain.processes import Processes, Seat, Statement, Trait, Who
from ringcheck.model.run.findings import Evidence

MAX_FACTS = 20_000  # of each kind in one file
_MAX_SEATS = 100_000

# Many more processes than a communicator has are of many launches, which are not compared.
_MIN_PROCESSES, _LAUNCHES = 2048, 8
_N = r"\d{1,9}"
# Ranks that differ in one of these plan different transfers.
_SHARED_SETTINGS = "ALGO|PROTO|BUFFSIZE|NTHREADS|(?:MIN|MAX)_(?:NCHANNELS|CTAS)|IB_DISABLE|NET"
# Each message's last group is named, so that `lastgroup` tells which one matched.
_MESSAGE = re.compile(
    "|".join(
        (
            rf"(?:\[Rank \d+\] )?(?:nccl\w+ )?comm (?P<handle>\S+) rank (?P<rank>{_N}) n[rR]anks "
            rf"(?P<size>{_N}) cudaDev (?P<device>{_N})"
            rf"(?P<communicator>.{{0,300}}(?:START|COMPLETE))",
            r"[NR]CCL version ?:? ?(?P<version>\d+\.\d+\.\d+)",
            r"(?:(?P<bootstrap>Bootstrap)|NET/Socket|NET/IB) ?: Using (?P<devices>.{0,2000})",
            r"Using network (?!plugin)(?P<network>[^\s:]+)(?![\w.-]*:)",
            rf"(?P<name>NCCL_(?:{_SHARED_SETTINGS})) set by environment to (?P<setting>.{{0,200}})",
            r"(?P<passed_up>[^\s:]{1,300}:\d+ (?:\(\w+\) )?-> [1-6]\b)",
            r"(?P<dead_peer>RAS declaring peer \S+ as DEAD)",
        )
    )
)
# Lower layers also pass up errors of mere attempts. These reach the caller, or end a thread.
_GAVE_UP = re.compile(r"(?:^|/)(?:group|enqueue)\.c\w+:\d+ |\[[\w ]+ [Tt]hread\]|^RAS ")
_ADDRESS = re.compile(r"[\w.-]{1,64}:([\da-f.:]{3,45})(?:%[\w.-]{1,64})?<\d+>")
_IB_PORT = re.compile(r"\[\d+\](?:=\{)?[\w.-]{1,64}:\d+/")


class LibraryLines:
    """Adds to `processes` what each block says."""

    def __init__(self, path: str, processes: Processes) -> None:
        self._path = path
        self._found = processes
        self._printers: dict[str, Who] = {}
        self._largest = 0  # of the communicators

    def feed_block(self, block: Block) -> None:
        found = self._found
        matches = {m.string: m for m in map(_MESSAGE.match, block.distinct_messages) if m}
        returns = {text for text, match in matches.items() if match.lastgroup == "passed_up"}
        if returns:
            found.last_return = block.first + max(places_of(returns, block.messages))
        if alarms := set(filter(_GAVE_UP.search, matches)):
            at = max(places_of(alarms, block.messages))
            found.last_alarm = self._evidence(block.first + at, block.lines[at])
        if sizes := [int(match["size"]) for match in matches.values() if match["size"]]:
            self._largest = max(self._largest, *sizes)
            self._read_end(block)
            begun, finished = map(block.text.count, ("- Init START", "- Init COMPLETE"))
            found.still_starting += begun - finished
        max_processes = min(MAX_FACTS, _MIN_PROCESSES + _LAUNCHES * (self._largest or MAX_FACTS))
        if len(found.sightings) < max_processes and len(found.seats) < _MAX_SEATS:
            for at in places_of(matches.keys() - returns, block.messages):
                who = self._printer(block.heads[at])
                self._read(matches[block.messages[at]], who, block.first + at, block.lines[at])
        elif len(found.initialised) < len(found.seats):  # their next lines are no longer read
            found.initialised.update(found.seats)

    def _read_end(self, block: Block) -> None:
        """What was destroyed before another began was not the last communicator."""
        destroyed, begun = map(block.text.rfind, ("- Destroy COMPLETE", "- Init "))
        if destroyed > begun:
            self._found.end = block.first + len(block.lines) - 1
            self._found.end -= block.text.count("\n", destroyed, -1)
        elif begun >= 0:
            self._found.end = None

    def _printer(self, head: str) -> Who:
        if head not in self._printers:
            if len(self._printers) >= 4096:
                self._printers.clear()
            # The device of such a line is whichever its thread had last chosen.
            self._printers[head] = who = who_printed(head + " ")._replace(device=None)
            self._found.sightings[who] = None
        return self._printers[head]

    def _read(self, match: re.Match[str], who: Who, number: int, line: str) -> None:
        def state(trait: Trait, value: str, name: str = "") -> None:
            statement = Statement(trait, name, value, who)
            if statement not in found.statements and len(found.statements) < MAX_FACTS:
                found.statements[statement] = self._evidence(number, line)

        found = self._found
        match match.lastgroup:
            case "communicator" if "- Init " in match[0]:
                seat = _seat(match, who)
                found.seats[seat] = found.seats.get(seat) or self._evidence(number, line)
                if match[0].endswith("COMPLETE"):
                    found.initialised.add(seat)
            case "version":
                state("version", match["version"])
            case "network":
                state("network", match["network"])
            case "setting":
                state("setting", match["setting"].strip().rstrip("."), match["name"])
            case "devices":
                found.bootstrap = found.bootstrap or (number if match["bootstrap"] else None)
                found.addresses |= dict.fromkeys(_ADDRESS.findall(match["devices"]), who)
                if "OOB" in match[0] and (ports := _IB_PORT.findall(match["devices"])):
                    state("network devices", str(len(ports)))

    def _evidence(self, number: int, line: str) -> Evidence:
        return Line.quoting(number, line).evidence(self._path)


def _seat(match: re.Match[str], who: Who) -> Seat:
    rest = match["communicator"]
    bus = re.search(r"busId ([\da-f]+)", rest)
    # A split has no id of its own; its colour and its turn tell it from its siblings.
    name = re.search(r"(?<=commId )\w+|(?:(?:split|child)Count \d+ )?color -?\d+", rest)
    who = who._replace(device=int(match["device"]), bus=bus[1] if bus else None)
    return Seat(
        who, match["handle"], name[0] if name else None, int(match["rank"]), int(match["size"])
    )
