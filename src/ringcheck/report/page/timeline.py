"""Which worker ran what, and when. Places are percentages of the run's length."""

import math
from dataclasses import dataclass

from ringcheck.model.run.cases import FAILING
from ringcheck.model.run.result import JobResult, RunResult
from ringcheck.model.units import counted

_MAX_BARS = 1500  # past this, short neighbours are drawn as one
_LAST_TICK = 0.85  # of the length, so that on a phone its label ends within the page


@dataclass
class Bar:
    start: float
    end: float
    state: str  # passed, failed or unfinished
    jobs: list[JobResult]

    @property
    def title(self) -> str:
        first, last = self.jobs[0], self.jobs[-1]
        took = "never ended" if last.ended is None else f"{last.ended - first.started:.2f} s"
        if len(self.jobs) > 1:
            return f"{counted(len(self.jobs), 'launch', 'launches')}, {took}"
        cases = first.cases[0] if len(first.cases) == 1 else counted(len(first.cases), "case")
        return f"{first.name}{f': {cases}' if first.cases else ''}, {took}\n{first.log}"


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    ticks: dict[float, str]


def timeline(result: RunResult) -> Timeline | None:
    jobs = [job for job in result.jobs if job.ended != job.started]
    if len(jobs) < 2:
        return None
    latest = max(job.ended or job.started for job in jobs)
    span = latest * (1.1 if any(job.ended is None for job in jobs) else 1) or 1
    failed = {case.job for case in result.cases if case.status in FAILING}
    failed |= {each.job for each in result.benchmarks if each.verdict != "ok"}
    workers = sorted({job.worker for job in jobs})
    least = 100 * len(workers) / _MAX_BARS if len(jobs) > _MAX_BARS else 0
    lanes: dict[int, list[Bar]] = {worker: [] for worker in workers}
    for job in sorted(jobs, key=lambda job: job.started):
        state = "unfinished" if job.ended is None else "failed" if job.id in failed else "passed"
        start, end = 100 * job.started / span, 100 * (job.ended or span) / span
        lane = lanes[job.worker]
        if lane and lane[-1].state == state and end - lane[-1].start < least:
            lane[-1].end = end
            lane[-1].jobs.append(job)
        else:
            lane.append(Bar(start, end, state, [job]))
    other = "other" if len(workers) > 1 else "launches"
    names = {worker: f"worker {worker}" if worker else other for worker in workers}
    return Timeline({names[worker]: lanes[worker] for worker in workers}, _ticks(span))


def _ticks(span: float) -> dict[float, str]:
    unit = 60 if span > 300 else 1
    power = 10.0 ** math.floor(math.log10(span / unit / 6))
    step = unit * next(power * m for m in (1, 2, 5, 10) if unit * power * m >= span / 8)
    times = (step * index for index in range(math.ceil(span * _LAST_TICK / step)))
    return {100 * at / span: f"{at / unit:g} {'min' if unit == 60 else 's'}" for at in times}
