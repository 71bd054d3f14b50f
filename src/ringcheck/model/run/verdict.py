"""The one place that decides the verdict of a run, of a file and of several of them together."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.bench.summary import what_was_measured
from ringcheck.model.launch.command import signal_name
from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING, Case
from ringcheck.model.run.events import RunEnded
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding, first_error, name_culprits
from ringcheck.model.run.result import RunResult, Verdict
from ringcheck.model.units import counted

EXIT_USAGE = 2
_EXIT_STATUS: dict[Verdict, int] = {"passed": 0, "failed": 1, "no_verdict": 3, "interrupted": 1}
_WORST_FIRST: tuple[Verdict, ...] = ("failed", "interrupted", "no_verdict", "passed")

Ruling = tuple[Verdict, str]  # with the reason in one line


class JudgedFile(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def is_recognised(self) -> bool: ...
    @property
    def findings(self) -> Sequence[Finding]: ...
    @property
    def cases(self) -> Sequence[Case]: ...
    @property
    def benchmarks(self) -> Sequence[Benchmark]: ...
    @property
    def verdict(self) -> Verdict: ...


class JudgedJob(Protocol):
    @property
    def files(self) -> Sequence[JudgedFile]: ...
    @property
    def cause(self) -> Finding | None: ...


def judge_run(result: RunResult, end: RunEnded | None) -> Ruling:
    """Judges a run by what is on record, whether or not it reached its end."""
    if end is None:
        return "interrupted", f"the record has no end; {tally(result.cases)}"
    if end.signal is not None:
        return "interrupted", f"ended by {signal_name(end.signal)}; {tally(result.cases)}"
    if end.refusal is not None:
        return "no_verdict", end.refusal
    verdict, reason = judge(result.cases, result.benchmarks, result.findings, result.comparisons)
    if result.bisect and verdict != "failed":
        is_named = verdict == "passed" and result.bisect.first_bad is not None
        return "passed" if is_named else "no_verdict", result.bisect.summary
    # The summaries of `nodes`, `compare` and `tune` say more than a tally of the cases.
    summarised = result.fleet or (result.changes if result.run.command == "compare" else None)
    if summarised and (verdict == "passed" or _only_cases_failed(result)):
        return verdict, summarised.summary
    if result.check and verdict == "passed":
        return verdict, f"{result.check.extent}; {reason}"
    return verdict, result.tuning.summary if result.tuning and verdict == "passed" else reason


def judge(
    cases: Sequence[Case],
    benchmarks: Sequence[Benchmark],
    findings: Sequence[Finding],
    comparisons: Sequence[Comparison] = (),
) -> Ruling:
    """Judges work that reached its end."""
    verdict, reason = _judge_work(cases, benchmarks, findings)
    gates = [comparison for comparison in comparisons if not comparison.advisory]
    if not gates or first_error(findings) is not None:
        return verdict, reason
    gate = min(gates, key=lambda gate: _WORST_FIRST.index(gate.verdict))
    if gate.verdict == "failed" or verdict == "passed":
        return gate.verdict, gate.reason
    return verdict, gate.reason if verdict == gate.verdict else reason


def judge_merged(
    parts: Sequence[tuple[str, RunResult]], cases: Sequence[Case], gaps: Sequence[Finding]
) -> Ruling:
    """Judges several named runs as one with these `cases`. `gaps` tell of missing shards."""
    if missing := first_error(gaps):
        return "failed", f"{missing}; {tally(cases)}"
    telling = [part for part in parts if not _is_idle(part[1])] or parts
    name, worst = min(telling, key=lambda part: _WORST_FIRST.index(part[1].verdict))
    all_shards = all(result.run.shard[1] > 1 for _, result in parts)
    summary = counted(len(parts), "shard" if all_shards else "run")
    summary += f", {tally(cases)}" if cases else ""
    tally_says_all = worst.verdict == "failed" and _only_cases_failed(worst) and not worst.fleet
    if worst.verdict == "passed" or tally_says_all:
        return worst.verdict, summary
    return worst.verdict, f"{name}: {worst.reason} (in all: {summary})"


def judge_file(
    cases: Sequence[Case],
    benchmarks: Sequence[Benchmark],
    findings: Sequence[Finding],
    *,
    shows_setup: bool,
) -> Verdict:
    """Judges a file as a run, but a whole table or a sound setup also passes without any case."""
    verdict, _ = _judge_work(cases, benchmarks, findings)
    if verdict == "no_verdict" and (benchmarks or shows_setup) and not _denies_a_pass(findings):
        return "passed"
    return verdict


def judge_files(
    files: Sequence[JudgedFile], *, unreadable: int = 0, setup_passes: bool = False
) -> Ruling:
    """Judges files together. `unreadable` counts those that were refused.

    With `setup_passes`, sound topologies and debug logs pass if there is no report of a test.
    """
    verdicts = Counter(file.verdict for file in files)
    known = sum(file.is_recognised for file in files)
    if failed := next((file for file in files if file.verdict == "failed"), None):
        why = failed.findings[0].message if failed.findings else "it shows a failure"
        among = f"{verdicts['failed']:,} of {counted(len(files), 'file')}; first {failed.path}: "
        return "failed", (among if len(files) > 1 else "") + why
    if unreadable:
        return "no_verdict", f"{counted(unreadable, 'file')} cannot be read"
    if denial := _denies_a_pass([finding for file in files for finding in file.findings]):
        return "no_verdict", denial.message
    tested = any(file.verdict == "passed" and (file.cases or file.benchmarks) for file in files)
    only_setups = all(file.verdict == "passed" for file in files if file.is_recognised)
    if tested or (setup_passes and known and only_setups):
        idle, unknown = known - verdicts["passed"], len(files) - known
        rest = f"; nothing ran in {idle:,}" if idle else ""
        rest += f"; {unknown:,} not recognised" if unknown else ""
        return "passed", f"no failure shows in {counted(known, 'file')}{rest}"
    if verdicts["passed"]:
        return (
            "no_verdict",
            f"nothing was tested: no test or benchmark shows in {counted(known, 'file')}",
        )
    return "no_verdict", "nothing ran" if known else "nothing was recognised"


def judge_jobs(jobs: Sequence[JudgedJob], *, unreadable: int = 0) -> Ruling:
    """Judges the files of the jobs, but gives the first job's cause as the reason."""
    files = [file for job in jobs for file in job.files]
    verdict, reason = judge_files(files, unreadable=unreadable, setup_passes=True)
    causes = [(job.files[0].path, job.cause) for job in jobs if job.cause]
    if verdict != "failed" or not causes:
        return verdict, reason
    path, cause = causes[0]
    path = cause.evidence.path if cause.evidence else path
    among = f"{len(causes):,} of {counted(len(jobs), 'job')}; first {path}: " if jobs[1:] else ""
    culprits = name_culprits(cause.ranks, cause.hosts)
    return verdict, among + cause.message + (f" (at fault: {culprits})" if culprits else "")


