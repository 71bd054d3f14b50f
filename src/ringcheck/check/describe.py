"""Says a fault in one line: the smallest program, and what goes wrong in it."""

from textwrap import shorten

from ringcheck.bench.builtin.engine import ReportedError
from ringcheck.check.failure import Failure
from ringcheck.check.investigate import Diagnosis, where_it_showed
from ringcheck.model.check.messages import Damage
from ringcheck.model.check.program import Program
from ringcheck.model.launch.command import describe_exit
from ringcheck.model.units import counted, format_size, name_ranks
from ringcheck.programs.words import describe_program

_MAX_ERROR_LENGTH = 100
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
