"""What some hosts have that the others do not."""

import math
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from ringcheck.survey.facts import HostFacts
from ringcheck.survey.traits import Trait, host_traits

ABSENT = "absent"

_CLOSE = 0.1  # /dev/shm follows the memory, of which firmware keeps more here than there


class Group(Struct, frozen=True):
    value: str
    hosts: tuple[str, ...]


class Difference(Struct, frozen=True):
    trait: str
    usual: Group | None  # None where no value is more common than all others
    others: tuple[Group, ...]


def find_differences(hosts: Mapping[str, HostFacts]) -> tuple[Difference, ...]:
    traits = {name: {t.name: t for t in host_traits(facts)} for name, facts in hosts.items()}
    differences = []
    for trait in dict.fromkeys(trait for each in traits.values() for trait in each):
        having = _hosts_by_value({name: each.get(trait) for name, each in traits.items()})
        groups = [Group(value, tuple(names)) for value, names in having.items()]
        first, *rest = sorted(groups, key=lambda group: -len(group.hosts))
        if rest and len(first.hosts) > len(rest[0].hosts):
            differences.append(Difference(trait, first, tuple(rest)))
        elif rest:
            differences.append(Difference(trait, None, (first, *rest)))
    return tuple(differences)


def _hosts_by_value(traits: Mapping[str, Trait | None]) -> dict[str, list[str]]:
    having = defaultdict(list)
    amounts: dict[int, str] = {}
    for name, trait in traits.items():
        value = trait.value if trait else ABSENT
        if trait and trait.amount:
            close = (seen for seen in amounts if math.isclose(seen, trait.amount, rel_tol=_CLOSE))
            value = amounts.setdefault(next(close, trait.amount), value)
        having[value].append(name)
    return having


def group_problems(hosts: Mapping[str, HostFacts]) -> list[Group]:
    """Returns each problem once, with the hosts that have it."""
    having = defaultdict(list)
    for name, facts in hosts.items():
        for problem in facts.problems:
            having[problem].append(name)
    return [Group(problem, tuple(names)) for problem, names in having.items()]
