"""The survey of many hosts: what they share, then how they differ and what is wrong."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from ringcheck.doctor.lines import Line, expectation_lines, labelled, problem_lines, trait_lines
from ringcheck.model.units import counted, first_few
from ringcheck.survey.ask import Survey
from ringcheck.survey.compare import group_problems
from ringcheck.survey.traits import host_traits

_MAX_NAMES = 16


def render_cluster(survey: Survey, width: int) -> Iterator[Text]:
    answered, asked = len(survey.hosts), len(survey.hosts) + len(survey.silent)
    heading = [Line(f"{answered:,} of {counted(asked, 'host')} answered")]
    if answered > 1:
        heading += expectation_lines(
            [facts.interconnect.topology for facts in survey.hosts.values()]
        )
    yield from labelled("Cluster", heading, width)
    yield from labelled("Alike" if answered > 1 else "It has", _shared(survey), width)
    yield from labelled("Different", _differences(survey), width, "bold yellow")
    problems = (
        f"{_who(group.hosts, survey)}: {group.value}" for group in group_problems(survey.hosts)
    )
    yield from labelled("Set-up", problem_lines(*problems), width)
    silent = (f"{name}: {why}" for name, why in survey.silent.items())
    yield from labelled("No answer", problem_lines(*silent), width, "bold red")


def _shared(survey: Survey) -> Iterator[Line]:
    differing = {difference.trait for difference in survey.differences}
    for facts in list(survey.hosts.values())[:1]:
        yield from trait_lines(t for t in host_traits(facts) if t.name not in differing)


def _differences(survey: Survey) -> Iterator[Line]:
    if len(survey.hosts) > 1 and not survey.differences:
        yield Line("nothing that was compared")
    for difference in survey.differences:
        yield Line(difference.trait, "bold")
        for group in difference.others:
            yield Line(f"{_who(group.hosts, survey)}: {group.value}", "yellow", "  ")
        if usual := difference.usual:
            yield Line(f"the other {len(usual.hosts):,}: {usual.value}", "dim", "  ")


def _who(names: Sequence[str], survey: Survey) -> str:
    return "all" if len(names) == len(survey.hosts) > 1 else first_few(names, _MAX_NAMES)
