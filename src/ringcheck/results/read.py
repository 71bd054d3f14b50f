"""Reads each source as what it is: a run of ringcheck, or a file that something else wrote."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ringcheck.explain.files import read_file
from ringcheck.explain.jobs import JobReader, files_of
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import RUN_KIND, ExplainedFile
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import findings_with_verdict
from ringcheck.results.dead_logs import dead_log, denying_a_pass
from ringcheck.results.find import RunLogs, Source, files_below, find_sources
from ringcheck.results.layout import EVENTS_FILE
from ringcheck.results.record import load_run
from ringcheck.results.upgrade import upgrade
from ringcheck.store.plausibility import fault_of_run
from ringcheck.store.runs import load_stored_run


@dataclass(frozen=True)
class StoredRun:
    result: RunResult
    path: str  # of the file that it was read from; in the history, its id
    directory: Path | None = None  # from which the paths of its logs count, if they are at hand

    @property
    def name(self) -> str:
        return str(self.directory or self.path)


ReadFile = Callable[[str], ExplainedFile | RunResult]


def read(source: Source, read_file: ReadFile = read_file) -> StoredRun | ExplainedFile:
    path = source.path
    if source.place == "refused":
        raise UsageError(
            f"{path} holds no run, since its last command was refused; run that step again, or "
            "leave it out"
        )
    if source.place == "history":
        return StoredRun(upgrade(load_stored_run(path)), path)
    if source.place == "directory":
        run = StoredRun(load_run(Path(path).parent), path, Path(path).parent)
        return run if Path(path).name == EVENTS_FILE else _believed(run)
    found = read_file(path)
    return _believed(StoredRun(upgrade(found), path)) if isinstance(found, RunResult) else found


def _believed(run: StoredRun) -> StoredRun:
    """Without a record, the verdict is only what the file says."""
    if run.result.verdict == "passed" and (fault := fault_of_run(run.result)):
        raise UsageError(f"{run.name} holds a result that no run can have: {fault}")
    return run


def read_each(
    sources: Iterable[Source], refusals: list[str], read_file: ReadFile = read_file
) -> Iterator[StoredRun | ExplainedFile]:
    """Adds to `refusals` why a source cannot be read, so that it does not cost the others."""
    for source in sources:
        try:
            yield read(source, read_file)
        except UsageError as error:
            refusals.append(str(error))


def read_all(
    names: Sequence[str], run_logs: RunLogs = "named", read_file: ReadFile = read_file
) -> list[StoredRun | ExplainedFile]:
    """All that the names stand for, for a command that needs each piece of work exactly once."""
    for name in filter(os.path.isdir, names):
        if not any(files_below(name)):  # beside other runs, one that never began would be missed
            raise UsageError(
                f"{name} holds no run and no file; run that step again, or leave it out"
            )
    found = [(source, read(source, read_file)) for source in find_sources(names, run_logs)]
    originals = [Path(s.path).resolve() for s, each in found if _is_original(each)]

    def repeats_others(source: Source, each: StoredRun | ExplainedFile) -> bool:
        """An earlier `report --out` beside the shards would count each of them twice."""
        if not (source.folder and isinstance(each, StoredRun)) or _is_original(each):
            return False
        return any(path.is_relative_to(Path(source.folder).resolve()) for path in originals)

    return [each for source, each in found if not repeats_others(source, each)]


def read_files(*paths: str | os.PathLike[str]) -> list[ExplainedFile]:
    """What each file at or below `paths` shows. Raises UsageError for one that cannot be read."""
    sources = find_sources((os.fspath(path) for path in paths), run_logs="all")
    reader = JobReader()
    files = list(explained(read(source, reader.read_file) for source in sources))
    return files_of(reader.jobs(files), files)


def explained(found: Iterable[StoredRun | ExplainedFile]) -> Iterator[ExplainedFile]:
    """Each as `explain` shows it. A run must come before the files in its directory."""
    runs: dict[Path, RunResult] = {}
    for each in found:
        if isinstance(each, StoredRun):
            runs |= {each.directory: each.result} if each.directory else {}
            yield as_file(each)
        elif run := next((runs[up] for up in Path(each.path).parents if up in runs), None):
            yield _within_run(each, run)
        else:
            dead = dead_log(each)
            yield denying_a_pass(each, dead if dead and dead.is_certain else None)


def _within_run(file: ExplainedFile, run: RunResult) -> ExplainedFile:
    """A run that passed has judged its launches, in which known failures and retries show too."""
    if run.verdict != "passed" or not any(file.path.endswith(job.log) for job in run.jobs):
        return file
    return replace(file, findings=tuple(map(_at_most_a_warning, file.findings)))


def _at_most_a_warning(finding: Finding) -> Finding:
    return replace(finding, severity="warning") if finding.severity == "error" else finding


def as_file(found: StoredRun | ExplainedFile) -> ExplainedFile:
    """Shows a run as `explain` shows a file."""
    if not isinstance(found, StoredRun):
        return found
    run, findings = found.result, findings_with_verdict(found.result)
    return ExplainedFile(
        path=found.path,
        kind=RUN_KIND,
        benchmarks=run.benchmarks,
        findings=findings,
        cases=run.cases,
    )


def _is_original(found: StoredRun | ExplainedFile) -> bool:
    """Whether it holds results that `report` did not make from others."""
    if isinstance(found, StoredRun):
        return not (found.result.run.is_merged or found.result.run.command == "report")
    return bool(found.cases or found.benchmarks)
