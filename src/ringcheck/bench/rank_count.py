"""How many ranks to run where the user did not say. A GPU count is never guessed."""

from ringcheck.bench.setup import EngineChoice
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.errors import UsageError
from ringcheck.model.run.findings import Finding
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
    # Where some GPUs are left and the ranks stay here, `gpu_findings` fails the run instead.
    if inventory.missing and (options.leaves_this_host() or not inventory.gpus):
        raise UsageError(
            f"not all GPUs can be used{inventory.why_fewer}; repair that, "
            "or set NUM_GPUS to the number to use"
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


def gpu_findings(
    choice: EngineChoice, options: LaunchOptions, inventory: GpuInventory
) -> list[Finding]:
    """Returns what is wrong with this machine's GPUs, if ranks may run on them.

    A missing one fails a run that takes its ranks from their count, since it would go untested.
    """
    if options.leaves_this_host():
        return []
    counts_gpus = not (choice.ranks or choice.share_gpu) and None in _slots(options)
    return inventory.findings(whole=counts_gpus)


def _slots(options: LaunchOptions) -> list[int | None]:
    """Returns the slots of each host; None where nothing states them."""
    return [host.slots for host in options.target_hosts()] or [None] * (options.nodes or 1)
