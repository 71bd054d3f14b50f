"""Where the processes of a job go."""

from collections.abc import Sequence
from dataclasses import dataclass

from ringcheck.model.errors import UsageError
from ringcheck.model.units import counted

LOOPBACK_NAMES = ("localhost", "127.0.0.1")


@dataclass(frozen=True)
class Host:
    name: str
    slots: int | None = None  # the most ranks that it takes; None if not stated


@dataclass(frozen=True)
class Placement:
    processes: int
    # Processes on each host, in rank order. Empty: wherever the launcher puts them.
    hosts: tuple[tuple[str, int], ...] = ()

    @property
    def host_counts(self) -> str:
        """Returns `a:2,b:1`."""
        return ",".join(f"{name}:{count}" for name, count in self.hosts)


def place(ranks: int, hosts: Sequence[Host] = (), ranks_per_process: int = 1) -> Placement:
    """Spreads ranks as evenly as slots allow, so that listed hosts are also tested."""
    processes, left_over = divmod(ranks, ranks_per_process)
    if left_over:
        raise UsageError(
            f"{counted(ranks, 'rank')} cannot be split into processes of {ranks_per_process}; "
            "change --ranks or --ranks-per-process"
        )
    if not hosts:
        return Placement(processes)
    room = {h.name: processes if h.slots is None else h.slots // ranks_per_process for h in hosts}
    if sum(room.values()) < processes:
        raise UsageError(
            f"the hosts have slots for {counted(sum(room.values()) * ranks_per_process, 'rank')}, "
            f"not {ranks}; add hosts or slots, or lower --ranks"
        )
    shares = dict.fromkeys(room, 0)
    while processes:
        for name in [name for name in room if shares[name] < room[name]][:processes]:
            shares[name] += 1
            processes -= 1
    return Placement(sum(shares.values()), tuple(share for share in shares.items() if share[1]))
