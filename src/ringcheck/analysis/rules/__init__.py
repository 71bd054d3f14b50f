"""Messages of the libraries, launchers, drivers and frameworks: what each means and what to try.

Each subject has a file. A line is given to the first rule that fits it, so within a file and in
the order below, the particular comes before the general.
"""

from ringcheck.analysis.rules import (
    deaths,
    endings,
    fabrics,
    gpus,
    harmless,
    host_limits,
    infiniband,
    kernel,
    launchers,
    loader,
    nvlink,
    peers,
    pytorch,
    rocm,
    shared_memory,
    shmem,
    sockets,
    topology,
    unexplained,
    usage,
)
from ringcheck.analysis.rules.rule import Blame, Depth, Rule

__all__ = ["RULES", "Blame", "Depth", "Rule"]

RULES: tuple[Rule, ...] = (
    *harmless.RULES,
    *kernel.RULES,
    *host_limits.RULES,
    *loader.RULES,
    *rocm.RULES,
    *nvlink.RULES,
    *shared_memory.RULES,
    *gpus.RULES,
    *infiniband.RULES,
    *fabrics.RULES,
    *shmem.RULES,
    *pytorch.RULES,
    *sockets.RULES,
    *topology.RULES,
    *usage.RULES,
    *launchers.RULES,
    *deaths.RULES,
    *peers.RULES,
    *unexplained.OF_TOOLS,
    *endings.RULES,
    *unexplained.LAST_RESORTS,
)
