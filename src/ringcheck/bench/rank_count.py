"""How many ranks to run where the user did not say. A GPU count is never guessed."""

from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.errors import UsageError
from ringcheck.runner.options import LaunchOptions

MIN_RANKS = 2  # one rank communicates with nobody


def gpus_per_host(options: LaunchOptions, inventory: GpuInventory) -> int:
    allocation = options.allocation()
    if allocation and allocation.gpus_per_node and inventory.source != "NUM_GPUS":
        return allocation.gpus_per_node
    if not inventory.known:
        raise UsageError(
            f"there seem to be GPUs, but they cannot be counted ({'; '.join(inventory.problems)}); "
            "set NUM_GPUS to their number"
        )
    return len(inventory.gpus)


def require_gpus(options: LaunchOptions, inventory: GpuInventory) -> int:
    if gpus := gpus_per_host(options, inventory):
        return gpus
    if options.leaves_this_host():
        raise UsageError(
            "cannot tell how many GPUs the hosts have; give --ranks, slots or NUM_GPUS"
        )
    raise UsageError("no GPU is visible, and NCCL and RCCL need one; `ringcheck doctor` says why")


def one_rank_per_gpu(options: LaunchOptions, inventory: GpuInventory) -> int:
    """Returns the GPUs of all hosts. Where a host file gives slots, they count instead."""
    slots = _slots(options)
    unstated = slots.count(None)
    return sum(filter(None, slots)) + (unstated and unstated * require_gpus(options, inventory))


def one_rank_per_slot(options: LaunchOptions) -> int:
    slots = _slots(options)
    ranks = sum(count or 1 for count in slots)
    return ranks if any(slots) else max(ranks, MIN_RANKS)


def _slots(options: LaunchOptions) -> list[int | None]:
    """Returns the slots of each host; None where nothing states them."""
    return [host.slots for host in options.target_hosts()] or [None] * (options.nodes or 1)
