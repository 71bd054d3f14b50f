"""Results from before a field existed give what they gave then."""

import json
from pathlib import Path

import pytest

from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.results.combine import load_result
from support.cli import in_process
from support.records import case, sweep, write_run


def test_the_subjects_of_old_findings_are_recovered_so_that_a_note_is_printed_once():
    messages = ("ring: all_reduce: beware: slow", "tree: all_reduce: beware: slow", "beware: new")
    notes = [Finding(code="cpu_time", severity="note", message=each) for each in messages]
    launches = (*sweep(0, variant="ring"), *sweep(1, variant="tree probe"))
    result = write_run("run", case("a"), *launches, *(events.FindingMade(finding=n) for n in notes))
    assert [f.subjects for f in result.findings] == [
        ("ring", "all_reduce"),
        ("tree", "all_reduce"),
        (),
    ]
    assert in_process("report", "run").stdout.count("beware") == 2


@pytest.mark.parametrize(("refusal", "verdict"), [(None, "passed"), ("no filter", "no_verdict")])
def test_an_old_result_of_a_shard_tells_idle_from_refused(refusal, verdict):
    write_run("runs/1", case("a"), shard="1/2")
    write_run("runs/2", end=events.RunEnded(at=1, refusal=refusal), shard="2/2")
    in_process("report", "runs/2", expect=1)
    Path("runs/2/events.jsonl").unlink()
    old = json.loads(Path("runs/2/result.json").read_text())
    del old["refused"]
    Path("runs/2/result.json").write_text(json.dumps(old))
    assert load_result("runs").result.verdict == verdict
