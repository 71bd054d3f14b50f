import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.results.layout import REPORT_FILES
from support.cli import in_process, read_result, ringcheck, start_ringcheck, wait_until
from support.frameworks import gtest_binary
from support.logs import RECORDED
from support.records import case, write_run


def test_real_shards_are_rebuilt_merged_and_missed():
    tests = ("--gtest", gtest_binary(), "--filter", "Many/*")
    for index in (1, 2):
        in_process("test", *tests, "--shard", f"{index}/2", "--out", f"s/{index}")
    paths = [Path("s/1", name) for name in REPORT_FILES]
    written = [path.read_bytes() for path in paths]
    for path in paths:
        path.unlink()
    assert "FAILED: shard 2 of 2 is missing" in in_process("report", "s/1", expect=1).stdout
    assert [path.read_bytes() for path in paths] == written

    in_process("report", "s", "--out", "s/all")
    assert read_result("s/all")["reason"] == "2 shards, 12 cases: 12 passed"
    assert len(json.loads(ringcheck("report", "s", "--json").stdout)["cases"]) == 12
    in_process("report", "s/all", "--format", "junit", "-o", "all")
    assert Path("all").read_text().count("<testcase") == 12


def test_a_killed_run_gets_reports_with_the_last_words_of_what_was_running():
    Path("test_hang.py").write_text(
        "import time\ndef test_hangs():\n    print('waiting for', 'rank 3', flush=True)\n"
        "    time.sleep(100)\n"
    )
    with start_ringcheck("test", "--pytest", "test_hang.py", "--out", "run") as process:
        try:
            logs = Path("run/logs")
            wait_until(
                lambda: any("for rank 3" in log.read_text() for log in logs.glob("*.log")), 90
            )
        finally:
            process.kill()
    shutil.move("run", "elsewhere")
    assert "INTERRUPTED" in in_process("report", "elsewhere", expect=1).stdout
    assert [case["status"] for case in read_result("elsewhere")["cases"]] == ["not_run"]
    assert "waiting for rank 3" in Path("elsewhere/report.html").read_text()
    assert 'errors="1"' in Path("elsewhere/junit.xml").read_text()


def test_raw_logs_give_a_result_that_names_them(monkeypatch):
    log = RECORDED / "perf" / "wrong.log"
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"nothing known\n")))
    )
    in_process("report", log, "-", "-o", "new/r.json", expect=1)
    result = json.loads(Path("new/r.json").read_text())
    assert [each["verdict"] for each in result["benchmarks"]] == ["wrong"]
    assert [job["log"] for job in result["jobs"]] == [str(log)]
    assert {"wrong_values", "file_left_out"} <= {f["code"] for f in result["findings"]}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("gone",), "gone: no such file or folder"),
        (("run", "-o", "r.pdf"), "give --format"),
        (("run", "-o", "run/events.jsonl", "--format", "csv"), "is a source of reports"),
        (("a.txt", "-o", "a.txt"), "is a source of reports"),
        (("a.txt", "--out", "run"), "holds a run"),
    ],
)
def test_mistakes_are_refused_and_lose_nothing(args, message):
    write_run("run", case("a"))
    shutil.copy(RECORDED / "perf" / "wrong.log", "a.txt")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in in_process("report", *args, expect=2).stderr
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_output_goes_through_a_pipe_and_does_not_replace_it():
    write_run("run", case("a"))
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        in_process("report", "run", "--format", "csv", "-o", "pipe")
        assert pipe.read().splitlines()[1] == "a,unit,passed,,"
    assert Path("pipe").is_fifo()


def test_the_first_launch_does_not_wait_for_the_imports_of_reports_and_history():
    first = ("cli.main", "cli.test", "cli.execute", "report.suites", "suites.test.plan")
    code = (
        "".join(f"import ringcheck.{name}; " for name in first) + "import sys; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"jinja2", "ringcheck.store.runs", "httpx", "yaml", "rich.live"}.isdisjoint(loaded)


def test_different_notes_of_one_code_are_all_printed():
    messages = ("resumed: 1 launch came from the interrupted run", "to resume, run it again")
    notes = [Finding(code="resume", severity="note", message=message) for message in messages]
    write_run("run", case("passes"), *(events.FindingMade(finding=note) for note in notes))
    said = in_process("report", "run").stdout
    assert all(message in said for message in messages)
