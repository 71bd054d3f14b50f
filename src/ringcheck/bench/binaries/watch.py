"""Follows the output of a running binary: passes on its rows, and notices when they stop."""

from collections.abc import Callable, Sequence

from ringcheck.analysis.own_hangs import hang_of_stacks
from ringcheck.bench.setup import EngineSetup
from ringcheck.formats.perf.table import TableReader
from ringcheck.model.bench.benchmarks import Row
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import name_ranks
from ringcheck.process.clock import awake_time
from ringcheck.process.lines import LineSplitter
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.job import Job, Launch


class TableWatch:
    def __init__(self, setup: EngineSetup, timeout: float, on_row: Callable[[Row], None]) -> None:
        self._setup, self._timeout, self._on_row = setup, timeout, on_row
        self._reader = TableReader()
        self._rows = 0
        self._began = self._last_progress = awake_time()
        self.probe = HangProbe(setup.launcher, setup.env)
        self.on_output = LineSplitter(self._take_line)

    def skip_header(self, job: Job) -> None:
        """Counts the log's header, so that the line numbers of findings are the log's."""
        for _ in range(job.log_header().count("\n")):
            self._reader.feed("")

    async def wait(self, launch: Launch) -> list[Finding]:
        """Waits for its end. If no row comes in time, returns findings on the hang."""
        limit = self._timeout
        while not await launch.wait(max(self._last_progress + limit - awake_time(), 0.1)):
            queued = self._setup.launcher.queues and self._last_progress == self._began
            if awake_time() - self._last_progress >= limit and not queued:
                return await self._explain_hang(launch)
        return []

    def finish(self) -> Sequence[Invocation]:
        self.on_output.flush()
        invocations = self._reader.finish()
        # A row that a debug line cut may be complete only at the end.
        for row in invocations[0].benchmark.rows[self._rows :] if invocations else ():
            self._on_row(row)
        return invocations

    def _take_line(self, line: bytes) -> None:
        if b"Rank" in line:  # the ranks have started, perhaps after a wait in Slurm's queue
            self._last_progress = awake_time()
        for row in self._reader.feed(line):
            self._last_progress = awake_time()
            self._rows += 1
            self._on_row(row)

    async def _explain_hang(self, launch: Launch) -> list[Finding]:
        assert launch.folder is not None
        ranks_of = self._setup.ranks_of
        seen = await self.probe.examine(launch.folder, ranks_of=ranks_of, couriers=launch.couriers)
        ranks = tuple(rank for process in seen.suspects for rank in ranks_of(process))
        suspect = f"; {name_ranks(ranks)}: {seen.grounds}" if ranks else ""
        hang = Finding.of(
            "hang",
            f"no row for {self._timeout:g} s{suspect}",
            advice=f"read {seen.stacks_path}; raise --timeout if the step is merely slow",
            ranks=ranks,
            evidence=Evidence(str(seen.stacks_path)),
            hang=hang_of_stacks(seen.stacks, ranks_of=ranks_of),
        )
        return [hang, *seen.ras_findings]
