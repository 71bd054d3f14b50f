"""Prints a fault's program as C that needs nothing but the library."""

import re
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import jinja2
import numpy as np

from ringcheck.check.failure import Failure
from ringcheck.check.leaks import MIN_GROWTH, STRETCHES
from ringcheck.model.bench.engine_traits import ENGINES, EngineName
from ringcheck.model.check.calls import TYPES
from ringcheck.model.check.program import Program, Step
from ringcheck.model.check.summary import Fault
from ringcheck.model.launch.sharing import shared_channels
from ringcheck.programs.layout import Data, Layout, Span, lay_out
from ringcheck.programs.nccl import GROUP_END, GROUP_START
from ringcheck.programs.script import (
    Address,
    Argument,
    Dialect,
    Instruction,
    Numbers,
    Phase,
    Reference,
)
from ringcheck.programs.values import numpy_type

_WIDTH = 96
_HANG_SECONDS = 30
_BYTES_PER_EXTRA_SECOND = 20_000_000
_FLOAT_TYPES = {"float32": "float", "float64": "double"}
_PLACES = {
    "after_output": "after the output",
    "before_output": "before the output",
    "between_blocks": "between the blocks",
    "unused_output": "an output that gets nothing",
    "after_input": "after the input",
    "before_input": "before the input",
    "barrier": "the flag that a rank had left the barrier",
}

_Lines = list[str]


@dataclass(frozen=True)
class Setting:
    """Where the fault was found."""

    engine: EngineName
    library: str | None  # its name and version
    environment: Mapping[str, str]
    ranks_per_process: int


def render_reproducer(fault: Fault, failure: Failure, dialect: Dialect, setting: Setting) -> str:
    program = fault.program
    printer = _Printer(program, dialect, setting.ranks_per_process, checks=not failure.is_leak)
    create, steps, destroy = printer.create(), printer.steps(), printer.destroy()
    once = not program.renews_communicators
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ringcheck.check"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["comment"] = _comment
    variables = (f"{name}={shlex.quote(value)}" for name, value in setting.environment.items())
    return templates.get_template(dialect.template).render(
        fault=fault,
        name=fault.reproducer.removesuffix(".c"),
        setting=setting,
        is_hip=ENGINES[setting.engine].vendor == "amd",
        variables=" ".join(variables),
        program=program,
        shared_channels=shared_channels(setting.ranks_per_process),
        calls=max((len(step.calls) for step in program.steps), default=1),
        hang_seconds=_HANG_SECONDS + program.largest_step_bytes // _BYTES_PER_EXTRA_SECOND,
        leak=failure.symptom if failure.is_leak else None,
        min_growth=MIN_GROWTH.get(failure.symptom, 0) // 2,
        stretches=STRETCHES,
        before=create if once else [],
        round=steps if once else [*create, *steps, *destroy],
        after=destroy if once else [],
        used=printer.used,
        declarations=printer.declarations(),
    )


