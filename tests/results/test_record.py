"""A run that is read again keeps the verdict that it had."""

from pathlib import Path

import pytest

from ringcheck import UsageError, load_run, read_files
from ringcheck.model.run import events
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from support.records import case, sweep, write_run

UNTESTED = Finding(code=NOTHING_TESTED, severity="warning", message="no rank had a GPU")


@pytest.mark.parametrize(
    ("middle", "verdict"),
    [
        ([case("a"), *sweep(variant="must fail", wrong_at=1024)], "passed"),
        ([case("a"), events.FindingMade(finding=UNTESTED)], "no_verdict"),
        ([case("a", "skipped")], "no_verdict"),
        ([case("a"), case("b", "not_run")], "failed"),
    ],
)
def test_the_verdict_of_a_run(middle, verdict):
    write_run(Path("run"), *middle)
    assert load_run("run").verdict == read_files("run/events.jsonl")[0].verdict == verdict


def test_a_signal_without_a_name():
    write_run(Path("run"), events.RunEnded(at=1, signal=99), end=False)
    assert load_run("run").reason.startswith("ended by signal 99")


@pytest.mark.parametrize("value", [b"[" * 200_000, b'"\xff"'], ids=["deep", "not utf-8"])
def test_a_record_that_cannot_be_decoded_is_refused(value):
    write_run(Path("run"), seed=7)
    path = Path("run/events.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"seed":7', b'"seed":' + value))
    with pytest.raises(UsageError, match=r"events\.jsonl:1: not an event"):
        load_run("run")
