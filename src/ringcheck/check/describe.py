"""Says a fault in one line: the smallest program, and what goes wrong in it."""

from collections.abc import Iterator
from textwrap import shorten

from ringcheck.bench.builtin.engine import ReportedError
from ringcheck.check.failure import Failure
from ringcheck.check.investigate import Diagnosis, where_it_showed
from ringcheck.model.check.calls import COLLECTIVES, TYPES
from ringcheck.model.check.messages import Damage
from ringcheck.model.check.program import Communicator, Program, Site, Step
from ringcheck.model.launch.command import describe_exit
from ringcheck.model.units import counted, format_size, name_ranks
from ringcheck.programs.blocks import blocks_of

_MAX_LISTED_CALLS = 3
_MAX_LISTED_COUNTS = 4
_MAX_ERROR_LENGTH = 100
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
_STRAY_WRITES = {
    "after_output": "after the output",
    "before_output": "before the output",
    "between_blocks": "between the blocks",
    "unused_output": "to an output that is to get nothing",
    "after_input": "after the input",
    "before_input": "before the input",
}
_RESOURCES = {"heap": "host heap", "mapped": "mapped host memory", "gpu": "GPU memory"}


def describe(diagnosis: Diagnosis) -> str:
    program, failure = diagnosis.program, diagnosis.failure
    return f"{describe_program(program)}: {_symptom(program, failure)}{_recurrence(diagnosis)}"


def describe_sighting(program: Program, failure: Failure) -> str:
    """Says what is known of a failure that has not been shrunk."""
    program, failure = where_it_showed(program, failure)
    return f"{describe_program(program)}: {_symptom(program, failure)} (not shrunk)"


def describe_program(program: Program) -> str:
    sites = list(program.sites())
    if len(sites) > _MAX_LISTED_CALLS:
        what = f"a program of {len(sites)} calls"
    elif sites:
        what = "; then ".join(_step(program, step) for step in program.steps)
    else:
        what = f"making and ending {' and '.join(map(_communicator, program.communicators))}"
    return f"{what}, {counted(program.ranks, 'rank')}"


def _step(program: Program, step: Step) -> str:
    calls = " and ".join(", ".join(_call(Site(program, step, call))) for call in step.calls)
    manner = [_WORDS.get(choice) for choice in (step.mode, step.completion, step.memory)]
    again = f"{step.repeats} times on the same buffers" if step.repeats > 1 else None
    return ", ".join(filter(None, (calls, *manner, again)))


def _call(site: Site) -> Iterator[str]:
    call = site.call
    collective, size = COLLECTIVES[call.collective], TYPES[call.dtype].size
    yield call.collective
    if collective.reduces:
        yield call.op
    if collective.family != "barrier":
        plural = None if call.dtype in ("float", "double", "int", "long", "byte") else call.dtype
        elements = counted(call.count, call.dtype, plural)
        if call.uneven:
            yield f"{_uneven_counts(site)} {counted(2, call.dtype, plural).removeprefix('2 ')}"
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
        yield f"on {_communicator(site.communicator)}"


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


def _communicator(communicator: Communicator) -> str:
    groups = " | ".join(" ".join(map(str, group)) for group in communicator.groups)
    shape = f"[{groups}]" if len(groups) <= 40 else f"groups of up to {communicator.size}"
    words = {
        "duplicate": "a duplicate communicator",
        "split": f"a split into {shape}",
        "new": "a new communicator" + (" in another order" if communicator.is_reordered else ""),
    }[communicator.origin]
    return f"{words} that is then aborted" if communicator.aborted else words


def _symptom(program: Program, failure: Failure) -> str:
    everyone = len(failure.ranks) in (0, program.ranks)
    where = "" if everyone else f" on {name_ranks(failure.ranks)}"
    if isinstance(failure.error, ReportedError):
        return shorten(failure.error.report.message, _MAX_ERROR_LENGTH, placeholder=" ...") + where
    if failure.error and failure.error.kind == "died":
        status = failure.error.exit_status
        return f"it crashes{where}" + (f" (the rank {describe_exit(status)})" if status else "")
    if failure.error:
        return f"it hangs{where}" if failure.error.kind == "hung" else failure.error.finding.message
    if failure.damage:
        return _damage(program, failure.damage, where)
    calls = sum(len(step.calls) * step.repeats for step in program.steps)
    unit = "communicator" if program.renews_communicators else "call" if calls == 1 else "round"
    if failure.symptom not in _RESOURCES:
        noun = failure.symptom if failure.growth != 1 else failure.symptom.removesuffix("s")
        return f"it leaks {failure.growth:.3g} {noun} per {unit}{where}"
    lost = format_size(round(failure.growth)) if failure.growth >= 1 else f"{failure.growth:.2g} B"
    return f"it leaks {lost} of {_RESOURCES[failure.symptom]} per {unit}{where}"


def _damage(program: Program, damage: Damage, where: str) -> str:
    if damage.role == "barrier":
        return f"a rank left it before rank {damage.rank} had entered"
    which = ""
    if sum(len(step.calls) for step in program.steps) > 1:
        number = sum(len(step.calls) for step in program.steps[: damage.step]) + damage.call
        which = f"in call {number + 1}, "
    if damage.role in _STRAY_WRITES:
        return (
            f"{which}it writes {counted(damage.wrong, 'byte')} {_STRAY_WRITES[damage.role]}{where}"
        )
    elements = _elements(damage)
    if damage.peer is not None:
        elements += f" of block {damage.peer}"
    are = "is" if damage.wrong == 1 else "are"
    if damage.role == "input":
        return f"{which}it changes {elements} of the input{where}"
    if damage.unwritten:
        return f"{which}{elements} {are} not written{where}"
    if damage.wrong == 1:
        return f"{which}{elements} is {damage.got}, not {damage.expected}{where}"
    return f"{which}{elements} are wrong{where}; the first is {damage.got}, not {damage.expected}"


def _elements(damage: Damage) -> str:
    wrong, length = damage.wrong, damage.length
    if wrong == length:
        return "the element" if length == 1 else f"all {length:,} elements"
    if damage.first == length - wrong:
        return "the last element" if wrong == 1 else f"the last {wrong:,} elements"
    if wrong == 1:
        return f"element {damage.first:,}"
    return f"{wrong:,} elements from {damage.first:,} to {damage.last:,}"


def _recurrence(diagnosis: Diagnosis) -> str:
    failed, tries = diagnosis.failed, diagnosis.tries
    rate = (
        f"{failed:,} of {tries:,} times" if diagnosis.failure.damage else f"within {tries:,} times"
    )
    return {
        "always": "",
        "sometimes": f" (comes and goes: {rate})",
        "first_time": " (only the first time that a process makes this call)",
        "not_again": f" (comes and goes: seen in the search, but not in {tries:,} more tries)",
    }[diagnosis.recurrence]
