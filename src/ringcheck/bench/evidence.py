"""Whether the ranks that started are the ones that were asked for."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from ringcheck.bench.setup import EngineSetup
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.hello import Hello
from ringcheck.model.launch.machine import Rank
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import name_ranks
from ringcheck.runner import world


def refuse_idle_gpus(setup: EngineSetup, hellos: Sequence[Hello]) -> None:
    """Refuses a run on the CPUs that, from a login node, would pass for a check of the GPUs."""
    host = next((hello.node for hello in hellos if hello.has_gpu), None)
    if host and setup.assumes_no_gpus:
        raise UsageError(
            f"{host} has GPUs, which this machine cannot count; set NUM_GPUS to the number on "
            "each host and give --engine nccl or rccl, or give --engine mpi to run on the CPU"
        )


def check_devices(
    setup: EngineSetup, ranks: Sequence[Rank], uuids: Sequence[bytes]
) -> Finding | None:
    """Returns a finding if ranks share a GPU without having been told to.

    The partitions of a GPU have one bus id, and some GPUs have no UUID, so both must agree.
    """
    users: dict[tuple[str, str, bytes], list[int]] = defaultdict(list)
    for rank, uuid in zip_longest(ranks, uuids):
        if rank.bus_id:
            users[rank.host, rank.bus_id, uuid].append(rank.rank)
    crowded = [(place, sharing) for place, sharing in users.items() if len(sharing) > 1]
    if setup.share_gpu or not crowded:
        return None
    (host, bus_id, _), sharing = crowded[0]
    return Finding.of(
        "duplicate_gpu",
        f"{name_ranks(sharing)} are on one GPU, {bus_id} of {host}",
        advice="run fewer ranks on that host, or add --share-gpu for a functional check",
        ranks=sharing,
    )


def check_world(setup: EngineSetup, sizes: Sequence[int]) -> Finding | None:
    """Returns a finding unless each process counts all the ranks, and there are several."""
    odd = next((size for size in sizes if size != setup.ranks), setup.ranks)
    if odd == setup.ranks == 1:
        return Finding.of(
            "single_rank", "one rank communicates with nobody: these are local copies"
        )
    return world.check_world(setup.launcher, setup.ranks, odd, is_mpi=not setup.on_gpu)
