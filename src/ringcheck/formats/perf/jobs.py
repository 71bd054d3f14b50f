"""Tells which invocation a line belongs to, where a file holds several, in turn or at once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import PurePath

from msgspec.structs import replace

from ringcheck.formats.perf.columns import Layout
from ringcheck.formats.perf.draft import Draft
from ringcheck.formats.perf.unnamed import names_in
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line

_MAX_OPEN = 1024


class Stage(IntEnum):
    """The parts of the output, in the order in which every version prints those it has."""

    NOTHING = 0
    VERSION = 1
    NAME = 2
    SETTINGS = 3
    RANKS = 4
    HEADER = 5
    ROWS = 6
    CHECK = 7
    AVERAGE = 8


@dataclass(slots=True, eq=False)
class Job:
    draft: Draft
    source: str | None
    place: int  # among the file's jobs
    stage: Stage = Stage.NOTHING
    layout: Layout | None = None
    overlaps: bool = False  # it printed while another was running
    one_source: bool = True


class Jobs:
    def __init__(self, path: str) -> None:
        self.programs: set[str] = set()  # the collectives that were mentioned since the last table
        self._path_hints = [names_in(part) for part in reversed(PurePath(path).parts)]
        self.open: list[Job] = []
        self.newest: Job | None = None
        self.count = 0
        self.in_place_only = False  # what the line above the next header said
        self.after_nvshmem = False  # whose perftest, in 3.1, ends its tables with the same average
        self._places: list[Job | Invocation] = []
        self._launcher_ranks: dict[int, str] = {}

    def begin(self, source: str | None, line: Line) -> Job:
        # Judging a job as soon as nothing can add to it keeps a file of many runs small.
        if self.newest and self.newest.stage is Stage.AVERAGE and not self.newest.overlaps:
            self._places[self.newest.place] = self.newest.draft.invocation()
        draft = Draft(line, hints=(self.programs, *self._path_hints))
        self.newest, self.programs = Job(draft, source, self.count), set()
        self.count += 1
        self._places.append(self.newest)
        alive = [job for job in self.open[-_MAX_OPEN:] if not job.draft.failure]
        self.open = [*alive, self.newest]
        return self.newest

    def current(self, source: str | None) -> Job | None:
        return next(reversed(self._candidates(source)), None)

    def advance(
        self,
        stage: Stage,
        source: str | None,
        line: Line,
        accepts: Callable[[Job], bool] | None = None,
    ) -> Job:
        """The newest job that has yet to print this part, or else a new one."""
        waiting = (
            job
            for job in reversed(self._candidates(source, stage))
            if (accepts(job) if accepts else job.stage < stage)
        )
        job = next(waiting, None) or self.begin(source, line)
        if job is not self.newest:
            for other in self._places[job.place : job.place + _MAX_OPEN]:
                if isinstance(other, Job):
                    other.overlaps = True
        job.stage = stage
        job.one_source &= source == job.source
        job.draft.last_line = line.number
        if stage is Stage.AVERAGE:
            self.open.remove(job)
            if job.one_source and source and source.isdigit():
                self._launcher_ranks[job.place] = source
        return job

    def for_row(self, source: str | None, line: Line) -> Job:
        candidates = self._candidates(source)
        if candidates and candidates[-1].stage is Stage.ROWS and candidates[-1] is self.newest:
            self.newest.draft.last_line = line.number
            return self.newest
        first = Stage.HEADER if any(job.layout for job in candidates) else Stage.NOTHING
        return self.advance(Stage.ROWS, source, line, lambda job: first <= job.stage <= Stage.ROWS)

    def _candidates(self, source: str | None, stage: Stage = Stage.ROWS) -> list[Job]:
        own = [job for job in self.open if job.source == source]
        if own or stage > Stage.SETTINGS:
            return own or self.open
        # A new source begins its own job, unless this line goes on from the one before.
        return [job for job in self.open[-1:] if job.stage == stage - 1]

    def finish(self) -> list[Invocation]:
        overlapping = [job for job in self._places if isinstance(job, Job) and job.overlaps]
        sources = Counter(job.source for job in overlapping)
        _deal_rows([job for job in overlapping if sources[job.source] > 1])
        # Pods and hosts may well each run a test of their own; a launcher's ranks should not.
        separate = {job.place for job in overlapping if (job.source or "0").isdigit()}
        if len(set(self._launcher_ranks.values())) > 1:
            separate.update(self._launcher_ranks)
        judged = [j if isinstance(j, Invocation) else j.draft.invocation() for j in self._places]
        for place in separate:
            judged[place] = replace(judged[place], separate_job=True)
        return judged


def _deal_rows(jobs: list[Job]) -> None:
    """Gives each job one of every row. Nothing tells whose it really was."""
    pooled = [numbered for job in jobs for numbered in job.draft.take_rows()]
    seen: Counter[tuple[int, str | None, str | None]] = Counter()
    for number, row in sorted(pooled, key=lambda numbered: numbered[0]):
        key = row.bytes, row.dtype, row.op
        jobs[seen[key] % len(jobs)].draft.add_row(replace(row, cycle=0), number)
        seen[key] += 1
    for job in jobs:
        job.draft.gap = "its rows are mixed with another job's", job.draft.start
