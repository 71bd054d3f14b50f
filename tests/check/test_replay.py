"""Saved programs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.check import check, check_faulty, known, statuses, summaries
from support.cli import in_process, read_result


def step(count, **call):
    return {"calls": [{"count": count, **call}]}


def saved(call=None, ranks=2, **outer):
    program = {"ranks": ranks, "steps": [{"calls": [{"count": 100, **(call or {})}]}]}
    Path("saved.json").write_text(
        json.dumps({"format": 1, "on_gpu": False, "program": program, **outer})
    )
    return "--replay", "saved.json"


@pytest.mark.parametrize("fault", ["tail", "heap", "crash"])
def test_the_advised_command_fails_again_and_passes_on_a_healthy_library(fault):
    first = check_faulty(fault, seconds=1)
    [command] = [case["rerun"] for case in first["cases"] if case["rerun"]]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    assert (
        subprocess.run(
            command, shell=True, env={**os.environ, "PATH": path, "FAULTS": fault}
        ).returncode
        == 1
    )
    [again] = summaries(read_result("run-replay"))
    assert again.partition(":")[0] == summaries(first)[0].partition(":")[0]
    healthy = check("--replay", "run/repro1.json", out="healthy")
    assert statuses(healthy) == {first["check"]["faults"][0]["area"]: "passed"}


def test_a_program_gets_the_ranks_that_it_needs():
    result = check(*saved(ranks=3))
    assert len(result["jobs"][0]["ranks"]) == 3


def test_a_file_as_an_editor_saves_it():
    arguments = saved()
    path = Path("saved.json")
    path.write_text(path.read_text().replace(", ", ",\r\n"), encoding="utf-16")
    assert check(*arguments)["check"]["calls"] == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "a newer ringcheck"),
        ({"program": []}, "is not a saved program"),
        ({"call": {"count": -1}}, "is not a saved program"),
        ({"call": {"colour": 1}}, "is not a saved program"),
        ({"call": {"collective": "nothing"}}, "'nothing' is unknown"),
        ({"call": {"dtype": "half"}}, "the library has no half"),
        ({"call": {"communicator": 1}}, "is not there"),
        ({"call": {"count": 1 << 39, "large_count_api": True}}, "do not fit"),
        ({"program": {"ranks": 1}}, "it makes no call"),
        ({"program": {"ranks": 1, "steps": [step(1), {"calls": []}]}}, "a step has no call"),
        ({"on_gpu": True}, "is for NCCL or RCCL"),
    ],
)
def test_a_bad_program_is_refused(changes, words):
    assert words in in_process("check", *saved(**changes), expect=2).stderr


def test_a_replay_does_not_clear_its_own_folder():
    check_faulty("tail", seconds=0.5)
    in_process("check", "--replay", "run/repro1.json", "--out", "run")
    assert Path("run/repro1.c").exists()
    assert read_result("run-replay")["verdict"] == "passed"


def test_a_known_fault_in_one_step_hides_none_in_the_next():
    program = {"ranks": 2, "steps": [step(100), step(1, collective="broadcast", root=1)]}
    result = check_faulty("tail,root", *saved(program=program), *known("*: in call 1, *"))
    assert [fault["is_known"] for fault in result["check"]["faults"]] == [False, True]


def test_a_communicator_without_calls_is_covered_by_making_it():
    program = {"ranks": 1, "communicators": [{"groups": [[0]]}], "steps": [step(1)]}
    assert statuses(check(*saved(program=program))) == {"duplicates": "passed"}
