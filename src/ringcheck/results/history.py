"""Puts runs, logs and JUnit files from elsewhere into the history."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ringcheck.explain.files import STANDARD_INPUT
from ringcheck.model.bench.benchmarks import HOW_TO_NAME, Benchmark
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.run.findings import first_error
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import tally
from ringcheck.model.units import counted
from ringcheck.results.combine import load_result
from ringcheck.results.convert import describe_files, files_as_run
from ringcheck.results.find import find_sources
from ringcheck.results.read import StoredRun, read_each
from ringcheck.store.plausibility import fault_of_run
from ringcheck.store.runs import is_stored, store_run
from ringcheck.store.series import is_a_measure

_COMMAND_LINE = "ringcheck history import"  # part of an imported file's identity


@dataclass
class Imported:
    new: list[bool] = field(default_factory=list)  # for each run, whether the history lacked it
    empty: list[str] = field(default_factory=list)  # files without results
    refusals: list[str] = field(default_factory=list)


def import_all(names: Sequence[str], env: Mapping[str, str], ranks_per_process: int) -> Imported:
    """Stores each run, and each file as a run. The settings are those that a log does not show."""
    if STANDARD_INPUT in names:
        raise UsageError("standard input has no date; save it to a file, and import that")
    done = Imported()
    for found in read_each(find_sources(names), done.refusals):
        if isinstance(found, StoredRun):
            _import_run(found, done)
        elif not Path(found.path).is_file():
            done.refusals.append(f"{found.path} has no date; save it to a file, and import that")
        elif why := _unnamed(found.benchmarks):
            done.refusals.append(f"{found.path}: {why}")
        elif found.cases or any(benchmark.rows for benchmark in found.benchmarks):
            done.new.append(store_run(_as_run(found, env, ranks_per_process)).new)
        elif any(finding.code == "unreadable_row" for finding in found.findings):
            why = "its rows cannot be read; `ringcheck explain` shows them"
            done.refusals.append(f"{found.path}: {why}")
        else:
            done.empty.append(found.path)
    return done


def id_in_history(name: str) -> str:
    """The id of the named run, which is stored first if need be."""
    result = load_result(name, _COMMAND_LINE).result
    if (why := _unnamed(result.benchmarks)) and not is_stored(result.run.id):
        raise UsageError(f"{name}: {why}")
    return store_run(result).id


def _unnamed(benchmarks: Iterable[Benchmark]) -> str | None:
    """In the history, such tables would make one series of different collectives."""
    if any(is_a_measure(each) and each.collective is None for each in benchmarks):
        return f"its table does not show which collective it measured; {HOW_TO_NAME}"
    return None


def _import_run(run: StoredRun, done: Imported) -> None:
    if fault := fault_of_run(run.result):
        done.refusals.append(f"{run.name} holds a result that no run can have: {fault}")
    elif (why := _unnamed(run.result.benchmarks)) and not is_stored(run.result.run.id):
        done.refusals.append(f"{run.name}: {why}")
    elif (stored := store_run(run.result)).differs:
        done.refusals.append(f"{run.name}: run {stored.id} is stored with another result")
    else:
        done.new.append(stored.new)


def _as_run(file: ExplainedFile, env: Mapping[str, str], ranks_per_process: int) -> RunResult:
    result = files_as_run([file], describe_files([file], _COMMAND_LINE))
    settings = {"imported_from": file.path, "ranks_per_process": ranks_per_process}
    rows = sum(len(benchmark.rows) for benchmark in file.benchmarks)
    content = counted(rows, "row") if rows else tally(file.cases)
    return replace(
        result,
        run=replace(result.run, environment=dict(env), settings=settings),
        reason=f"{Path(file.path).name}: {first_error(file.findings) or content}",
        cases=file.cases,  # whose suites keep their names, so that flaky tests are recognised
    )
