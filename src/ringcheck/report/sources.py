"""Reads what `ringcheck report` is given: run directories, folders of them, and raw logs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ringcheck.explain.files import STANDARD_INPUT, find_files, read_file
from ringcheck.formats.record import EVENTS_FILE, holds_run, load_run, stands_for_run
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile, judge_files
from ringcheck.model.run.events import FORMAT, RunInfo
from ringcheck.model.run.findings import Finding, worst_first
from ringcheck.model.run.result import JobResult, RunResult, identity_of
from ringcheck.report.logs import Logs
from ringcheck.report.merge import Part, merge


class Sources:
    def __init__(self, paths: Sequence[str]) -> None:
        self.runs: list[Part] = []
        self._identities: set[str] = set()
        self._named = set(paths)
        raw: list[str] = []
        for path in paths:
            raw += self._take_runs(path)
        names = find_files(raw)
        self.files = [Path(name) for name in names if name != STANDARD_INPUT]
        self._explained = [read_file(name) for name in names]

    def _take_runs(self, name: str) -> list[str]:
        """Returns what is left to read as raw files."""
        path = Path(name)
        if name == STANDARD_INPUT:
            return [name]
        if stands_for_run(path):
            path = path.parent
        if holds_run(path):
            self._add_run(path)
            return []
        files = [Path(file) for file in find_files([name])]
        if not files:  # beside other runs, a run that never began would go unnoticed
            raise UsageError(
                f"{name} holds no run and no file; run that step again, or leave it out"
            )
        directories = dict.fromkeys(file.parent for file in files if stands_for_run(file))
        for directory in directories:
            # An earlier `report --out` beside the shards would count each of them twice.
            if (directory / EVENTS_FILE).exists() or not load_run(directory).run.is_merged:
                self._add_run(directory)
        return [str(file) for file in files if directories.keys().isdisjoint(file.parents)]

    def _add_run(self, directory: Path) -> None:
        result = load_run(directory)
        if (identity := identity_of(result)) not in self._identities:
            self._identities.add(identity)
            self.runs.append(Part(result, directory))

    def result(self, info: RunInfo) -> RunResult:
        """`info` describes this `report`, and stands in where the sources are raw logs."""
        if not self.runs:
            return self._raw_result(info)
        parts = list(self.runs)
        if any(file.cases or file.benchmarks or file.findings for file in self._explained):
            parts.append(Part(self._raw_result(info), Path()))
        return merge(parts, info.command_line)

    def logs(self, result: RunResult) -> Logs:
        logs = Logs()
        merged = all(result.run.id != part.result.run.id for part in self.runs)
        for part in self.runs:
            logs.add_run(part.result, part.directory, part.directory if merged else Path())
        for file in self._explained:
            logs.add_file(file, file.path)
        return logs

    def _raw_result(self, info: RunInfo) -> RunResult:
        files = self._explained
        unknown = [file.path for file in files if file.kind == "unknown"]
        findings = [finding for file in files for finding in file.findings]
        findings += [
            Finding.of("file_left_out", f"{path} is not recognised")
            for path in unknown
            if path in self._named
        ]
        times = Counter((case.suite, case.id) for file in files for case in file.cases)
        verdict, reason = judge_files(files)
        numbered = list(enumerate(files, start=1))
        return RunResult(
            format=FORMAT,
            verdict=verdict,
            reason=reason,
            signal=None,
            seconds=None,
            run=replace(info, environment={}),
            cases=tuple(
                replace(case, job=job, suite=case.suite + f" ({file.path})" * repeated)
                for job, file in numbered
                for case in file.cases
                for repeated in [times[case.suite, case.id] > 1]
            ),
            benchmarks=tuple(replace(b, job=job) for job, f in numbered for b in f.benchmarks),
            findings=tuple(worst_first(findings)),
            jobs=tuple(_job(job, file) for job, file in numbered if file.benchmarks or file.cases),
        )


def _job(id: int, file: ExplainedFile) -> JobResult:
    """Ties results to the file that they were read from."""
    return JobResult(
        id=id, name=file.kind, worker=0, log=file.path, suite=None, cases=(), started=0, ended=0
    )
