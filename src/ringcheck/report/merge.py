"""Several results as one. Nothing is dropped, and a shard that is missing fails the whole."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.findings import Finding, worst_first
from ringcheck.model.run.result import RunResult, Verdict
from ringcheck.model.run.verdict import judge, tally
from ringcheck.model.units import counted

_SHARD = re.compile(r"([0-9]{1,9})/([0-9]{1,9})")
_MAX_NAMED = 20
_WORST_FIRST: tuple[Verdict, ...] = ("failed", "interrupted", "no_verdict", "passed")


@dataclass(frozen=True)
class Part:
    result: RunResult
    directory: Path  # that its logs count from

    @property
    def shard(self) -> tuple[int, int]:
        match = _SHARD.fullmatch(str(self.result.run.settings.get("shard")))
        return (int(match[1]), int(match[2])) if match else (1, 1)

    @property
    def name(self) -> str:
        index, count = self.shard
        return f"shard {index}/{count}" if count > 1 else str(self.directory)


def merge(parts: Sequence[Part], command_line: str) -> RunResult:
    """Of one part that is no shard, that part itself."""
    gaps = list(_shard_findings(parts))
    if len(parts) == 1:
        whole = parts[0].result
    else:
        parts = sorted(parts, key=lambda part: part.shard)
        whole = _joined(parts, _info(parts, command_line))
    findings = worst_first(dict.fromkeys([*gaps, *whole.findings]))
    if missing := [gap.message for gap in gaps if gap.severity == "error"]:
        whole = replace(whole, verdict="failed", reason=f"{missing[0]}; {tally(whole.cases)}")
    return replace(whole, findings=tuple(findings)) if gaps or len(parts) > 1 else whole


def _shard_findings(parts: Sequence[Part]) -> Iterator[Finding]:
    seen: dict[tuple[str, int], Counter[int]] = {}
    for part in parts:
        index, count = part.shard
        if count > 1:
            seen.setdefault((_work(part.result.run), count), Counter())[index] += 1
    for (work, count), indices in seen.items():
        of = f"of {count}" + (f" ({work})" if len(seen) > 1 else "")
        if lacking := count - len(indices):
            first = range(1, min(count, len(indices) + _MAX_NAMED) + 1)
            absent = [str(index) for index in first if index not in indices]
            names = ", ".join(absent) + (", ..." if lacking > len(absent) else "")
            yield Finding.of(
                "missing_shard",
                f"shard {names} {of} is missing"
                if lacking == 1
                else f"shards {names} {of} are missing",
            )
        for index in (index for index, times in indices.items() if times > 1):
            message = f"shard {index} {of} was given {indices[index]} times; each run counts"
            yield Finding.of("repeated_shard", message)


def _work(run: RunInfo) -> str:
    """What was split into shards, without the paths, which differ from host to host."""
    match run.settings.get("request"):
        case {"profile": str(profile)}:
            return profile
        case {"programs": [_, *_] as programs}:
            return ", ".join(sorted(Path(str(program[-1])).name for program in programs))
    return run.command


def _info(parts: Sequence[Part], command_line: str) -> RunInfo:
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
        environment={
            name: value
            for name, value in first.environment.items()
            if all(run.environment.get(name) == value for run in runs)
        },
        settings={
            "merged": [
                f"{part.name}: {run.id} on {run.machine.hostname}, {part.result.verdict}"
                for part, run in zip(parts, runs, strict=True)
            ]
        },
    )


def _joined(parts: Sequence[Part], info: RunInfo) -> RunResult:
    moved: list[RunResult] = []
    jobs = workers = 0
    for part in parts:
        moved.append(_moved(part, jobs, workers))
        jobs = max([jobs, *(job.id for job in moved[-1].jobs)])
        workers = max([workers, *(job.worker for job in moved[-1].jobs)])
    times = Counter((case.suite, case.id) for result in moved for case in result.cases)
    whole = replace(
        moved[0],
        run=info,
        signal=None,
        fleet=None,  # one part's would pass for the whole; the cases of all are kept
        tuning=None,
        variants=(),
        seconds=max((result.seconds for result in moved if result.seconds), default=None),
        cases=tuple(
            case
            if times[case.suite, case.id] == 1
            else replace(case, suite=f"{case.suite} ({part.directory})")
            for part, result in zip(parts, moved, strict=True)
            for case in result.cases
        ),
        benchmarks=tuple(each for result in moved for each in result.benchmarks),
        findings=tuple(each for result in moved for each in result.findings),
        comparisons=tuple(each for result in moved for each in result.comparisons),
        jobs=tuple(each for result in moved for each in result.jobs),
    )
    verdict, reason = _judge(parts, whole)
    return replace(whole, verdict=verdict, reason=reason)


def _moved(part: Part, jobs: int, workers: int) -> RunResult:
    """With its jobs and workers numbered after those of the parts before it."""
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
                log=str(part.directory / job.log),
            )
            for job in result.jobs
        ),
    )


def _judge(parts: Sequence[Part], whole: RunResult) -> tuple[Verdict, str]:
    telling = [part for part in parts if not _is_idle_shard(part)] or parts
    worst = min(telling, key=lambda part: _WORST_FIRST.index(part.result.verdict))
    all_shards = all(part.shard[1] > 1 for part in parts)
    summary = counted(len(parts), "shard" if all_shards else "run")
    summary += f", {tally(whole.cases)}" if whole.cases else ""
    if worst.result.verdict == "passed" or worst.result.reason == tally(worst.result.cases):
        return worst.result.verdict, summary
    return worst.result.verdict, f"{worst.name}: {worst.result.reason} (in all: {summary})"


def _is_idle_shard(part: Part) -> bool:
    """A shard may be dealt no test, or only skipped ones. One that was refused is not idle."""
    result = part.result
    idle = judge(result.cases, (), ())
    return part.shard[1] > 1 and idle[0] == "no_verdict" and idle == (result.verdict, result.reason)
