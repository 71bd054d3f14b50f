"""Runs the real command, as a user would."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import psutil
import pytest

from ringcheck.cli.main import main

RINGCHECK = (sys.executable, "-m", "ringcheck")


class _Process(subprocess.Popen):
    def __exit__(self, kind, *details):
        """A test that fails must not wait for a run that goes on for ever."""
        if kind is not None:
            self.kill()
        super().__exit__(kind, *details)


def start_ringcheck(*args, env=None, prefix=(), program=RINGCHECK, **popen):
    popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen}
    return _Process(
        [*prefix, *program, *map(str, args)],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        text=True,
        errors="replace",
        **popen,
    )


def ringcheck(*args, expect=0, input=None, **options):
    """Runs to the end, and insists on the exit status and on no traceback."""
    with start_ringcheck(*args, stdin=subprocess.PIPE, **options) as process:
        stdout, stderr = process.communicate(input)
    assert process.returncode == expect, f"exit {process.returncode}\n{stdout}\n{stderr}"
    assert "Traceback" not in (stderr or ""), stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def in_process(*args, expect=0, env=None):
    """Saves the start of a Python. Whatever it does to the environment is undone."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.dict(os.environ, {name: str(value) for name, value in (env or {}).items()}),
        mock.patch.object(sys, "argv", ["ringcheck", *map(str, args)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    assert (ended.value.code or 0) == expect, stdout.getvalue() + stderr.getvalue()
    return subprocess.CompletedProcess(args, expect, stdout.getvalue(), stderr.getvalue())


def read_result(run_directory):
    return json.loads((Path(run_directory) / "result.json").read_text())


def wait_until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
