"""Finds what no run can have produced, so that the history does not take it for a result.

These rules are looser than those of the verdict, on purpose: they must hold for every release.
"""

from collections.abc import Iterator

from ringcheck.model.bench.comparison import PLACEMENTS
from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.results_api import Payload

_UNITS_WITHOUT_SIGN = ("GB/s", "seconds")
_MAX_FIGURE = 1 << 63  # what SQLite can hold

_Faults = Iterator[tuple[str, str]]  # what was expected, and at which field


def faults_of_run(result: RunResult) -> _Faults:
    yield from _out_of_range(result, "$", "seconds")
    for index, case in enumerate(result.cases):
        yield from _out_of_range(case, f"$.cases[{index}]", "seconds")
    for index, job in enumerate(result.jobs):
        yield from _out_of_range(job, f"$.jobs[{index}]", "started", "ended")
        if job.ended is not None and job.ended < job.started:
            yield "a launch to end after it started", f"$.jobs[{index}].ended"
    for index, benchmark in enumerate(result.benchmarks):
        yield from _out_of_range(benchmark, f"$.benchmarks[{index}]", "ranks", "avg_busbw")
        for number, row in enumerate(benchmark.rows):
            place = f"$.benchmarks[{index}].rows[{number}]"
            yield from _out_of_range(row, place, "bytes", "cycle")
            for name in PLACEMENTS:
                if cell := getattr(row, name):
                    yield from _out_of_range(cell, f"{place}.{name}", *cell.__struct_fields__)
    if result.verdict == "passed":
        yield from ((f"{what} in a run that passed", at) for what, at in _against_a_pass(result))


def faults_of_payload(payload: Payload) -> _Faults:
    for index, result in enumerate(payload.results):
        place = f"$.results[{index}]"
        yield from _out_of_range(result, place, "test_execution_time")
        for number, metric in enumerate(result.test_metrics):
            if metric.unit in _UNITS_WITHOUT_SIGN:
                yield from _out_of_range(metric, f"{place}.test_metrics[{number}]", "score")


def _against_a_pass(result: RunResult) -> _Faults:
    # `report` has passed files that show only a sound setup, or some work beside idle files.
    of_files = result.run.command == "report"
    if result.signal is not None or result.refused:
        yield "no signal or refusal", "$.verdict"
    for index, finding in enumerate(result.findings):
        if finding.severity == "error" or (finding.code == NOTHING_TESTED and not of_files):
            yield "no finding that rules out a pass", f"$.findings[{index}]"
    for index, comparison in enumerate(result.comparisons):
        if comparison.verdict != "passed" and not comparison.advisory:
            yield "every comparison to pass", f"$.comparisons[{index}].verdict"
    if result.fleet and (result.fleet.links or any(h.status != "good" for h in result.fleet.hosts)):
        yield "only good hosts and links", "$.fleet"
    yield from _failed_work(result)
    measured = any(benchmark.rows for benchmark in result.benchmarks)
    if not (of_files or measured or any(case.status in PASSING for case in result.cases)):
        yield "a case that passed, or a measurement,", "$.cases"


def _failed_work(result: RunResult) -> _Faults:
    for index, case in enumerate(result.cases):
        if case.status in FAILING_THE_RUN:
            yield f"no case with the status {case.status}", f"$.cases[{index}].status"
    for index, benchmark in enumerate(result.benchmarks):
        is_sound = benchmark.verdict == "ok" and not any(row.wrong for row in benchmark.rows)
        if not is_sound and benchmark.variant is None:  # a variant may have been meant to fail
            yield "whole benchmarks with right values", f"$.benchmarks[{index}]"


def _out_of_range(owner: object, place: str, *fields: str) -> _Faults:
    for field in fields:
        if not 0 <= (getattr(owner, field) or 0) < _MAX_FIGURE:
            yield "a number from 0 to 2^63", f"{place}.{field}"
