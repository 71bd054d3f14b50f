"""Turns other programs' files into a result."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from ringcheck.model.digest import file_sha256
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.jobs import ExplainedJob
from ringcheck.model.launch.machine import Machine
from ringcheck.model.run.events import FORMAT, RunInfo
from ringcheck.model.run.findings import worst_first
from ringcheck.model.run.result import JobResult, RunResult
from ringcheck.model.run.verdict import judge_files, judge_jobs


def files_as_run(
    files: Sequence[ExplainedFile], info: RunInfo, jobs: Sequence[ExplainedJob] = ()
) -> RunResult:
    """One result with a job for each file. Those of the `jobs` that hung lead its findings."""
    hung = [job for job in jobs if job.has_hung]
    findings = [finding for job in hung for finding in job.findings]
    # What the job's diagnosis has left out, its files only repeat.
    weighed = {(file.path, each) for job in hung for file in job.files for each in file.findings}
    findings += (each for f in files for each in f.findings if (f.path, each) not in weighed)
    times = Counter((case.suite, case.id) for file in files for case in file.cases)
    verdict, reason = judge_files(files)
    if verdict == "failed" and any(job.cause for job in hung):
        _, reason = judge_jobs(jobs)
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
        jobs=tuple(
            _job(job, file)
            for job, file in numbered
            if file.benchmarks or file.cases or _library_version(file)
        ),
    )


def describe_files(files: Sequence[ExplainedFile], command_line: str) -> RunInfo:
    """The run that wrote the files, as far as they tell. Copies of them give the same id."""
    saved = [path for file in files if (path := Path(file.path)).is_file()]
    digests = "".join(sorted(file_sha256(path) or "" for path in saved))
    digest = digests if len(saved) == 1 else hashlib.sha256(digests.encode()).hexdigest()
    modified = max((path.stat().st_mtime for path in saved), default=datetime.now().timestamp())
    benchmarks = [benchmark for file in files for benchmark in file.benchmarks]
    host = next((host for benchmark in benchmarks for host in benchmark.hosts), "unknown")
    return RunInfo(
        id=f"file-{digest[:12]}",
        command="bench" if benchmarks else "test" if any(f.cases for f in files) else "report",
        command_line=command_line,
        started=datetime.fromtimestamp(int(modified), timezone.utc),
        ringcheck_version=version("ringcheck"),
        machine=Machine(hostname=host, system="unknown", cpu_model=None, cpus=0, gpus=()),
        environment={},
        settings={},
    )


def _job(id: int, file: ExplainedFile) -> JobResult:
    """Ties results to the file that they were read from."""
    return JobResult(
        id=id,
        name=file.kind,
        worker=0,
        log=file.path,
        suite=None,
        cases=(),
        started=0,
        ended=0,
        library_version=_library_version(file),
    )


def _library_version(file: ExplainedFile) -> str | None:
    if (log := file.debug_log) and log.version:
        return f"{(log.library or '').upper()} {log.version}".lstrip()
    return next((report.version for report in file.ras if report.version), None)
