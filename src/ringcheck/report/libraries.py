"""The libraries of a run: those that its ranks were bound to, and those that files only name."""

from dataclasses import dataclass, field

from ringcheck.model.bench.benchmarks import PROBE_SUFFIX
from ringcheck.model.launch.machine import Library
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import first_few, name_ranks

_MAX_SOURCES = 2


@dataclass
class Use:
    ranks: set[int] = field(default_factory=set)
    variants: list[str] = field(default_factory=list)  # empty if all of them used it

    @property
    def side(self) -> str:
        """`baseline`, where that tells the library from another."""
        return first_few(self.variants)

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.side, name_ranks(self.ranks))))


def libraries_used(result: RunResult) -> dict[Library, Use]:
    """Each library that served calls, with whom it served."""
    variants = {
        each.job: each.variant.removesuffix(PROBE_SUFFIX)
        for each in result.benchmarks
        # A bisection names both sides of a step after the commit that it judges.
        if each.variant and not result.bisect
    }
    used: dict[Library, Use] = {}
    for job in result.jobs:
        variant = variants.get(job.id)
        for rank in job.ranks:
            for library in rank.libraries:
                use = used.setdefault(library, Use())
                use.ranks.add(rank.rank)
                if variant and variant not in use.variants:
                    use.variants.append(variant)
    known = {variant for use in used.values() for variant in use.variants}
    # Where one side never started, the other's library must not pass for that of both.
    is_of_all = len(known) > 1
    for use in used.values():
        if is_of_all and known.issubset(use.variants):
            use.variants.clear()
    return used


def versions_stated(result: RunResult) -> dict[str, str]:
    """Each version that no rank of this run has proven, with the files or sides that state it."""
    jobs = {job.id: job for job in result.jobs}
    sources: dict[str, dict[str, None]] = {}
    # A table and the debug lines beside it may word one version differently.
    stated = [(job.library_version, job.log) for job in result.jobs]
    for each in result.benchmarks:
        job = jobs.get(each.job or 0)
        if job is None:
            stated.append((each.library_version, each.variant or "a benchmark"))
        elif not (job.library_version or any(rank.libraries for rank in job.ranks)):
            stated.append((each.library_version, each.variant or job.log))
    for version, source in stated:
        if version:
            sources.setdefault(version, {})[source.removesuffix(PROBE_SUFFIX)] = None
    return {version: first_few(names, _MAX_SOURCES) for version, names in sources.items()}
