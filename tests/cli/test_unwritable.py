"""A full disk, a read-only home and a closed pipe: one line, and no result lost."""

import errno
import json
import os
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from ringcheck import load_run
from ringcheck.cli.main import main
from ringcheck.report import files
from support.cli import in_process, read_result, ringcheck, start_ringcheck, wait_until
from support.logs import RECORDED

FAILED_RUN = RECORDED / "format_1"
BENCH = ("bench", "--max-bytes", 16, "--iters", 1, "--out", "run")
FULL = "No space left on device; free some space, or write elsewhere\n"
CLOSED = "ringcheck: standard output was closed early, so the rest was not printed\n"
# Under a limit on size, Python would leave cut-off bytecode files for other tests to import.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": 1}


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


def full_disk():
    return Path("/dev/full").open("w")


@contextmanager
def in_place_of(stream, broken, monkeypatch):
    with broken() as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        yield


def status_of(args, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ringcheck", *map(str, args)])
    with pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code or 0


@pytest.mark.parametrize(
    ("args", "status"),
    [
        (["--help"], 0),
        (["history"], 0),
        (["history", "--json"], 0),
        (["explain", FAILED_RUN], 1),
        (["report", FAILED_RUN, "--format", "text"], 1),
    ],
)
def test_standard_output_that_fails(args, status, monkeypatch, capsys):
    with in_place_of("stdout", closed_pipe, monkeypatch):
        assert status_of(args, monkeypatch) == status
    assert capsys.readouterr().err == CLOSED
    with in_place_of("stdout", full_disk, monkeypatch):
        assert status_of(args, monkeypatch) == 2
    assert capsys.readouterr().err == f"ringcheck: cannot write standard output: {FULL}"


@pytest.mark.parametrize("broken", [closed_pipe, full_disk])
def test_standard_error_that_fails_changes_nothing(broken, monkeypatch, capsys):
    with in_place_of("stderr", broken, monkeypatch):
        assert status_of(["report", FAILED_RUN, "--json"], monkeypatch) == 1
    assert json.loads(capsys.readouterr().out)["verdict"] == "failed"
    with in_place_of("stderr", broken, monkeypatch):
        assert status_of(["report", "gone"], monkeypatch) == 2


def test_streams_that_the_shell_closed():
    ringcheck("report", FAILED_RUN, "--json", prefix=("sh", "-c", '"$@" >&- 2>&-', "sh"), expect=1)


def test_a_closed_pipe_does_not_lose_the_run():
    with closed_pipe() as pipe:
        assert ringcheck(*BENCH, stdout=pipe).stderr == CLOSED
    assert read_result("run")["verdict"] == "passed"


def test_a_log_that_does_not_fit_ends_the_run(monkeypatch):
    Path("t.py").write_text("def test(): print('x' * 999999); assert 0")
    limited = {"prefix": ("sh", "-c", 'ulimit -f 400; exec "$@"', "sh"), "env": NO_BYTECODE}
    done = ringcheck("test", "--pytest", "t.py", "--out", "run", **limited, expect=2)
    assert done.stderr.count("\n") == 1
    assert ".log: File too large" in done.stderr
    assert read_result("run")["verdict"] == "no_verdict"


def test_a_record_that_does_not_fit_ends_the_run_and_its_rows_are_shown():
    with start_ringcheck(*BENCH, "--cycles", 10**8, "--json", env=NO_BYTECODE) as process:
        record = Path("run/events.jsonl")
        wait_until(lambda: record.exists() and "row_measured" in record.read_text(), 120)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))
        stdout, stderr = process.communicate()
    assert process.returncode == 2
    assert stderr.splitlines()[-1].startswith("ringcheck: cannot write run/events.jsonl")
    shown, kept = json.loads(stdout), load_run("run")
    assert (shown["verdict"], kept.verdict) == ("no_verdict", "interrupted")
    assert len(shown["benchmarks"][0]["rows"]) >= len(kept.benchmarks[0].rows) > 0


def test_reports_that_do_not_fit_cost_neither_the_verdict_nor_the_history(monkeypatch):
    def write_to_full_disk(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(files, "write_whole", write_to_full_disk)
    done = in_process(*BENCH, expect=2)
    assert done.stderr == f"ringcheck: cannot write run/result.json: {FULL}"
    assert done.stdout.splitlines()[-1].startswith("PASSED")
    assert load_run("run").run.id in in_process("history").stdout


def test_a_home_that_cannot_be_written_gets_one_warning(monkeypatch):
    monkeypatch.setenv("RINGCHECK_HOME", "/proc/no/home")  # also for root
    Path("t.py").write_text("def test(): pass")
    done = in_process("test", "--pytest", "t.py", "--out", "run")
    [warning] = [line for line in (done.stdout + done.stderr).splitlines() if "warning" in line]
    assert "set RINGCHECK_HOME" in warning


def test_the_home_of_an_unknown_user():
    refused = in_process("report", FAILED_RUN, "--out", "~no-such-user/x", expect=2)
    assert refused.stderr.startswith("ringcheck: ~no-such-user/x: ")
