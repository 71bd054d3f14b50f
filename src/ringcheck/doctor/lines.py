"""The labelled lines that `doctor`'s screens are made of."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from ringcheck.analysis.link_bandwidth import expect_on_hosts
from ringcheck.model.launch.topology import Topology
from ringcheck.report.plain import plain
from ringcheck.survey.traits import Trait

_LABEL_WIDTH = 11
_MAX_COLUMNS = 110


class Line(NamedTuple):
    text: str
    style: str = ""
    indent: str = ""


def labelled(label: str, lines: Iterable[Line], width: int, style: str = "bold") -> Iterator[Text]:
    """Wraps at spaces only, so that a path can be copied."""
    margin = Text(label.ljust(_LABEL_WIDTH), style)
    for line in lines:
        for part in textwrap.wrap(
            plain(line.text).replace("\n", "\\n"),
            max(min(width, _MAX_COLUMNS) - _LABEL_WIDTH, 30),
            initial_indent=line.indent,
            subsequent_indent=" " * (len(line.indent) or 2),
            break_long_words=False,
            break_on_hyphens=False,
        ):
            yield Text.assemble(margin, (part, line.style))
            margin = Text(" " * _LABEL_WIDTH)


def problem_lines(*problems: str | None) -> Iterator[Line]:
    return (Line(problem, "yellow", "! ") for problem in problems if problem)


def trait_lines(traits: Iterable[Trait]) -> Iterator[Line]:
    """Ports that are alike share a line."""
    names = defaultdict(list)
    for trait in traits:
        names[trait.value, None if trait.is_port else trait.name].append(trait.name)
    return (Line(f"{', '.join(alike)}: {value}") for (value, _), alike in names.items())


def expectation_lines(hosts: Sequence[Topology]) -> Iterator[Line]:
    """Yields the bus bandwidth to expect on all GPUs of these hosts, or of one and its like."""
    jobs = {"on all these hosts": hosts}
    if len(hosts) == 1:
        jobs = {"on this host": hosts, "between hosts like it": [*hosts, *hosts]}
    for where, each in jobs.items():
        if limits := expect_on_hosts(each):
            busbw, links = min(limits)
            yield Line(f"expect a bus bandwidth of {busbw:,.0f} GB/s {where} ({links})")
