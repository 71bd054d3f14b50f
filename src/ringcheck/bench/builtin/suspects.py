"""When one rank hangs, all wait. This tells the one from the others."""

from collections.abc import Iterable, Mapping, Set

from ringcheck.model.bench.engine import Position
from ringcheck.model.launch.placement import Placement


def find_suspects(
    waiting: Set[int], positions: Mapping[int, Position], processes: int
) -> tuple[list[int], str]:
    """The likely culprits among the processes that owe a reply, and the grounds."""
    if silent := sorted(waiting - positions.keys()):
        return silent, "stopped, frozen or cut off"
    step = min(position.step for position in positions.values())
    behind = sorted(process for process in positions if positions[process].step == step)
    doing = positions[behind[0]].doing
    # A rank that waits for others polls, so one that sleeps beside it is stuck on its own.
    asleep = [process for process in behind if not positions[process].busy]
    if 0 < len(asleep) < len(behind):
        return asleep, f"asleep while {doing}, as the others wait"
    if len(behind) < processes:
        return behind, f"still {doing}, behind the others"
    return behind, f"still {doing}" + (", and none stands out" if processes > 1 else "")


def silent_hosts(placement: Placement, heard: Iterable[str]) -> list[str]:
    """The hosts from which no rank called in. Empty if hosts go by other names than were listed."""
    listed = {name.partition(".")[0]: name for name, _ in placement.hosts}
    known = {name.partition(".")[0] for name in heard}
    if not known or not known <= listed.keys():
        return []
    return [name for short, name in listed.items() if short not in known]