class _Printer:
    """Merges the ranks' scripts into one text, in which only what differs is under an `if`."""

    def __init__(
        self, program: Program, dialect: Dialect, ranks_per_process: int, *, checks: bool
    ) -> None:
        self._program, self._dialect, self._checks = program, dialect, checks
        self._ranks_per_process = ranks_per_process
        self._ranks = range(program.ranks)
        self._own = range(1, len(program.communicators) + 1)
        self._arrays: dict[tuple[str, str], str] = {}  # the name, by type and items
        self.used: set[str] = set()  # the helpers that the template must define

    def create(self) -> _Lines:
        make = self._dialect.create
        return [
            x
            for n in self._own
            for x in self._phases(make(self._program, n, r) for r in self._ranks)
        ]

    def destroy(self) -> _Lines:
        end = self._dialect.destroy
        return [
            x
            for n in self._own
            for x in self._phases(end(self._program, n, r) for r in self._ranks)
        ]

    def steps(self) -> _Lines:
        lines = [line for step in self._program.steps for line in self._step(step)]
        between = [] if self._checks else self._dialect.between_rounds()
        return lines + self._phases([between] * len(self._ranks))

    def declarations(self) -> Iterator[str]:
        for (c_type, items), name in self._arrays.items():
            text = f"static {c_type} {name}[] = {{{items}}};"
            yield from textwrap.wrap(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)

    def _step(self, step: Step) -> _Lines:
        conventions = self._dialect.conventions
        layouts = [lay_out(self._program, step, rank, conventions) for rank in self._ranks]
        scripts = [self._dialect.step(step, layout) for layout in layouts]
        body = self._phases(script.body for script in scripts)
        if self._checks:
            spans = [_spans(layout) for layout in layouts]
            fills = _merged([self._fill(span, step) for span in each] for each in spans)
            checked = ([span for span in each if span.role != "consumed"] for each in spans)
            expectations = _merged([self._expect(span, step) for span in each] for each in checked)
            body = [*self._in_turn(fills), "", *body, "", *self._in_turn(expectations)]
        if step.repeats > 1:
            body = [
                f"for (int repeat = 0; repeat < {step.repeats}; repeat++) {{",
                *_indented(body),
                "}",
            ]
        setup = self._phases(script.setup for script in scripts)
        return [*setup, *body, *self._phases(script.teardown for script in scripts)]

    def _phases(self, scripts: Iterable[list[Phase]]) -> _Lines:
        """Takes a list of phases for each rank."""
        return [
            line
            for phases in zip(*scripts, strict=True)
            for line in self._in_turn(
                _merged(list(map(self._statement, p.instructions)) for p in phases),
                as_group=phases[0].joint,
            )
        ]

    def _in_turn(self, lines: _Lines, *, as_group: bool = False) -> _Lines:
        """Takes each rank of a process through the lines, as the engine does."""
        if self._ranks_per_process == 1 or not lines:
            return lines
        loop = ["EACH_RANK {", *_indented(lines), "}"]
        start, end = map(self._statement, (GROUP_START, GROUP_END))
        return [start, *loop, end] if as_group else loop

    def _statement(self, instruction: Instruction) -> str:
        name, arguments, is_helper = instruction
        self.used.add(name)
        call = f"{name}({', '.join(map(self._argument, arguments))})"
        return f"{call};" if is_helper else f"CALL({call});"

    def _argument(self, argument: Argument) -> str:
        if isinstance(argument, Address):
            return f"AT({argument.offset})"
        if isinstance(argument, Reference):
            return f"&{argument.variable}"
        if isinstance(argument, Numbers):
            items = (f"{n}u" if argument.type.startswith("u") else str(n) for n in argument.items)
            return self._array("numbers", argument.type, items)
        return str(argument)

    def _fill(self, span: Span, step: Step) -> str:
        if not isinstance(span.content, Data):
            byte = span.content ^ 0xFF if span.role == "barrier" else span.content
            return f"memset(HOST({span.offset}), {byte:#04x}, {span.size});"
        count, low, _ = self._data(span, span.content, step)
        name = "spoil" if span.role == "output" else "fill"
        self.used |= {name, "fill"}
        return f"{name}({span.offset}, {count}, DATA({low}), {_first(step)});"

    def _expect(self, span: Span, step: Step) -> str:
        if not isinstance(span.content, Data):
            self.used.add("expect_bytes")
            place = _PLACES[span.role]
            return f'expect_bytes("{place}", {span.offset}, {span.size}, {span.content:#04x});'
        count, low, high = self._data(span, span.content, step)
        self.used.add("expect")
        block = "" if span.peer is None else f"block {span.peer} of "
        data = f"DATA({low}), {high}, {_first(step)}"
        return f'expect("{block}the {span.role}", {span.offset}, {count}, {data});'

    def _data(self, span: Span, data: Data, step: Step) -> tuple[int, str, str]:
        """Returns the count, the array of what the span holds, and that of the upper bounds."""
        dtype = data.call.dtype
        count, row = span.size // TYPES[dtype].size, data.one_period()
        needed = max(count + step.repeats - 1, 1) * TYPES[dtype].size
        stem = "result" if data.is_result else f"data_of_{data.row}"
        low = self._array(stem, *_literals(dtype, row.low[:needed]))
        high = self._array("at_most", *_literals(dtype, row.high[:needed])) if row.high else "NULL"
        return count, low, high

    def _array(self, stem: str, c_type: str, items: Iterable[str]) -> str:
        key = c_type, ", ".join(items)
        return self._arrays.setdefault(key, f"{stem}_{_letters(len(self._arrays))}")


def _spans(layout: Layout) -> list[Span]:
    return [span for placed in filter(None, layout.calls) for span in placed.spans]


def _first(step: Step) -> str:
    return "repeat" if step.repeats > 1 else "0"


def _letters(number: int) -> str:
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("a") + number % 26)


def _literals(dtype: str, elements: bytes) -> tuple[str, Iterable[str]]:
    """Returns a C type and its constants: numbers where C can spell them, and otherwise bits."""
    element, numbers = TYPES[dtype], np.frombuffer(elements, numpy_type(dtype))
    bits = 8 * element.size
    if (c_type := _FLOAT_TYPES.get(element.numpy_name)) and np.isfinite(numbers).all():
        return c_type, map(repr, numbers.tolist())
    if element.kind == "integer" and numbers.dtype.kind == "u":
        return f"uint{bits}_t", (f"{number}u" for number in numbers.tolist())
    if element.kind == "integer":
        lowest = -(1 << bits - 1)
        return f"int{bits}_t", (
            f"INT{bits}_MIN" if n == lowest else str(n) for n in numbers.tolist()
        )
    return f"uint{bits}_t", map(hex, numbers.view(f"u{element.size}").tolist())


def _merged(lines_by_rank: Iterable[_Lines]) -> _Lines:
    ranks: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for rank, lines in enumerate(lines_by_rank):
        ranks[tuple(lines)].append(rank)
    if len(ranks) == 1:
        return list(chain(*ranks))
    return [
        line
        for lines, group in ranks.items()
        if lines
        for line in (f"if ({_condition(group)}) {{", *_indented(lines), "}")
    ]


def _condition(ranks: Sequence[int]) -> str:
    if len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1:
        return f"rank >= {ranks[0]} && rank <= {ranks[-1]}"
    return " || ".join(f"rank == {rank}" for rank in ranks)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" if line else "" for line in lines)


def _comment(text: str) -> str:
    """A library's words stay a comment: no line of them ends in a backslash or in its trigraph."""
    safe = re.sub(r"\\|\?\?/", "/", "".join(c if c.isprintable() else " " for c in text))
    return "\n// ".join(textwrap.wrap(safe, _WIDTH, break_long_words=False, break_on_hyphens=False))
