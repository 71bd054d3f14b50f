"""Merges several runs into one. Nothing is dropped, and a shard that is missing fails the whole."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from ringcheck.model.run.cases import Case
from ringcheck.model.run.changes import TestChange, TestChanges, TestKey
from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.findings import Finding, worst_first
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import judge_merged
from ringcheck.results.read import StoredRun

_Test = TypeVar("_Test", Case, TestChange)

_MAX_NAMED = 20


def merge(parts: Sequence[StoredRun], command_line: str) -> RunResult:
    """The result of them all. Of one part that is no shard, that is its own result."""
    gaps = list(shard_findings(parts))
    parts = sorted(parts, key=lambda part: part.result.run.shard)
    if len(parts) == 1 and not gaps:
        return parts[0].result
    whole = _joined(parts, _info(parts, command_line)) if parts[1:] else parts[0].result
    verdict, reason = judge_merged([(_label(p), p.result) for p in parts], whole.cases, gaps)
    findings = worst_first(dict.fromkeys([*gaps, *whole.findings]))
    return replace(whole, verdict=verdict, reason=reason, findings=tuple(findings))


def _label(part: StoredRun) -> str:
    index, count = part.result.run.shard
    return f"shard {index}/{count}" if count > 1 else part.name


def shard_findings(parts: Sequence[StoredRun]) -> Iterator[Finding]:
    seen: dict[tuple[str, int], Counter[int]] = {}
    for part in parts:
        index, count = part.result.run.shard
        if count > 1:
            seen.setdefault((_work(part.result.run), count), Counter())[index] += 1
    for (work, count), indices in seen.items():
        of = f"of {count}" + (f" ({work})" if len(seen) > 1 else "")
        if lacking := count - len(indices):
            first = range(1, min(count, len(indices) + _MAX_NAMED) + 1)
            absent = [str(index) for index in first if index not in indices]
            names = ", ".join(absent) + (", ..." if lacking > len(absent) else "")
            noun, verb = ("shard", "is") if lacking == 1 else ("shards", "are")
            yield Finding.of("missing_shard", f"{noun} {names} {of} {verb} missing")
        for index in (index for index, times in indices.items() if times > 1):
            message = f"shard {index} {of} was given {indices[index]} times; each run counts"
            yield Finding.of("repeated_shard", message)


def _work(run: RunInfo) -> str:
    """Names what was split into shards, without the paths, which differ from host to host."""
    match run.settings.get("request"):
        case {"profile": str(profile)}:
            return profile
        case {"programs": [_, *_] as programs}:
            return ", ".join(sorted(Path(str(program[-1])).name for program in programs))
    if isinstance(files := run.settings.get("files"), list):
        return f"{run.profile} of {', '.join(sorted(map(str, files)))}"
    return run.profile or run.command


def _info(parts: Sequence[StoredRun], command_line: str) -> RunInfo:
    runs = [part.result.run for part in parts]
    first = runs[0]
    hosts = ", ".join(dict.fromkeys(run.machine.hostname for run in runs))
    return replace(
        first,
        id=f"{first.id}+{len(runs) - 1}",
        command=first.command if all(run.command == first.command for run in runs) else "report",
        command_line=command_line,
        started=min((run.started for run in runs), key=lambda started: started.timestamp()),
        machine=replace(first.machine, hostname=hosts),
        commit=_shared(run.commit for run in runs),
        branch=_shared(run.branch for run in runs),
        profile=_shared(run.profile for run in runs),
        environment={
            name: value
            for name, value in first.environment.items()
            if all(run.environment.get(name) == value for run in runs)
        },
        settings={
            **_settings_of_shards(runs),
            "merged": [
                f"{_label(part)}: {run.id} on {run.machine.hostname}, {part.result.verdict}"
                for part, run in zip(parts, runs, strict=True)
            ],
        },
    )


def _shared(values: Iterable[str | None]) -> str | None:
    first, *others = set(values)
    return None if others else first


def _settings_of_shards(runs: Sequence[RunInfo]) -> dict[str, Any]:
    """Shards of one piece of work have the settings of the first, so that it can be rerun."""
    kinds = {(_work(run), run.shard[1]) for run in runs}
    if len(kinds) > 1 or runs[0].shard[1] == 1:
        return {}
    return {name: value for name, value in runs[0].settings.items() if name != "shard"}


def _changes(parts: Sequence[RunResult]) -> TestChanges | None:
    known = [part.changes for part in parts if part.changes]
    baseline = "; ".join(dict.fromkeys(changes.baseline for changes in known))
    tests = tuple(test for changes in known for test in changes.tests)
    return TestChanges(baseline=baseline, tests=tests) if known else None


def _joined(parts: Sequence[StoredRun], info: RunInfo) -> RunResult:
    moved: list[RunResult] = []
    jobs = workers = 0
    for part in parts:
        moved.append(_moved(part, jobs, workers))
        jobs = max([jobs, *(job.id for job in moved[-1].jobs)])
        workers = max([workers, *(job.worker for job in moved[-1].jobs)])
    times = Counter((case.suite, case.id) for result in moved for case in result.cases)
    repeated = {key for key, count in times.items() if count > 1}
    moved = [
        _told_apart(each, repeated, part.name) for part, each in zip(parts, moved, strict=True)
    ]
    return replace(
        moved[0],
        run=info,
        signal=None,
        refused=any(result.refused for result in moved),
        fleet=None,  # one part's would pass for the whole; the cases of all are kept
        tuning=None,
        bisect=None,
        check=None,
        variants=(),
        seconds=max((result.seconds for result in moved if result.seconds), default=None),
        cases=tuple(each for result in moved for each in result.cases),
        changes=_changes(moved),
        benchmarks=tuple(each for result in moved for each in result.benchmarks),
        findings=tuple(each for result in moved for each in result.findings),
        comparisons=tuple(each for result in moved for each in result.comparisons),
        jobs=tuple(each for result in moved for each in result.jobs),
    )


def _told_apart(result: RunResult, repeated: Collection[TestKey], name: str) -> RunResult:
    """Puts the run's name after the suite of each test that another run has too."""

    def renamed(tests: Iterable[_Test]) -> tuple[_Test, ...]:
        return tuple(
            replace(test, suite=f"{test.suite} ({name})")
            if (test.suite, test.id) in repeated
            else test
            for test in tests
        )

    changes = result.changes and replace(result.changes, tests=renamed(result.changes.tests))
    return replace(result, cases=renamed(result.cases), changes=changes)


def _moved(part: StoredRun, jobs: int, workers: int) -> RunResult:
    """The part, with its jobs and workers numbered after those of the parts before it."""
    result = part.result
    return replace(
        result,
        cases=tuple(replace(case, job=case.job and case.job + jobs) for case in result.cases),
        benchmarks=tuple(replace(b, job=b.job and b.job + jobs) for b in result.benchmarks),
        jobs=tuple(
            replace(
                job,
                id=job.id + jobs,
                worker=job.worker and job.worker + workers,
                log=str((part.directory or Path()) / job.log),
            )
            for job in result.jobs
        ),
    )
