"""What differs between two sides, apart from their times."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import astuple

from ringcheck.analysis.samples import Samples
from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.bench.comparison import Difference, Side
from ringcheck.model.units import counted, first_few, format_size

_Trait = Callable[[Benchmark], object]  # None where a launch does not say
_MAX_SIZES_NAMED = 6
_YES_NO = {True: "yes", False: "no", None: None}

_BLOCKING: dict[str, _Trait] = {
    "hosts": lambda launch: len(launch.hosts) or None,
    "GPUs": lambda launch: " + ".join(sorted(launch.devices)) or None,
    "one GPU shared": lambda launch: _YES_NO[launch.shared_gpu],
    "graph launches": lambda launch: launch.timing.graph_launches,
    "rank's time": lambda launch: launch.timing.rank_time,
    "host-side timing": lambda launch: _YES_NO[launch.timing.cpu_time],
}
_TELLING: dict[str, _Trait] = {
    "library version": lambda launch: launch.library_version,
    "engine": lambda launch: launch.engine,
    "host names": lambda launch: " + ".join(sorted(launch.hosts)) or None,
    "values checked": lambda launch: _YES_NO[launch.checked] if launch.rows else None,
    "iterations": lambda launch: launch.timing.iters,
    "warm-up iterations": lambda launch: launch.timing.warmup_iters,
    "root": lambda launch: launch.timing.root,
    "misalignment": lambda launch: launch.timing.misalignment,
    "buffers": lambda launch: launch.timing.buffers or "plain",
}
# Where a launch's files go, and how much it prints there.
_BOOKKEEPING = ("NCCL_DEBUG_FILE", "NCCL_RAS_ADDR", "NCCL_TOPO_DUMP_FILE", "NCCL_GRAPH_DUMP_FILE")


def find_differences(baseline: Side, candidate: Side) -> tuple[Difference, ...]:
    found = [*_mismatches(baseline.launches, candidate.launches)]
    for name, trait in _TELLING.items():
        before, after = _values(baseline.launches, trait), _values(candidate.launches, trait)
        if before and after and before != after:
            found.append(Difference(name, ", ".join(before), ", ".join(after)))
    for name, value in baseline.facts.items():
        if candidate.facts.get(name, value) != value:
            found.append(Difference(name, value, candidate.facts[name]))
    if baseline.variables is not None and candidate.variables is not None:
        for name in sorted({*baseline.variables, *candidate.variables} - {*_BOOKKEEPING}):
            values = baseline.variables.get(name), candidate.variables.get(name)
            if values[0] != values[1]:
                found.append(Difference(name, *values))
    if baseline.builds and baseline.builds == candidate.builds:
        found = [each for each in found if not _only_says_where(each)]
    return tuple(found)


def _only_says_where(difference: Difference) -> bool:
    """Whether it is the library's path, or the loader's first entry, which leads to that."""
    if difference.name not in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        return difference.name == "library"
    old, new = ((value or "").split(":") for value in (difference.baseline, difference.candidate))
    return old[1:] == new[1:] or old == (new[1:] or [""]) or new == (old[1:] or [""])


def _mismatches(before: Sequence[Benchmark], after: Sequence[Benchmark]) -> Iterator[Difference]:
    """Launches on different numbers of ranks never meet, so each number is checked by itself."""
    ranks = [{launch.ranks for launch in side} for side in (before, after)]
    shared = ranks[0] & ranks[1]
    if all(ranks) and not shared:
        counts = (
            _values(side, lambda launch: launch.ranks or "unknown") for side in (before, after)
        )
        yield Difference("ranks", ", ".join(next(counts)), ", ".join(next(counts)), blocking=True)
    for name, trait in _BLOCKING.items():
        for count in sorted(shared, key=lambda count: count or 0):
            old, new = (
                _values((launch for launch in side if launch.ranks == count), trait)
                for side in (before, after)
            )
            if len({*old, *new}) > 1:
                said = (", ".join(values) or "unknown" for values in (old, new))
                yield Difference(name, next(said), next(said), blocking=True)
                break


def _values(launches: Iterable[Benchmark], trait: _Trait) -> list[str]:
    return sorted({str(value) for launch in launches if (value := trait(launch)) is not None})


def unmatched(side: str, own: Samples, other: Samples) -> list[str]:
    """What only this side measured."""
    notes = []
    other_series = {astuple(key)[:-1] for key in other}
    for key, sizes in own.items():
        name = key.series + (f" on {counted(key.ranks, 'rank')}" if key.ranks else "")
        if astuple(key)[:-1] not in other_series:
            notes.append(f"only the {side} has {name}")
        elif key not in other:
            notes.append(f"only the {side} has {name} {key.placement.replace('_', ' ')}")
        elif alone := sorted(sizes.keys() - other[key].keys()):
            named = first_few(map(format_size, alone), _MAX_SIZES_NAMED)
            notes.append(f"only the {side} has {name} at {named}")
    return list(dict.fromkeys(notes))