def findings_with_verdict(result: RunResult) -> tuple[Finding, ...]:
    """The run's findings, with one more where they alone would not give it its verdict."""
    if result.verdict in ("failed", "interrupted") and first_error(result.findings) is None:
        return Finding.of("run_failed", result.reason), *result.findings
    if result.verdict == "no_verdict" and not (_denies_a_pass(result.findings) or _is_idle(result)):
        return Finding.of(NOTHING_TESTED, result.reason), *result.findings
    return result.findings


def _judge_work(
    cases: Sequence[Case], benchmarks: Sequence[Benchmark], findings: Sequence[Finding]
) -> Ruling:
    if (error := first_error(findings)) is not None:
        return "failed", error
    if any(case.status in FAILING_THE_RUN for case in cases):
        return "failed", tally(cases)
    benchmarks = [benchmark for benchmark in benchmarks if benchmark.variant is None]
    for benchmark in benchmarks:
        if benchmark.verdict != "ok":
            return "failed", f"{benchmark.collective}: {benchmark.reason or benchmark.verdict}"
    if untested := _denies_a_pass(findings):
        return "no_verdict", f"{untested.message}; {tally(cases)}"
    if any(case.status in PASSING for case in cases):
        if not benchmarks:
            return "passed", tally(cases)
        counts = f"; {tally(cases)}" if len(cases) > 1 else ""
        return "passed", what_was_measured(benchmarks) + counts
    return "no_verdict", f"nothing was tested: {tally(cases)}" if cases else "nothing ran"


def _denies_a_pass(findings: Sequence[Finding]) -> Finding | None:
    return next((finding for finding in findings if finding.code == NOTHING_TESTED), None)


def _only_cases_failed(result: RunResult) -> bool:
    failed_gate = any(each.verdict == "failed" and not each.advisory for each in result.comparisons)
    failed_case = any(case.status in FAILING_THE_RUN for case in result.cases)
    return failed_case and not failed_gate and first_error(result.findings) is None


def _is_idle(result: RunResult) -> bool:
    """A shard may be dealt no test, or only skipped ones, and files may show only a setup.

    A run that was refused is not idle.
    """
    only_files = result.run.command == "report" and not (result.cases or result.run.is_merged)
    ran_nothing = result.verdict == "no_verdict" and not _denies_a_pass(result.findings)
    return (result.run.shard[1] > 1 or only_files) and ran_nothing and not result.refused


def tally(cases: Sequence[Case]) -> str:
    """`12 cases: 10 passed, 2 timed out`."""
    counts = Counter(case.status for case in cases)
    parts = [f"{count:,} {status.replace('_', ' ')}" for status, count in counts.most_common()]
    return counted(len(cases), "case") + (f": {', '.join(parts)}" if parts else "")


def exit_status(verdict: Verdict, *, signal: int | None = None, allow_empty: bool = False) -> int:
    if signal is not None:
        return 128 + signal
    return 0 if allow_empty and verdict == "no_verdict" else _EXIT_STATUS[verdict]
