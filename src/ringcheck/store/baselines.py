"""The runs that a new one is judged against: the last good ones, or a pinned one."""

import sqlite3
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.errors import UsageError
from ringcheck.model.run.events import RunInfo
from ringcheck.model.store.history import Baseline, BaselineLaunch, BaselineQuery, SeriesKey
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import read_document, run_number
from ringcheck.store.series import measured_series

_LAST_GOOD_RUNS = 10


class _Measured(msgspec.Struct):
    run: RunInfo
    benchmarks: tuple[Benchmark, ...]


def find_baselines(queries: Sequence[BaselineQuery]) -> list[Baseline]:
    with HISTORY.reading() as database:
        finder = _Finder(database)
        return [finder.find(query) for query in queries]


def pin_run(id: str) -> list[SeriesKey]:
    """Makes the run the baseline of every series that it measured, in place of any other pin."""
    with HISTORY.writing() as database:
        number = run_number(database, id)
        keys = database.execute(
            "SELECT key FROM series WHERE number IN "
            "(SELECT series FROM points WHERE run = ? AND good)",
            (number,),
        ).fetchall()
        if not keys:
            raise UsageError(
                f"run {id} cannot be a baseline; pin a benchmark that passed, on GPUs of its own"
            )
        database.execute(
            "UPDATE series SET pinned = :run "
            "WHERE number IN (SELECT series FROM points WHERE run = :run)",
            {"run": number},
        )
    return [msgspec.json.decode(key, type=SeriesKey) for (key,) in keys]


def unpin_run(id: str) -> int:
    """Returns the number of series that it was the baseline of."""
    with HISTORY.writing() as database:
        number = run_number(database, id)
        return database.execute(
            "UPDATE series SET pinned = NULL WHERE pinned = ?", (number,)
        ).rowcount


class _Finder:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._runs: dict[int, dict[str, list[Benchmark]]] = {}

    def find(self, query: BaselineQuery) -> Baseline:
        id = query.series.id
        number, pinned = self._database.execute(
            "SELECT number, pinned FROM series WHERE id = ?", (id,)
        ).fetchone() or (None, None)
        sizes_by_run: dict[tuple[int, int], set[int]] = {}
        for size in query.sizes:
            for started_and_run in self._choose(number, pinned, size):
                sizes_by_run.setdefault(started_and_run, set()).add(size)
        if not sizes_by_run:
            return Baseline(nearest=self._nearest(query.series))
        launches = [
            BaselineLaunch(
                run=self._run_id(run),
                benchmark=replace(each, rows=tuple(r for r in each.rows if r.bytes in sizes)),
            )
            for (_, run), sizes in sorted(sizes_by_run.items(), reverse=True)
            for each in self._series_of(run).get(id, ())
        ]
        pin = next((self._run_id(run) for _, run in sizes_by_run if run == pinned), None)
        return Baseline(launches=tuple(launches), pinned=pin)

    def _choose(self, series: int | None, pinned: int | None, size: int) -> list[tuple[int, int]]:
        """A size that the pinned run lacks is judged like one of a series without a pin."""
        select = "SELECT started, run FROM points WHERE series = ? AND bytes = ?"
        execute = self._database.execute
        if pinned and (only := execute(f"{select} AND run = ?", (series, size, pinned)).fetchall()):
            return only
        return execute(
            f"{select} AND good ORDER BY started DESC, run DESC LIMIT ?",
            (series, size, _LAST_GOOD_RUNS),
        ).fetchall()

    def _run_id(self, run: int) -> str:
        (id,) = self._database.execute("SELECT id FROM runs WHERE number = ?", (run,)).fetchone()
        return str(id)

    def _series_of(self, run: int) -> dict[str, list[Benchmark]]:
        if run not in self._runs:
            measured = read_document(self._database, run, _Measured)
            found = self._runs[run] = {}
            for key, series in measured_series(measured.run, measured.benchmarks):
                found.setdefault(key.id, []).append(series.benchmark)
        return self._runs[run]

    def _nearest(self, wanted: SeriesKey) -> SeriesKey | None:
        rows = self._database.execute(
            "SELECT key FROM series WHERE id != ? AND instr(key, ?) AND EXISTS "
            "(SELECT 1 FROM points WHERE series = number AND good) ORDER BY number DESC",
            (wanted.id, msgspec.json.encode(wanted.name)),
        )
        keys = (msgspec.json.decode(key, type=SeriesKey) for (key,) in rows)
        hardware, settings = wanted.describe_hardware(), wanted.settings().items()
        return min(
            (key for key in keys if key.describe_hardware() == hardware),
            key=lambda key: len(key.settings().items() ^ settings),
            default=None,
        )
