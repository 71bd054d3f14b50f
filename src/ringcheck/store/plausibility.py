"""Finds what no run can have produced, so that the history does not take it for a result.

These rules are looser than those of the verdict, on purpose: they must hold for every release.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.results_api import Payload

# Units of time, size and bandwidth. A score in another unit, such as a loss, may be below 0.
_UNIT_WITHOUT_SIGN = re.compile(r"[nuµm]?s(ec(ond)?s?)?|[kmgt]?i?b(/s|ps)?|bytes", re.IGNORECASE)
_SIGNED_FIELDS = ("exit_status",)  # below 0 for a signal
_AS_LOGGED = ("run", "findings", "variants")  # settings, and what a library said of itself
_MAX_INTEGER = 1 << 63  # what SQLite can hold
_IN_RANGE = "a number from 0 to 2^63"

_Faults = Iterator[tuple[str, str]]  # what was expected, and at which field


def fault_of_run(result: RunResult) -> str | None:
    return _first(_faults_of_run(result))


def fault_of_payload(payload: Payload) -> str | None:
    return _first(_faults_of_payload(payload))


def _first(faults: _Faults) -> str | None:
    return next((f"Expected {expected} - at `{field}`" for expected, field in faults), None)


def _faults_of_run(result: RunResult) -> _Faults:
    for name in result.__struct_fields__:
        if name not in _AS_LOGGED and (rest := _out_of_range(getattr(result, name))) is not None:
            yield _IN_RANGE, f"$.{name}{rest}"
    for index, job in enumerate(result.jobs):
        if job.ended is not None and job.ended < job.started:
            yield "a launch to end after it started", f"$.jobs[{index}].ended"
    if result.verdict == "passed":
        yield from ((f"{what} in a run that passed", at) for what, at in _against_a_pass(result))


def _faults_of_payload(payload: Payload) -> _Faults:
    for index, result in enumerate(payload.results):
        if _out_of_range(result.test_execution_time) is not None:
            yield _IN_RANGE, f"$.results[{index}].test_execution_time"
        for number, metric in enumerate(result.test_metrics):
            if metric.score < 0 and _UNIT_WITHOUT_SIGN.fullmatch(metric.unit):
                yield _IN_RANGE, f"$.results[{index}].test_metrics[{number}].score"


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


def _out_of_range(value: object) -> str | None:
    """Returns the path from `value` to its first number that is out of range, at any depth."""
    if isinstance(value, int | float):
        return "" if value < 0 or (isinstance(value, int) and value >= _MAX_INTEGER) else None
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            if (rest := _out_of_range(item)) is not None:
                return f"[{index}]{rest}"
    elif isinstance(value, Struct):
        for name in value.__struct_fields__:
            item = getattr(value, name)
            if not item or isinstance(item, str) or name in _SIGNED_FIELDS:
                continue
            if (rest := _out_of_range(item)) is not None:
                return f".{name}{rest}"
    return None
