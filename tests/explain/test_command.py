import gzip
import json
from pathlib import Path

from ringcheck import read_files
from ringcheck.report.json import render_json
from support.cli import in_process, read_result, ringcheck
from support.logs import RECORDED, debug, recorded, table

SECRET = "example-must-not-be-published"


def test_json_from_standard_input():
    text = recorded("nccl2.30_one_host/custom.log")
    document = json.loads(ringcheck("explain", "-", "--json", input=text).stdout)
    (file,) = document["files"]
    assert (document["format"], file["path"], file["kind"]) == (1, "-", "nccl-tests")
    expected = {
        "ranks": 4,
        "ring_channels": 1,
        "tree_channels": 1,
        "coll_channels": 2,
        "p2p_channels": 2,
        "first_ring": [0, 2, 1, 3],
        "fallback": False,
    }
    assert file["communicators"][0].items() >= expected.items()
    assert file["benchmarks"][0]["rows"][0]["in_place"]["wrong"] == 0


def test_a_folder_on_the_terminal():
    shown = in_process("explain", RECORDED, expect=1).stdout
    for words in (
        "wrong.log:15: 262144",
        "final channels: 64 collective",
        "ring 0 2 1 3  (2 channels)",
        "rank 0 > rank 3 > rank 1 > rank 2",
        "── GPU 0 rank 3 sm_90",
        "all_reduce of 64 KiB to 1 MiB: RING SIMPLE",
        "peak 0.44 GB/s at 2 MiB, 4,604.52 us at 4 KiB",
        "6 cases: 3 passed",
    ):
        assert words in shown
    assert shown.splitlines()[-1].startswith("FAILED: ")


def test_the_environment_in_json_files_reaches_no_output():
    text = recorded("perf/wrong.json")
    assert SECRET in text
    Path("in").mkdir()
    variants = {
        "whole": text,
        "cut": text[: text.index(SECRET) + len(SECRET)],
        "misshapen": text.replace('"args"', '"x"').replace('"env"', '"config":1,"env"'),
        "in a log": "started\n"
        + text.replace('"errors":["', '"errors":[" NCCL WARN Duplicate GPU detected'),
        "in a failed run": table().replace("0 OK", "1 FAILED " + text),
    }
    for name, content in variants.items():
        Path("in", name).write_text(content)
    for run, flag in (ringcheck, "--json"), (in_process, "--verbose"):
        done = run("explain", "in", flag, expect=1)
        assert SECRET not in done.stdout + done.stderr


def test_exit_statuses():
    Path("notes.txt").write_text("nothing of interest\n")
    Path("ok.log.gz").write_bytes(gzip.compress(table().encode()))
    assert "notes.txt  not recognised" in in_process("explain", ".").stdout
    in_process("explain", "notes.txt", expect=3)
    in_process("explain", RECORDED / "junit/gtest_filter_matches_nothing.xml", "--allow-empty")
    assert "gone.log: no such file" in in_process("explain", "gone.log", expect=2).stderr
    Path("bad.xml").write_text('<!DOCTYPE s [<!ENTITY a "b">]><system/>')
    done = in_process("explain", ".", expect=2)
    assert "bad.xml: line 1" in done.stderr
    assert "peak 41.94 GB/s" in done.stdout


def test_a_files_text_stays_text():
    name = "[red]\x1b]0;title\x07\udcff.log"
    Path(name).write_text(debug("NCCL_ALGO set by environment to [bold]\x1b]0;x\x07\x9b2J"))
    shown = ringcheck("explain", name).stdout
    assert "[red]" in shown
    assert "NCCL_ALGO=[bold]" in shown
    assert not {"\x1b", "\x07", "\x9b"} & set(shown)


def test_a_run_directory_is_read_from_its_record():
    ringcheck("bench", "--ranks", 2, "--max-bytes", 64, "--out", "run")
    found = json.loads(render_json(read_files("run")))
    (record,) = [file for file in found if file["kind"] != "unknown"]
    assert (record["kind"], record["benchmarks"]) == ("run", read_result("run")["benchmarks"])
    assert read_files("run/result.json")[0].verdict == "passed"
    events = Path("run/events.jsonl")
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:-1]))
    assert "the record has no end" in in_process("explain", "run", expect=1).stdout
