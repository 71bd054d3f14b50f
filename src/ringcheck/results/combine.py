"""One result for all that some names stand for."""

import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from ringcheck.explain.jobs import JobReader
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.findings import Finding, first_error
from ringcheck.model.run.result import RunResult, identity_of
from ringcheck.results.convert import describe_files, files_as_run
from ringcheck.results.dead_logs import dead_log, denying_a_pass, ending_of
from ringcheck.results.layout import EVENTS_FILE, REPORT_FILES, is_record
from ringcheck.results.logs import Logs
from ringcheck.results.merge import merge
from ringcheck.results.read import StoredRun, read_all


def load_result(name: str | os.PathLike[str], command_line: str | None = None) -> StoredRun:
    """The run of this name. Logs, or a folder of runs, become one as in `ringcheck report`.

    A shard keeps its own verdict. `command_line` is what a run that is made here records.
    """
    name = os.fspath(name)
    sources = Sources([name])
    if len(sources.runs) == 1 and not sources.files_tell_something:
        return sources.runs[0]
    if not (sources.runs or any(map(_has_results, sources.files))):
        raise UsageError(f"{name} holds no results; name a run, a benchmark's log or a JUnit file")
    info = describe_files(sources.files, command_line or f"ringcheck report {shlex.quote(name)}")
    return StoredRun(sources.result(info), name)


class Sources:
    def __init__(self, names: Sequence[str]) -> None:
        reader = JobReader()
        found = read_all(names, read_file=reader.read_file)
        files = [each for each in found if not isinstance(each, StoredRun)]
        # No single file shows who holds up a job, so those of a hung one share its diagnosis.
        self._jobs = reader.jobs(files)
        hung = {file.path: file for job in self._jobs if job.has_hung for file in job.files}
        files = [hung.get(file.path, file) for file in files]
        endings = {ending_of(file.path) for file in files if file.benchmarks}
        self.files = [_with_its_gaps(file, file.path in names, endings) for file in files]
        self.files_tell_something = any(f.cases or f.benchmarks or f.findings for f in self.files)
        distinct: dict[str, StoredRun] = {}
        for run in (each for each in found if isinstance(each, StoredRun)):
            distinct.setdefault(identity_of(run.result), run)
        self.runs = list(distinct.values())

    def result(self, info: RunInfo) -> RunResult:
        """Merges them all. `info` describes the run that the files become."""
        parts = list(self.runs)
        if self.files_tell_something or not parts:
            parts.append(StoredRun(files_as_run(self.files, info, self._jobs), "", Path()))
        return merge(parts, info.command_line)

    def directory_of(self, result: RunResult) -> Path:
        """The folder from which the paths of the result's logs count."""
        own = (run.directory for run in self.runs if run.result.run.id == result.run.id)
        return next(own, None) or Path()

    def logs(self, result: RunResult) -> Logs:
        logs = Logs()
        for run in self.runs:
            if run.directory:
                is_whole = run.result.run.id == result.run.id
                logs.add_run(run.result, run.directory, Path() if is_whole else run.directory)
        for file in self.files:
            logs.add_file(file, file.path)
        return logs

    def refuse_to_replace(self, file: Path | None, folder: Path | None) -> None:
        """Raises UsageError if reports there would replace a record, or a file that was read."""
        if folder and is_record(folder / EVENTS_FILE):
            raise UsageError(f"{folder} holds a run; choose another --out, or none to rebuild it")
        paths = [each.path for each in self.files] + [r.path for r in self.runs if not r.directory]
        paths = list(filter(os.path.exists, paths))
        for target in filter(None, [file, *(folder and folder / name for name in REPORT_FILES)]):
            if target.is_file() and (is_record(target) or any(map(target.samefile, paths))):
                raise UsageError(f"{target} is a source of reports; write to another place")


def _has_results(file: ExplainedFile) -> bool:
    return bool(file.cases or file.benchmarks or first_error(file.findings))


def _with_its_gaps(file: ExplainedFile, named: bool, endings: Collection[str]) -> ExplainedFile:
    """Adds findings for what it should have shown."""
    dead = dead_log(file, endings)
    if file.kind == "junit" and not file.cases:
        why = "lists no test"
    elif named and not file.is_recognised:
        why = "is not recognised"
    else:
        return denying_a_pass(file, dead)
    left_out = Finding.of("file_left_out", f"{file.path} {why}")
    return denying_a_pass(replace(file, findings=(*file.findings, left_out)), dead)
