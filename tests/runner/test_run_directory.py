"""The record of a run: whole after any end, and never mixed with another's."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import msgspec
import pytest

from ringcheck import UsageError, load_run
from ringcheck.model.run.result import RunResult
from ringcheck.runner import log
from ringcheck.runner.directory import RunDirectory
from support.cli import in_process, is_alive, read_result, ringcheck, start_ringcheck, wait_until
from support.logs import RECORDED
from support.needs import ROOT

QUICK = ("--max-bytes", 16, "--iters", 1)
FORMAT_1 = RECORDED / "format_1"
SCHEMA = ROOT / "docs" / "result.schema.json"


@contextmanager
def endless_run():
    """Gives the process and its ranks' pids, once it has measured something."""
    with start_ringcheck("bench", *QUICK, "--cycles", 10**8, "--out", "run") as process:
        try:
            events = Path("run/events.jsonl")
            wait_until(lambda: events.exists() and "row_measured" in events.read_text(), 90)
            yield process, [rank.pid for rank in load_run("run").jobs[0].ranks]
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_partial_report_and_no_process(number):
    with endless_run() as (process, pids):
        process.send_signal(number)
        stdout, stderr = process.communicate()
    assert (process.returncode, "Traceback" in stderr) == (128 + number, False)
    assert stdout.splitlines()[-1].startswith(f"INTERRUPTED: ended by {number.name}")
    assert stdout.startswith("all_reduce_float_sum  2 ranks")  # the table so far
    assert not any(map(is_alive, pids))
    result = read_result("run")
    assert (result["verdict"], result["benchmarks"][0]["verdict"]) == ("interrupted", "truncated")
    assert result["benchmarks"][0]["rows"]
    assert ElementTree.parse("run/junit.xml").getroot().get("errors") == "1"


def test_after_kill_9_the_rows_remain_and_an_earlier_pass_does_not():
    Path("run").mkdir()
    Path("run/events.jsonl").write_text((FORMAT_1 / "events.jsonl").read_text().partition("\n")[0])
    Path("run/result.json").write_text('{"verdict": "passed"}')
    with endless_run() as (process, pids):
        refused = in_process("bench", "--out", "run", expect=2)
        assert "another ringcheck is writing" in refused.stderr
        process.kill()
    wait_until(lambda: not any(map(is_alive, pids)))
    assert not list(Path("run").glob("result.json*"))
    with Path("run/events.jsonl").open("a") as events:
        events.write('{"event":"row_meas')
    result = load_run("run")
    assert (result.verdict, bool(result.benchmarks[0].rows)) == ("interrupted", True)


def test_the_result_is_the_record_and_fits_the_schema_and_holds_no_secret():
    env = {"API_KEY": "hunter1", "NCCL_AUTH_TOKEN": "hunter2", "NCCL_ALGO": "Ring"}
    secrets = ("--env", "MY_SETTING=hunter3", "--env=OTHER=hunter4")
    done = ringcheck("bench", *QUICK, *secrets, "--json", "--out", os.fsdecode(b"run\xff"), env=env)
    directory = Path(os.fsdecode(b"run\xff"))
    result = json.loads(done.stdout)
    assert result == read_result(directory) == json.loads(msgspec.json.encode(load_run(directory)))
    jsonschema.validate(result, json.loads(SCHEMA.read_text()))
    assert result["run"]["environment"]["NCCL_ALGO"] == "Ring"
    written = [path.read_bytes() for path in directory.rglob("*") if path.is_file()]
    assert not any(b"hunter" in content for content in (*written, done.stderr.encode()))


def test_the_published_schema_is_current():
    """`make schema` writes it."""
    assert json.loads(SCHEMA.read_text()) == json.loads(json.dumps(msgspec.json.schema(RunResult)))


def test_a_stored_run_of_format_1_opens():
    result = load_run(FORMAT_1)
    assert (result.verdict, result.findings[0].code) == ("failed", "wrong_values")
    assert [row.wrong for row in result.benchmarks[0].rows] == [0, 4, 4]


def test_a_strangers_files_are_kept():
    Path("run/logs").mkdir(parents=True)
    for name in ("result.json", "events.jsonl", "notes.txt", "logs/build.log"):
        Path("run", name).write_text(name)
    RunDirectory(Path("run")).close()
    kept = {str(p.relative_to("run")): p.read_text() for p in Path("run").rglob("*") if p.is_file()}
    assert kept == {
        "events.jsonl": "",
        "events.jsonl.~1~": "events.jsonl",
        "result.json.~1~": "result.json",
        "notes.txt": "notes.txt",
        "logs/build.log": "logs/build.log",
    }


def test_a_file_in_the_way():
    Path("run").touch()
    with pytest.raises(UsageError, match="choose another --out"):
        RunDirectory(Path("run"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"format":1', '"format":99', 1), "upgrade ringcheck"),
        (lambda text: text.replace("row_measured", "row_meas", 1), "not an event"),
        (lambda text: "", "does not begin with the start of a run"),
    ],
)
def test_a_record_that_cannot_be_trusted_is_refused(change, message):
    text = (FORMAT_1 / "events.jsonl").read_text()
    Path("events.jsonl").write_text(change(text))
    with pytest.raises(UsageError, match=message):
        load_run(".")


def test_a_log_keeps_its_head_and_tail(monkeypatch):
    monkeypatch.setattr(log, "HEAD_BYTES", 10)
    monkeypatch.setattr(log, "TAIL_BYTES", 8)
    job_log = log.JobLog(Path("job.log"), "command\n")
    for number in range(100):
        job_log.write(b"%03d\n" % number)
    job_log.close()
    expected = "command\n000\n001\n00\n[ringcheck left out 382 bytes here]\n098\n099\n"
    assert Path("job.log").read_text() == expected


def test_help_loads_nothing_heavy():
    """Start-up time is a benchmark; this keeps its causes out."""
    done = ringcheck("--help", env={"PYTHONPROFILEIMPORTTIME": 1}, stderr=subprocess.STDOUT)
    loaded = {line.rpartition("|")[2].strip() for line in done.stdout.splitlines()}
    assert not loaded & {"numpy", "scipy", "asyncio", "rich.console", "yaml", "jinja2", "httpx"}
