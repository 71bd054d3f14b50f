"""What the library under test can be asked, and which programs its manual allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from ringcheck.model.check.calls import ARITHMETIC, COLLECTIVES, OPS, TYPES, can_reduce
from ringcheck.model.check.program import (
    Call,
    Communicator,
    Memory,
    Mode,
    Origin,
    Program,
    Site,
    Step,
    Values,
)

MAX_INT = (1 << 31) - 1
# A window must have the same layout on all ranks.
_SYMMETRIC = ("all_reduce", "all_gather", "reduce_scatter")


@dataclass(frozen=True, kw_only=True)
class Offer:
    collectives: tuple[str, ...]
    in_place: frozenset[str]  # the collectives that can be
    dtypes: tuple[str, ...]
    unreducible: frozenset[str] = frozenset()  # types that can only be moved
    ops: tuple[str, ...]
    modes: tuple[Mode, ...]
    memories: tuple[Memory, ...]
    origins: tuple[Origin, ...]
    aborts: bool = False
    streams: int = 1
    counts_are_int: bool = False  # but for the large-count functions
    large_count_api: bool = False
    cheap_communicators: bool = False
    lacks: Mapping[str, str] = field(default_factory=dict)  # why, for each area that it rules out

    def collectives_in(self, mode: Mode, memory: Memory) -> tuple[str, ...]:
        if memory == "window":
            return _SYMMETRIC
        return tuple(name for name in self.collectives if name != "barrier" or mode == "plain")

    def reductions(self, ranks: int) -> dict[str, list[str]]:
        """Returns the types that each operation can be checked with."""
        dtypes = [dtype for dtype in self.dtypes if dtype not in self.unreducible]
        return {op: [dtype for dtype in dtypes if can_reduce(dtype, op, ranks)] for op in self.ops}

    def can_be_in_place(self, collective: str, mode: Mode) -> bool:
        return collective in self.in_place and (collective != "sendrecv" or mode == "plain")

    def objection(self, program: Program) -> str | None:
        """Returns why the library cannot be given the program, if there is a reason."""
        for communicator in program.communicators:
            if reason := self._communicator_objection(communicator, program.ranks):
                return reason
        for site in program.sites():
            if reason := self._call_objection(site) or self._step_objection(site.step):
                return reason
        return None if program.communicators or any(program.sites()) else "it makes no call"

    def _communicator_objection(self, communicator: Communicator, ranks: int) -> str | None:
        members = [rank for group in communicator.groups for rank in group]
        everyone = list(range(ranks))
        if not (members and all(communicator.groups)) or len(set(members)) < len(members):
            return "a communicator has an empty group, or a rank twice"
        if max(members) >= ranks:
            return "a communicator has a rank that the program lacks"
        whole = len(communicator.groups) == 1 and sorted(members) == everyone
        if not {"duplicate": whole and members == everyone, "new": whole}.get(
            communicator.origin, True
        ):
            return "only a split can have those ranks"
        if communicator.origin not in self.origins or (communicator.aborted and not self.aborts):
            return "the library cannot make or end a communicator in that way"
        return None

    def _step_objection(self, step: Step) -> str | None:
        if step.mode not in self.modes or step.memory not in self.memories:
            return f"the library has no {step.mode} calls on {step.memory} memory here"
        if len({call.communicator for call in step.calls}) > 1 and not may_mix_communicators(step):
            return "that step must keep to one communicator"
        if step.mode == "graph" and (step.memory != "reused" or any(c.stream for c in step.calls)):
            return "a graph must keep to one stream and to reused memory"
        return None

    def _call_objection(self, site: Site) -> str | None:
        program, step, call = site
        if call.collective not in self.collectives_in(step.mode, step.memory):
            return f"the library has no {call.collective} in such a step"
        if call.dtype not in self.dtypes or call.op not in self.ops:
            return f"the library has no {call.dtype} or no {call.op}"
        if call.communicator > len(program.communicators) or call.stream >= self.streams:
            return "a call names a communicator or stream that is not there"
        size = program.size(call.communicator)
        if COLLECTIVES[call.collective].reduces and (
            call.dtype in self.unreducible or not can_reduce(call.dtype, call.op, size)
        ):
            return f"{call.op} of {call.dtype} cannot be checked here"
        if call.collective == "send" and size == 1:
            return "a send needs two ranks"
        if call.in_place and not self.can_be_in_place(call.collective, step.mode):
            return f"that {call.collective} cannot be in place"
        if call.large_count_api and not self.large_count_api:
            return "the library has no large-count functions"
        widest = site.elements if COLLECTIVES[call.collective].uneven else call.count
        if widest > MAX_INT and self.counts_are_int and not call.large_count_api:
            return "the count does not fit an int"
        return None if call == tidy(call, size) else f"a field is of no use to {call.collective}"


def may_mix_communicators(step: Step) -> bool:
    """NCCL can deadlock unless calls on two communicators are in one order on one stream."""
    plain_memory = step.memory in ("reused", "fresh")
    return plain_memory and step.mode != "graph" and not any(call.stream for call in step.calls)


def tidy(call: Call, size: int) -> Call:
    """Returns the call with the default in each field that has no effect on it."""
    collective = COLLECTIVES[call.collective]
    if collective.family == "barrier":
        return Call(
            collective="barrier", count=0, root=call.root % size, communicator=call.communicator
        )
    return replace(
        call,
        op=call.op if collective.reduces else next(iter(OPS)),
        root=call.root % size if collective.has_root else 0,
        input_offset=0 if call.in_place else call.input_offset,
        uneven=call.uneven
        if collective.uneven and not (collective.paired and call.in_place)
        else 0,
        spacing=call.spacing if collective.has_displacements else "packed",
        values=_distinct_values(call, collective.reduces),
    )


def _distinct_values(call: Call, reduces: bool) -> Values:
    if not reduces:
        return "plain" if call.values == "plain" else "precise"
    element = TYPES[call.dtype]
    values = "negative" if call.values == "fractions" and element.kind != "float" else call.values
    if call.op not in ARITHMETIC or (values == "negative" and element.numpy_name.startswith("u")):
        return "plain"
    return values
