"""How many ranks to run where the user did not say. A GPU count is never guessed."""

from collections.abc import Mapping

from ringcheck.bench.setup import EngineChoice
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import Host, Placement, place
from ringcheck.model.run.findings import Finding
from ringcheck.runner.options import LaunchOptions

MIN_RANKS = 2  # one rank communicates with nobody


def gpus_per_host(options: LaunchOptions, inventory: GpuInventory) -> int:
    if allocated := _allocated(options, inventory):
        return max(allocated.values())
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
    slots = [host.slots for host in _with_gpus(options, inventory)] or _slots(options)
    unstated = slots.count(None)
    return sum(filter(None, slots)) + (unstated and unstated * require_gpus(options, inventory))


def place_on_gpus(
    ranks: int, ranks_per_process: int, options: LaunchOptions, inventory: GpuInventory
) -> Placement:
    """Gives no node of an allocation more ranks than GPUs, unless they are too few in all."""
    hosts = _with_gpus(options, inventory)
    if sum(ranks if host.slots is None else host.slots for host in hosts) < ranks:
        hosts = options.target_hosts()
    return place(ranks, hosts, ranks_per_process)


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


def _allocated(options: LaunchOptions, inventory: GpuInventory) -> Mapping[str, int]:
    return {} if inventory.source == "NUM_GPUS" else options.allocated_gpus()


def _with_gpus(options: LaunchOptions, inventory: GpuInventory) -> tuple[Host, ...]:
    """Returns the hosts, with their allocated GPUs as the slots of those that state none."""
    gpus = _allocated(options, inventory)
    return tuple(Host(h.name, h.slots or gpus.get(h.name)) for h in options.target_hosts())


def _slots(options: LaunchOptions) -> list[int | None]:
    """Returns the slots of each host; None where nothing states them."""
    return [host.slots for host in options.target_hosts()] or [None] * (options.nodes or 1)
