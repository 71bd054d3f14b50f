"""Reads NCCL and RCCL debug logs of any size, in bounded memory."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ringcheck.formats.communicators import Communicators, Origin
from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.columns import CELLS, ROW_START
from ringcheck.formats.prefixes import split_prefix
from ringcheck.formats.torn_lines import GLUED, HostNames, Sighting, one_message_per_line
from ringcheck.model.bench.benchmarks import Choice
from ringcheck.model.bench.collectives import match_collective
from ringcheck.model.explain.debug_log import Communicator, DebugLog, Transport
from ringcheck.model.explain.lines import WARN_MARK, Block, Line, places_of, thread_in
from ringcheck.model.explain.topology import Search
from ringcheck.model.launch.environment import is_recordable

MAX_LISTED = 10_000  # of hosts, choices, transports and variables each

_MAX_REMEMBERED = 50_000
_MAX_REMEMBERED_LENGTH = 300
_MAX_CHARACTERS = 2000
_N = r"\d{1,20}"
_ORIGIN = re.compile(r"(?<![\w.-])([\w.-]{1,255}):(\d+:\d+) \[(-?\d+)\]")
_EARLIER_LINE = re.compile(rf"^{GLUED}|:\d+:\d+ \[.*:\d+:\d+ \[|\w:\d+:\d+:\d+ \[")
_BANNER = re.compile(r"CCL version ?:? ?(\d+\.\d+\.\d+)(?! compiled)(?!\d)")
_TRANSPORT_KINDS = ("P2P", "SHM", "NET", "COLLNET")
# Older versions print numbers; later ones changed their meaning.
_ALGORITHMS = {"0": "TREE", "1": "RING"}
_PROTOCOLS = {"0": "LL", "1": "LL128", "2": "SIMPLE"}

# Each message's last group is named, so that `lastgroup` tells which one matched.
_MESSAGE = re.compile(
    "|".join(
        (
            r"(?:Channel|Ring|CollNet) \d+(?:/\d+)? ?: \S+ (?:-> \S+ )?(?:\[\w+\] )?"
            r"via (?P<via>.*)",
            rf"Channel (?P<channel>{_N})(?:/(?P<total>{_N}))? ?:(?P<ring>[ \d]+(?:\.\.\.)?)\s*$",
            r"Pattern (?P<search>\d.*)",
            r"Search (?P<loaded>\d{1,3}) : -?\d+ channels loaded",
            r"Could not find a path for (?P<fallback>pattern)",
            rf"(?:\[Rank \d+\] )?(?:nccl\w+ )?comm \S+ rank (?P<rank>{_N}) "
            rf"n[rR]anks (?P<ranks>{_N})(?P<comm>.*)",
            r"(?P<channels>(?:\d+ coll channels|comm:\S+ nRanks:).*)",
            rf"(?:(?P<call>\w+)(?: \[(?P<engine>[\w ]+)\])?: )?"
            rf"(?P<bytes>{_N}) Bytes -> (?P<choice>.*)",
            r"(?P<name>[A-Z][A-Z_0-9]+) set (?:by environment )?to (?P<value>.*)",
            r"Using network (?!plugin)(?P<network>.*)",
        )
    )
)
_SEARCH = re.compile(
    rf"({_N}), crossNic -?\d+, nChannels ({_N}), (?:bw|speed) ([\d.]+)/([\d.]+), "
    r"(?:type (\w+)/(\w+)|nvlink .*), sameChannels (\d)"
)
_CHOICE = re.compile(
    rf"Algo (\w+) proto (\w+)(?: channel\S+=\{{({_N})\.\.({_N})\}})?|Kernel (\w+) nchannels ({_N})"
)
_COUNT = re.compile(rf"(?:({_N}) )?\b(coll|p2p|nvls) channels(?::({_N})|(?! per)(?!:))")

# What a message does to the communicator that its thread is setting up.
_Step = tuple[Callable[..., None], tuple[Any, ...]]


class DebugLogReader:
    """Takes the blocks of one log, or of all the logs of one launch."""

    def __init__(self) -> None:
        self._communicators = Communicators()
        self._recognised = False
        self._library: str | None = None
        self._version: str | None = None
        self._network: str | None = None
        self._names = HostNames()
        self._hosts: dict[str, None] = {}
        self._transports: dict[tuple[str, bool | None], Transport] = {}
        self._transport_lines: Counter[tuple[str, bool | None]] = Counter()
        self._choices: dict[Choice, None] = {}
        self._variables: dict[str, str] = {}
        self._left_out: int | None = None
        # A log repeats itself, so each origin and message is worked out once.
        self._origins: dict[str, Origin | None] = {}
        self._steps: dict[str, _Step | None] = {}

    def feed_block(self, block: Block) -> None:
        if "CCL " not in block.text:
            return
        self._read_banner(block.text)
        printed, block = block, one_message_per_line(block)
        self._names.torn |= block is not printed or block.mentions("- Init COMPLETE")
        origins = self._origins_of(block)
        steps = self._steps_of(block)
        if self._communicators.close_if_full():
            steps = {}
        heads, messages = block.heads, block.messages
        for at in sorted([*places_of(steps, messages), *block.others_with(WARN_MARK)]):
            if (step := steps.get(messages[at])) is None:
                self._read_warning(block.first + at, heads[at])
            elif origin := origins[heads[at]]:
                step[0](origin, block.first + at, *step[1])

    def _origins_of(self, block: Block) -> dict[str, Origin | None]:
        known, origins, unknown = self._origins, {}, []
        for head in block.info_heads:
            thread = thread_in(head)
            if thread in known:
                origins[head] = known[thread]
            else:
                unknown.append(head)
        return origins | self._learn_origins(unknown, block) if unknown else origins

    def _steps_of(self, block: Block) -> dict[str, _Step]:
        """Of the messages whose place matters. What the others say is recorded on the way."""
        known, steps, at = self._steps, {}, 0
        for message in block.distinct_messages:
            step = known.get(message)
            if message not in known and (match := _MESSAGE.match(message, 0, _MAX_CHARACTERS)):
                step = self._step(match)
                if step is None:
                    at = block.messages.index(message, at)
                    self._record(match, block.first + at, block.lines[at])
                _remember(known, message, step)
            if step:
                steps[message] = step
        return steps

    def finish(self) -> tuple[DebugLog | None, tuple[Communicator, ...]]:
        """None, if there was no debug line. Call it once."""
        communicators = self._communicators.finish(torn=self._names.torn)
        if not self._recognised:
            return None, ()
        log = DebugLog(
            library=self._library,
            version=self._version,
            hosts=tuple(self._hosts),
            network=self._network,
            transports=tuple(t for t in self._transports.values() if not self._is_piece(t)),
            choices=tuple(self._choices),
            variables=self._variables,
            left_out_from=self._communicators.left_out or self._left_out,
        )
        return log, communicators

    def _is_piece(self, transport: Transport) -> bool:
        """In a torn log, one line is no match for the many that end otherwise."""
        lines, name = self._transport_lines, transport.name
        if not self._names.torn or lines[name, transport.gpu_direct] > 1:
            return False
        kind = name.partition("/")[0]
        rivals = (count for (other, _), count in lines.items() if other.startswith(kind))
        return kind not in _TRANSPORT_KINDS or max(rivals) > 1

    def _read_warning(self, number: int, line: str) -> None:
        head, _, message = line.partition(WARN_MARK)
        self._recognised = True
        if match := _ORIGIN.search(head[-_MAX_CHARACTERS:]):
            seen = Sighting(match[1], match[2].partition(":")[0], glued=False)
            if seen.name not in self._names:
                self._names.learn({seen: 1})
            host = self._names.host_of(seen) or seen.name
            self._list(self._hosts, host, None, number)
            if message.startswith("Could not find a path"):  # a warning before 2.27
                origin = Origin(host, match[2], match[3])
                self._communicators.note(origin, number, {"fallback": True})

    def _read_banner(self, text: str) -> None:
        if self._version is None and (match := _BANNER.search(text)):
            self._recognised = True
            self._library = "rccl" if text[match.start() - 1] == "R" else "nccl"
            self._version = match[1]

    def _learn_origins(self, heads: list[str], block: Block) -> dict[str, Origin | None]:
        self._recognised = True
        threads = {head: thread_in(head) for head in heads}
        shortest = {threads[head]: head for head in sorted(heads, key=len, reverse=True)}
        sightings = {
            thread: _sighting(shortest[thread], thread)
            for thread in dict.fromkeys(threads.values())
        }
        doubtful = (thread for thread, each in sightings.items() if not each or each[0].glued)
        self._names.torn |= any(_is_torn(shortest[thread], thread) for thread in doubtful)
        names = {each[0].name for each in sightings.values() if each and not each[0].glued}
        # Counting every line is slow, and only a new name needs it.
        counted = heads if all(name in self._names for name in names) else block.heads
        lines = Counter(filter(None, map(threads.get, counted)))
        seen: Counter[Sighting] = Counter()
        for thread, sighting in sightings.items():
            if sighting:
                seen[sighting[0]] += lines[thread]
        self._names.learn(seen)
        origins: dict[str, Origin | None] = dict.fromkeys(sightings)
        for thread, sighting in sightings.items():
            if sighting and (host := self._names.host_of(sighting[0])):
                origins[thread] = Origin(host, *sighting[1:])
                self._list(self._hosts, host, None, block.first)
            _remember(self._origins, thread, origins[thread])
        return {head: origins[thread] for head, thread in threads.items()}

    def _step(self, match: re.Match[str]) -> _Step | None:
        communicators = self._communicators
        match match.lastgroup:
            case "ring":
                total = int(match["total"]) if match["total"] else None
                return communicators.ring, (int(match["channel"]), total, _order(match["ring"]))
            case "search" if search := _search(match["search"]):
                return communicators.searched, (search,)
            case "loaded":
                return communicators.loaded, (int(match["loaded"]),)
            case "fallback":
                return communicators.note, ({"fallback": True},)
            case "channels":
                counts = _COUNT.findall(match["channels"])
                facts = {f"{kind}_channels": int(a or b) for a, kind, b in counts if a or b}
                return communicators.note, (facts,)
            case "comm":
                return self._comm_step(int(match["rank"]), int(match["ranks"]), match["comm"])
        return None

    def _comm_step(self, rank: int, ranks: int, rest: str) -> _Step | None:
        communicators = self._communicators
        if hosts := re.match(rf" nNodes ({_N})", rest):
            return communicators.identify, (rank, {"ranks": ranks, "host_count": int(hosts[1])})
        if "- Init " not in rest:
            return None
        named = re.search(r"commId (\w+)", rest)
        # A split has no id of its own; its colour and its turn tell it from its siblings.
        split = re.search(r"(?:split|child)Count \d+ color -?\d+", rest)
        id = named[1] if named else split[0] if split else None
        step = communicators.complete if "COMPLETE" in rest else communicators.start
        return step, (rank, ranks, id)

    def _record(self, match: re.Match[str], number: int, line: str) -> None:
        match match.lastgroup:
            case "via":
                key = _transport(match["via"])
                if key in self._transports or len(self._transports) < MAX_LISTED:
                    self._transport_lines[key] += 1
                if key not in self._transports:
                    transport = Transport(*key, number, Line.quoting(number, line).text)
                    self._list(self._transports, key, transport, number)
            case "choice":
                self._list(self._choices, _choice(match), None, number)
            case "value" if is_recordable(match["name"]):
                value = re.sub(r"^(-?\d+)\.$", r"\1", match["value"].strip())
                self._list(self._variables, match["name"], value, number)
            case "network":
                self._network = self._network or match["network"].strip()

    def _list(self, listed: dict[Any, Any], key: object, value: object, line: int) -> None:
        if len(listed) < MAX_LISTED:
            listed.setdefault(key, value)
        elif key not in listed:
            self._left_out = self._left_out or line


def _sighting(head: str, thread: str) -> tuple[Sighting, str, str] | None:
    """The host as the head has it, the thread and the device."""
    match = _ORIGIN.search(thread[-300:])
    if not match:
        return None
    if match[0] == head:  # as on most lines, nothing is in front
        return Sighting(match[1], match[2].partition(":")[0], glued=False), match[2], match[3]
    before = split_prefix(head[: -len(thread)][:_MAX_CHARACTERS])[1].strip()
    after_cell = ROW_START.search(before) or CELLS.fullmatch(before)
    glued = bool(after_cell) or _is_torn(head, thread)
    return Sighting(match[1], match[2].partition(":")[0], glued), match[2], match[3]


def _is_torn(head: str, thread: str) -> bool:
    """Whether another debug line began in front of the origin, or the origin lost its start."""
    return not _ORIGIN.search(thread[-300:]) or bool(_EARLIER_LINE.search(head, 0, _MAX_CHARACTERS))


def _remember(known: dict[str, Any], text: str, meaning: object) -> None:
    if len(known) >= _MAX_REMEMBERED:
        known.clear()
    if len(text) <= _MAX_REMEMBERED_LENGTH:
        known[text] = meaning


@lru_cache(maxsize=1024)
def _order(text: str) -> tuple[int, ...]:
    whole = re.sub(r"\d*\.\.\.$", "", text)  # the dots may have overwritten part of a number
    return tuple(int(word[:20]) for word in whole.split())


def _search(text: str) -> Search | None:
    match = _SEARCH.match(text)
    return match and Search(
        pattern=int(match[1]),
        channels=int(match[2]),
        bandwidth_intra=figure(match[3]),
        bandwidth_inter=figure(match[4]),
        path_intra=match[5],
        path_inter=match[6],
        same_channels=match[7] != "0",
    )


def _transport(via: str) -> tuple[str, bool | None]:
    kind, *parts = via.partition(" comm ")[0].strip().split("/")
    if kind in ("NET", "COLLNET"):
        return "/".join([kind, *parts[:1]]), any("GDRDMA" in part for part in parts)
    if kind == "P2P":
        return "/".join([kind, *parts[:1]]), None
    return "SHM" if "shared memory" in kind else kind, None


def _choice(match: re.Match[str]) -> Choice:
    known = match_collective(match["call"] or "")
    collective, size = known.name if known else match["call"], int(match["bytes"])
    how = _CHOICE.match(match["choice"])
    if not how:
        return Choice(collective, size, match["engine"] or match["choice"][:40], None, None)
    if how[5]:
        return Choice(collective, size, how[5], None, int(how[6]))
    channels = int(how[4]) - int(how[3]) + 1 if how[3] else None
    algorithm, protocol = _ALGORITHMS.get(how[1], how[1]), _PROTOCOLS.get(how[2], how[2])
    return Choice(collective, size, algorithm, protocol, channels)
