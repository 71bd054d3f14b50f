"""Turns run directories, logs and JUnit files into runs for the history."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from ringcheck.explain.files import STANDARD_INPUT, find_files, read_file
from ringcheck.formats.record import load_run, stands_for_run
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.launch.machine import Machine
from ringcheck.model.run.events import FORMAT, RunInfo
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import tally
from ringcheck.model.units import counted


def find_sources(paths: Sequence[str]) -> list[Path]:
    """The files at or below the paths. A run directory's record stands for all its files."""
    names = find_files(paths)
    if STANDARD_INPUT in names:
        raise UsageError("standard input has no date; save it to a file, and import that")
    files = list(map(Path, names))
    runs = {file.parent for file in files if stands_for_run(file)}
    named = set(map(Path, paths))
    return [f for f in files if f in named or stands_for_run(f) or runs.isdisjoint(f.parents)]


def read_source(path: Path, env: Mapping[str, str], ranks_per_process: int) -> RunResult | None:
    """None for a file without results. The settings are those that a log does not show."""
    if stands_for_run(path):
        return load_run(path.parent)
    if not path.is_file():
        raise UsageError(f"{path} has no date; save it to a file, and import that")
    file = read_file(str(path))
    if not (file.cases or any(benchmark.rows for benchmark in file.benchmarks)):
        if any(finding.code == "unreadable_row" for finding in file.findings):
            raise UsageError(f"{path}: its rows cannot be read; `ringcheck explain` shows them")
        return None
    host = next((host for benchmark in file.benchmarks for host in benchmark.hosts), "unknown")
    run = RunInfo(
        id=f"file-{(file_sha256(path) or '')[:12]}",  # so that a copy is the same run
        command="bench" if file.benchmarks else "test",
        command_line="ringcheck history import",
        started=datetime.fromtimestamp(int(path.stat().st_mtime), timezone.utc),
        ringcheck_version=version("ringcheck"),
        machine=Machine(hostname=host, system="unknown", cpu_model=None, cpus=0, gpus=()),
        environment=dict(env),
        settings={"imported_from": file.path, "ranks_per_process": ranks_per_process},
    )
    return RunResult(
        format=FORMAT,
        verdict=file.verdict,
        reason=f"{Path(file.path).name}: {_reason(file)}",
        signal=None,
        seconds=None,
        run=run,
        cases=file.cases,
        benchmarks=file.benchmarks,
        findings=file.findings,
        jobs=(),
    )


def _reason(file: ExplainedFile) -> str:
    errors = [finding.message for finding in file.findings if finding.severity == "error"]
    if errors:
        return errors[0]
    rows = sum(len(benchmark.rows) for benchmark in file.benchmarks)
    return counted(rows, "row") if rows else tally(file.cases)
