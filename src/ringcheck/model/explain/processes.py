"""What a file says about the processes of its job: who they are, and how they ended."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ringcheck.model.run.findings import Evidence


class Who(NamedTuple):
    """As much as one line tells of a process."""

    host: str | None = None
    pid: int | None = None
    device: int | None = None  # its index in that process
    rank: int | None = None  # in the whole job
    task: int | None = None  # a launcher's number for it; under torchrun, that of a whole host
    local_rank: int | None = None
    bus: str | None = None  # the GPU's PCI address, in any notation
    label: str | None = None  # the word before a colon, which may be a host's name

    def filled_from(self, other: "Who") -> "Who":
        return Who._make(b if a is None else a for a, b in zip(self, other, strict=True))


class Seat(NamedTuple):
    """A process's place in one of the library's communicators."""

    who: Who
    handle: str  # the communicator's address in that process
    communicator: str | None  # the same on all its ranks
    rank: int  # within the communicator
    size: int


Trait = Literal["version", "reported version", "network", "network devices", "setting"]


class Statement(NamedTuple):
    """A process states something that should hold for all of them."""

    trait: Trait
    name: str  # of a setting; otherwise empty
    value: str
    who: Who


class Exit(NamedTuple):
    """A launcher reports that a process failed."""

    who: Who
    status: int  # negative for a signal


class LastError(NamedTuple):
    """A line near the end of a log that reads like an error."""

    evidence: Evidence
    line: int
    lines_after: int  # other than the library's INFO lines


@dataclass
class Processes:
    writer: Who = field(default_factory=Who)  # as far as the name of the file tells
    sightings: dict[Who, None] = field(default_factory=dict)
    seats: dict[Seat, Evidence] = field(default_factory=dict)
    initialised: set[Seat] = field(default_factory=set)
    sizes: set[int] = field(default_factory=set)  # of groups that have no seats here
    addresses: dict[str, Who] = field(default_factory=dict)
    statements: dict[Statement, Evidence] = field(default_factory=dict)
    exits: dict[Exit, None] = field(default_factory=dict)  # in the launcher's order
    stopped: set[Who] = field(default_factory=set)  # still alive when their launcher ended them
    # Whose last words are here. Of `agents`, such as torchrun, a job has one on each host.
    launchers: set[str] = field(default_factory=set)
    agents: set[Who] = field(default_factory=set)
    end: int | None = None  # the last line which shows that the work reached its end
    closing: int | None = None  # the last such line of the program or its launcher
    bootstrap: int | None = None  # the first line on which a process begins to initialise
    still_starting: int = 0  # ranks that began to initialise, less those that finished; no limit
    last_error: LastError | None = None
    last_return: int | None = None  # the last line on which the library passes an error up
    last_alarm: Evidence | None = None  # an INFO line on which it gives up a call or a peer
    last_line: int = 0  # that is not blank
