"""When one rank hangs, all wait. This tells the one from the others."""

from collections.abc import Mapping, Set

from ringcheck.model.bench.engine import Position


def find_suspects(
    waiting: Set[int], positions: Mapping[int, Position], processes: int
) -> tuple[list[int], str]:
    """Returns the likely culprits among the processes that owe a reply, and the grounds."""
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
