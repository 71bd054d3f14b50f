"""Work that did not run never reads as passed."""

import pytest

from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.verdict import exit_status, judge


def cases(*statuses):
    return [Case(id=str(index), suite="s", status=status) for index, status in enumerate(statuses)]


@pytest.mark.parametrize(
    ("statuses", "status"),
    [
        ((), 3),
        (("skipped", "known_failure"), 3),
        (("passed", "skipped", "known_failure"), 0),
        (("flaky",), 0),
        (("passed", "not_run"), 1),
        (("passed", "failed"), 1),
        (("passed", "crashed"), 1),
        (("passed", "timed_out"), 1),
    ],
)
def test_exit_status(statuses, status):
    verdict, _ = judge(cases(*statuses), [], [])
    assert exit_status(verdict) == status
    assert exit_status(verdict, allow_empty=True) == (0 if status == 3 else status)


def test_only_an_error_or_an_unfinished_benchmark_spoils_passing_cases():
    warning = Finding(code="c", message="m", severity="warning")
    assert judge(cases("passed"), [], [warning])[0] == "passed"
    assert judge(cases("passed"), [], [Finding(code="c", message="m")]) == ("failed", "m")
    assert judge(cases("passed"), [Benchmark(collective="gather", ranks=2)], [])[0] == "failed"
