"""Which blocks one rank sends and receives in a call, and where they lie in its buffers."""

from collections.abc import Iterable
from typing import NamedTuple

from ringcheck.model.check.calls import COLLECTIVES
from ringcheck.model.check.program import Call

MAX_GAP = 3  # elements before a block


class Block(NamedTuple):
    peer: int
    at: int  # in elements
    length: int


def blocks_of(call: Call, size: int, rank: int) -> tuple[list[Block], list[Block]]:
    """Returns the blocks of the input and of the output. `rank` is one of `size`."""
    collective, root = COLLECTIVES[call.collective], call.root % size
    if collective.paired:
        targets, sources = _partners(call, size, rank)
    elif collective.family == "barrier":
        return [], []
    else:
        targets = range(size) if collective.splits_input else [root]
        sources = range(size) if collective.splits_output else [root]
        if collective.from_root and rank != root:
            targets = []
        if (collective.to_root and rank != root) or (call.collective == "exscan" and rank == 0):
            sources = []
    return (
        _arrange(call, collective.splits_input, [(p, _length(call, rank, p)) for p in targets]),
        _arrange(call, collective.splits_output, [(p, _length(call, p, rank)) for p in sources]),
    )


def _partners(call: Call, size: int, rank: int) -> tuple[Iterable[int], Iterable[int]]:
    if call.collective == "sendrecv":
        return [(rank + call.root + 1) % size], [(rank - call.root - 1) % size]
    sender, receiver = call.root % size, (call.root + 1) % size
    if size == 1:
        return [], []
    return [receiver] * (rank == sender), [sender] * (rank == receiver)


def _length(call: Call, source: int, target: int) -> int:
    """Every rank works out the same length for the block that goes from one rank to another."""
    if not call.uneven:
        return call.count
    collective = COLLECTIVES[call.collective]
    if collective.splits_input != collective.splits_output:
        source = target = target if collective.splits_input else source
    elif call.in_place:  # what leaves makes room for what arrives
        source, target = sorted((source, target))
    mixed = call.uneven
    for number in (source, target, 0):
        mixed = (mixed ^ mixed >> 29 ^ number) * 0x9E3779B97F4A7C15 % (1 << 64)
    return (0, call.count)[mixed >> 62] if mixed >> 63 == 0 else (mixed >> 8) % (call.count + 1)


def _arrange(call: Call, is_split: bool, lengths: list[tuple[int, int]]) -> list[Block]:
    spacing = call.spacing if is_split else "packed"
    blocks, at = [], 0
    for peer, length in reversed(lengths) if spacing == "reversed" else lengths:
        at += 1 + peer % MAX_GAP if spacing == "gaps" else 0
        blocks.append(Block(peer, at, length))
        at += length
    return blocks[::-1] if spacing == "reversed" else blocks
