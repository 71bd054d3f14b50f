"""Says a program in words, which name only what is not the plainest choice."""

from collections.abc import Iterator

from ringcheck.model.check.calls import COLLECTIVES, TYPES
from ringcheck.model.check.program import Communicator, Program, Site, Step
from ringcheck.model.units import counted
from ringcheck.programs.blocks import blocks_of

_MAX_LISTED_CALLS = 3
_MAX_LISTED_COUNTS = 4
_WORDS = {
    "negative": "negative values",
    "fractions": "fractions",
    "precise": "values that use all their bits",
    "extreme": "the largest and smallest values",
    "gaps": "gaps between the blocks",
    "reversed": "blocks in reverse order",
    "group": "in a group",
    "non_blocking": "non-blocking",
    "persistent": "persistent",
    "graph": "in a graph",
    "wait_all": "ended by MPI_Waitall",
    "test": "ended by MPI_Test",
    "fresh": "new buffers",
    "registered": "registered buffers",
    "window": "in a window",
}


def describe_program(program: Program) -> str:
    sites = list(program.sites())
    if len(sites) > _MAX_LISTED_CALLS:
        what = f"a program of {len(sites)} calls"
    elif sites:
        what = "; then ".join(_step(program, step) for step in program.steps)
    else:
        what = (
            f"making and ending {' and '.join(map(describe_communicator, program.communicators))}"
        )
    return f"{what}, {counted(program.ranks, 'rank')}"


def _step(program: Program, step: Step) -> str:
    calls = " and ".join(", ".join(call_words(Site(program, step, call))) for call in step.calls)
    return ", ".join(filter(None, (calls, *step_words(step))))


def step_words(step: Step) -> list[str]:
    """How the step issues its calls."""
    manner = [_WORDS.get(choice) for choice in (step.mode, step.completion, step.memory)]
    again = f"{step.repeats} times on the same buffers" if step.repeats > 1 else None
    return list(filter(None, (*manner, again)))


def call_words(site: Site) -> Iterator[str]:
    """Yields the collective, and then each fact about the call."""
    call = site.call
    collective, size = COLLECTIVES[call.collective], TYPES[call.dtype].size
    yield call.collective
    if collective.reduces:
        yield call.op
    if collective.family != "barrier":
        plural = call.dtype + "s" * (call.dtype in ("float", "double", "int", "long", "byte"))
        elements = counted(call.count, call.dtype, plural)
        if call.uneven:
            yield f"{_uneven_counts(site)} {plural}"
        else:
            yield f"{elements} per rank" if collective.splits else elements
    facts = {
        f"{'distance' if call.collective == 'sendrecv' else 'root'} "
        f"{call.root + (call.collective == 'sendrecv')}": call.root,
        "in place": call.in_place,
        f"input misaligned by {counted(call.input_offset * size, 'byte')}": call.input_offset,
        f"output misaligned by {counted(call.output_offset * size, 'byte')}": call.output_offset,
        f"stream {call.stream}": call.stream,
        "large-count function": call.large_count_api,
    }
    yield from (words for words, applies in facts.items() if applies)
    yield from (_WORDS[choice] for choice in (call.spacing, call.values) if choice in _WORDS)
    if site.communicator:
        yield f"on {describe_communicator(site.communicator)}"


def _uneven_counts(site: Site) -> str:
    """Lists the blocks by sender, or by receiver where all senders have the same."""
    call, size = site.call, site.program.size(site.call.communicator)
    collective = COLLECTIVES[call.collective]
    if size ** (collective.splits_input + collective.splits_output or 1) > _MAX_LISTED_COUNTS:
        return f"uneven counts of up to {call.count:,}"
    senders = (
        [call.root % size]
        if collective.splits_input and not collective.splits_output
        else range(size)
    )
    lengths = [f"{block.length:,}" for rank in senders for block in blocks_of(call, size, rank)[0]]
    return f"blocks of {' + '.join(lengths)}"


def describe_communicator(communicator: Communicator) -> str:
    groups = " | ".join(" ".join(map(str, group)) for group in communicator.groups)
    shape = f"[{groups}]" if len(groups) <= 40 else f"groups of up to {communicator.size}"
    words = {
        "duplicate": "a duplicate communicator",
        "split": f"a split into {shape}",
        "new": "a new communicator" + (" in another order" if communicator.is_reordered else ""),
    }[communicator.origin]
    return f"{words} that is then aborted" if communicator.aborted else words
