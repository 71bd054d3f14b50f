"""What sets a host that is under suspicion apart from hosts that work."""

from collections.abc import Iterator, Mapping, Sequence

from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.survey.ask import Survey, Surveyor
from ringcheck.survey.compare import find_differences
from ringcheck.survey.facts import HostFacts

_MAX_GOOD_HOSTS = 9  # enough to show what is usual
_MAX_REMARKS = 6


async def examine_suspects(
    surveyor: Surveyor, suspects: Sequence[str], good: Sequence[str]
) -> list[Finding]:
    """Returns a finding for each suspect. None of them is an error."""
    if not suspects:
        return []
    sample = good[:: len(good) // _MAX_GOOD_HOSTS or 1][:_MAX_GOOD_HOSTS]
    survey = await surveyor.survey([*suspects, *sample])
    sound = {name: survey.hosts[name] for name in sample if name in survey.hosts}
    return [_finding(name, survey, sound) for name in suspects]


def _finding(name: str, survey: Survey, sound: Mapping[str, HostFacts]) -> Finding:
    if name in survey.silent:
        message = f"the set-up of {name} could not be read: {survey.silent[name]}"
        return Finding.of("host_alike", message, hosts=[name])
    facts, others = survey.hosts[name], counted(len(sound), "good host")
    harmless = {problem for each in sound.values() for problem in each.problems}
    remarks = [*_departures(name, facts, sound), *(p for p in facts.problems if p not in harmless)]
    if not remarks:
        message = f"{name} is set up like {others}"
        alone = f"the set-up of {name} shows no fault, and there is no good host to compare it with"
        return Finding.of("host_alike", message if sound else alone, hosts=[name])
    more = f"; and {len(remarks) - _MAX_REMARKS} more" if remarks[_MAX_REMARKS:] else ""
    start = f"{name} differs from {others}" if sound else f"on {name}"
    message = f"{start}: {'; '.join(remarks[:_MAX_REMARKS])}{more}"
    return Finding.of("host_differs", message, hosts=[name])


def _departures(name: str, facts: HostFacts, sound: Mapping[str, HostFacts]) -> Iterator[str]:
    """Yields the traits in which fewer good hosts are like this one than like some other."""
    for difference in find_differences({**sound, name: facts}):
        groups = [*filter(None, [difference.usual]), *difference.others]
        own = next(group for group in groups if name in group.hosts)
        usual = next(group for group in groups if group is not own)
        if len(usual.hosts) >= len(own.hosts):
            yield f"{difference.trait}: {own.value} (theirs: {usual.value})"
