"""Finds the hosts or ranks whose library, network, devices or settings are not the others'."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ringcheck.analysis.jobs.blame import blaming
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.roster import Roster
from ringcheck.model.explain.processes import Statement, Trait, Who
from ringcheck.model.run.findings import Evidence, Finding, name_culprits

_MAX_SIDES = 4  # that a message lists
_WHOLE = re.compile(r"IB|IBext(?:_v\d+)?|Socket|LL|LL128")


class _Kind(NamedTuple):
    code: str
    verb: str  # with the value, and the name of a setting
    advice: str


_VERSION = _Kind(
    "mixed_libraries",
    "library version {value}",
    "load the same library file on every host; compare their images, modules and LD_LIBRARY_PATH",
)
# The likelier cause of a failure first.
_KINDS: dict[Trait, _Kind] = {
    "version": _VERSION,
    "reported version": _VERSION,
    "network": _Kind(
        "ranks_differ",
        "the network {value}",
        "make all hosts use one network: where it is Socket, check `ibv_devinfo`, the network "
        "plugin, and that the container has the RDMA devices",
    ),
    "setting": _Kind(
        "ranks_differ",
        "{name}={value}",
        "give all ranks the same value; launchers pass on only the variables that they are told to",
    ),
    "network devices": _Kind(
        "ranks_differ",
        "an RDMA port count of {value}",
        "look for a port that is down with `ibstat`, or name the same ones in NCCL_IB_HCA",
    ),
}


def differences(clues: Sequence[Clues], roster: Roster) -> Iterator[Finding]:
    """All are warnings, since a job can survive them."""
    stated: defaultdict[tuple[Trait, str], dict[Statement, Evidence]] = defaultdict(dict)
    for each in clues:
        for statement, evidence in _statements(each):
            stated[statement.trait, statement.name][statement] = evidence
    told = set()
    for (trait, _), statements in sorted(stated.items(), key=lambda s: [*_KINDS].index(s[0][0])):
        is_new = len({each.value for each in statements}) > 1 and _KINDS[trait] not in told
        if is_new and (finding := _difference(statements, roster)):
            told.add(_KINDS[trait])
            yield finding


def _statements(clues: Clues) -> Iterator[tuple[Statement, Evidence]]:
    for statement, evidence in clues.processes.statements.items():
        who = statement.who.filled_from(clues.processes.writer)
        yield statement._replace(who=who), evidence
    if clues.dump and clues.dump.version and clues.dump.rank is not None:
        who = Who(rank=clues.dump.rank)
        yield Statement("reported version", "", clues.dump.version, who), Evidence(clues.path)


def _difference(statements: dict[Statement, Evidence], roster: Roster) -> Finding | None:
    sides = _sides(statements, roster, by_host=True) or _sides(statements, roster, by_host=False)
    if not sides:
        return None
    trait, name, *_ = next(iter(statements))
    kind = _KINDS[trait]

    def support(value: str) -> tuple[int, int]:
        """Of two sides alike in number, the one that lacks something is at fault."""
        has_more = int(value) if trait == "network devices" else value != "Socket"
        return len(sides[value]), has_more

    usual, *others = sorted(sides, key=support, reverse=True)
    odd = [who for value in others for who in sides[value]]
    odd += (Who(rank=rank) for who in list(odd) if who.host for rank in roster.ranks_on(who.host))

    def side(value: str) -> str:
        who = blaming(Finding.of(kind.code, ""), sides[value])
        return (
            f"{kind.verb.format(value=value, name=name)} on {name_culprits(who.ranks, who.hosts)}"
        )

    finding = Finding.of(
        kind.code,
        f"the ranks differ: {'; '.join(map(side, others[:_MAX_SIDES]))}, but {side(usual)}",
        severity="warning",
        advice=kind.advice,
        evidence=next(at for each, at in statements.items() if each.value == others[0]),
    )
    return blaming(finding, odd if support(usual) > support(others[0]) else ())


def _sides(
    statements: dict[Statement, Evidence], roster: Roster, *, by_host: bool
) -> dict[str, list[Who]]:
    """Who states each value. Empty unless each has just one, as in a single launch."""
    values: defaultdict[Who, set[str]] = defaultdict(set)
    for statement in statements:
        who = roster.identify(statement.who)
        values[Who(who.host) if by_host else Who(rank=who.rank)].add(statement.value)
    values.pop(Who(), None)
    if next(iter(statements)).trait != "network devices" and _is_torn(statements):
        return {}
    sides = defaultdict(list)
    for who, own in values.items():
        sides[min(own)].append(who)
    return sides if len(sides) > 1 and all(len(own) == 1 for own in values.values()) else {}


def _is_torn(statements: Iterable[Statement]) -> bool:
    """A line that was cut, or that ran into the next one, gives a rare value that begins alike."""
    counts = Counter(each.value for each in statements)
    doubtful = {value for value, n in counts.items() if n == 1 and not _WHOLE.fullmatch(value)}
    return any(
        longer.startswith(shorter) and not doubtful.isdisjoint((shorter, longer))
        for shorter, longer in pairwise(sorted(counts))
    )
