"""Reads files, sorts them into jobs, and gives each job one diagnosis."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from ringcheck.analysis.jobs.cause import diagnose_job
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.analysis.jobs.file_sorting import group_files
from ringcheck.analysis.run_findings import FIRST_CODES
from ringcheck.analysis.setup_findings import ras_findings
from ringcheck.explain.files import read_file, shown_name
from ringcheck.explain.findings import VAGUE_CODES
from ringcheck.formats.jobs.printers import is_in_own_folder, who_printed
from ringcheck.model.explain.explained import DUMP_KIND, RUN_KIND, ExplainedFile
from ringcheck.model.explain.jobs import ExplainedJob
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding, worst_first
from ringcheck.model.run.result import RunResult

_RUN_FILES = ("events.jsonl", "result.json")  # these stand for their whole directory


class JobReader:
    """Remembers what each file that it reads says of its job."""

    def __init__(self) -> None:
        self._clues: dict[str, Clues] = {}

    def read_file(self, name: str) -> ExplainedFile | RunResult:
        clues = Clues(shown_name(name))
        self._clues[clues.path] = clues
        return read_file(name, clues)

    def jobs(self, files: Sequence[ExplainedFile]) -> list[ExplainedJob]:
        """In the order of their first files. Each file is in one job."""
        turns = {file.path: turn for turn, file in enumerate(files)}
        by_path = {file.path: file for file in files}
        runs = _runs(files)
        in_runs = {file.path for each in runs for file in each}
        loose = [(f, self._clues_of(f)) for f in files if f.path not in in_runs]
        jobs = [_job_of_run(*each) for each in runs]
        for paths in group_files(loose, _folder_of):
            jobs.append(
                self._explain([by_path[path] for path in sorted(paths, key=turns.__getitem__)])
            )
        return sorted(jobs, key=lambda job: turns[job.files[0].path])

    def _clues_of(self, file: ExplainedFile) -> Clues:
        return self._clues.get(file.path) or Clues(file.path)

    def _explain(self, files: list[ExplainedFile]) -> ExplainedJob:
        failed = any(file.verdict == "failed" for file in files)
        files = list(map(_without_witnesses, files)) if failed else files
        if not failed and any(file.kind == DUMP_KIND for file in files):
            # The dumps show whether the work ran, also where it printed nothing.
            files = [f if f.is_recognised else replace(f, findings=()) for f in files]
        own = list(_findings_of(files))
        found = diagnose_job(
            [self._clues_of(file) for file in files],
            who_printed,
            failed=failed,
            beside={finding.code for finding in own if finding.severity == "error"},
            statuses=[each for f in files for ras in f.ras for each in ras_findings(ras, f.path)],
        )
        first = [finding for finding in own if finding.code in FIRST_CODES]
        # What a file left out as too vague stays out, unless it is the cause.
        vague = set(VAGUE_CODES) - {finding.code for finding in own}
        found = [f for at, f in enumerate(found, len(first)) if not (at and f.code in vague)]
        # A failed job has its verdict, whatever else is missing.
        rest = [each for each in own if not (failed and each.code == NOTHING_TESTED)]
        findings = _unique(worst_first(first + found + rest))
        return ExplainedJob(tuple(_with_diagnosis(files, findings)), findings)


def files_of(jobs: Iterable[ExplainedJob], order: Sequence[ExplainedFile]) -> list[ExplainedFile]:
    """The files of the jobs, in the order of the same files before their diagnosis."""
    diagnosed = {file.path: file for job in jobs for file in job.files}
    return [diagnosed[file.path] for file in order]


def _runs(files: Sequence[ExplainedFile]) -> list[list[ExplainedFile]]:
    """Each run with the files in its directory. It has made its own diagnosis."""
    runs = {file.path: [file] for file in files if file.kind == RUN_KIND}
    folders = {PurePath(path).parent: path for path in runs if PurePath(path).name in _RUN_FILES}
    for file in files if folders else ():
        run = next((folders[up] for up in PurePath(file.path).parents if up in folders), None)
        if run and file.path not in runs:
            runs[run].append(file)
    return list(runs.values())


def _job_of_run(run: ExplainedFile, *logs: ExplainedFile) -> ExplainedJob:
    """The run's findings, then those of its logs, with the errors first.

    ringcheck kills the ranks of a launch that hangs, so deaths in the logs of such a run are left
    out. The run itself lists the ranks that died of something else.
    """
    if any(finding.code == "hang" for finding in run.findings):
        logs = tuple(map(_without_deaths, logs))
    files = (run, *logs)
    findings = sorted(_findings_of(files), key=lambda finding: finding.severity != "error")
    return ExplainedJob(files, _unique(findings))


def _without_deaths(log: ExplainedFile) -> ExplainedFile:
    return replace(log, findings=tuple(f for f in log.findings if f.code != "rank_died"))


def _without_witnesses(file: ExplainedFile) -> ExplainedFile:
    """Where one rank fails to initialise, so do all the others."""
    findings = (replace(f, ranks=()) if f.code == "init_unfinished" else f for f in file.findings)
    return replace(file, findings=tuple(findings))


def _folder_of(path: str) -> PurePath:
    return PurePath(path).parent.parent if is_in_own_folder(path) else PurePath(path).parent


def _findings_of(files: Iterable[ExplainedFile]) -> Iterator[Finding]:
    return (finding for file in files for finding in file.findings)


def _unique(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each rank's file may say the same."""
    first: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first.setdefault((finding.code, finding.message), finding)
    return tuple(first.values())


def _with_diagnosis(
    files: Sequence[ExplainedFile], findings: Sequence[Finding]
) -> Iterator[ExplainedFile]:
    """Each finding of the job goes to the file that shows it, in place of that file's own."""
    paths = {file.path for file in files}
    fallback = next((file for file in files if file.is_recognised), files[0]).path
    shown: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        path = finding.evidence.path if finding.evidence else None
        shown[path if path in paths else fallback].append(finding)
    for file in files:
        new = shown[file.path]
        told = {(finding.code, finding.evidence) for finding in new}
        kept = [each for each in file.findings if (each.code, each.evidence) not in told]
        kind = "log" if not file.is_recognised and set(new) - set(file.findings) else file.kind
        yield replace(file, kind=kind, findings=tuple(worst_first(new + kept)))
