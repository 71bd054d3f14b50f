"""Commands as a shell takes them."""

import subprocess
from pathlib import Path

from ringcheck.model.launch.command import Command

AWKWARD = "a b,c='d' $e"


def test_a_logged_command_runs_again_without_showing_secrets(monkeypatch):
    env = {"NCCL_X": AWKWARD, "MY_TOKEN": "hunter2", "HOME": None}
    line = Command(("sh", "-c", 'echo "$NCCL_X|$MY_TOKEN|$HOME"'), env, Path.cwd()).shell_line()
    assert "hunter2" not in line
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    assert subprocess.check_output(line, shell=True, text=True) == f"{AWKWARD}|hunter2|\n"
