"""Draws the facts that experiments and comparisons speak of from a debug log."""

from collections.abc import Iterable, Sequence

from ringcheck.model.experiments.facts import Facts
from ringcheck.model.experiments.orders import format_order
from ringcheck.model.explain.debug_log import Communicator, DebugLog

# Of these, a comparison says that they differ.
_TELLING = (
    *("ring_channels", "tree_channels", "coll_channels", "nvls_channels", "first_ring"),
    *("fallback", "ring_path", "network", "transport", "algorithm", "protocol"),
)


def main_communicator(communicators: Sequence[Communicator]) -> Communicator | None:
    """The first of the largest."""
    return max(communicators, key=lambda each: each.ranks or 0, default=None)


def log_facts(log: DebugLog | None, communicator: Communicator | None) -> Facts:
    found: dict[str, object] = {}
    if communicator:
        ring, first = communicator.ring_search, communicator.first_ring
        found |= {
            "ranks": communicator.ranks,
            "hosts": communicator.host_count,
            "ring_channels": communicator.ring_channels,
            "tree_channels": communicator.tree_channels,
            "coll_channels": communicator.coll_channels,
            "p2p_channels": communicator.p2p_channels,
            "nvls_channels": communicator.nvls_channels,
            "ring_bandwidth": ring.bandwidth_intra if ring else None,
            "ring_path": ring.path_intra if ring else None,
            "first_ring": format_order(first) if first and not communicator.rings_cut else None,
            # Only a log that shows the search can show that it did not fall back.
            "fallback": "true" if communicator.fallback else "false" if ring else None,
        }
    if log:
        found |= {
            "version": log.version,
            "network": log.network,
            "transport": _listed(transport.name for transport in log.transports),
            "algorithm": _listed(choice.algorithm for choice in log.choices),
            "protocol": _listed(choice.protocol for choice in log.choices),
        }
    return {name: str(value) for name, value in found.items() if value is not None}


def telling_facts(all_facts: Sequence[Facts]) -> dict[str, str]:
    """What to show beside a change, from the facts of one or more launches."""
    listed = {name: _listed(facts.get(name) for facts in all_facts) for name in _TELLING}
    return {name.replace("_", " "): value for name, value in listed.items() if value}


def _listed(values: Iterable[str | None]) -> str | None:
    return ", ".join(sorted({value for value in values if value})) or None
