"""Completion, with real keys in real bash."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import in_process
from support.needs import program

TYPED = {
    "exper": "experiment",
    "bench --max-b": "bench --max-bytes",
    "bench --launcher=op": "bench --launcher=openmpi",
    "bench --env A=b all_g": "bench --env A=b all_gather",
    "bench --library=al": "bench --library=also here/",
    "explain al": "explain also here/",
}


def test_bash_completes_after_the_documented_installation(tmp_path):
    Path("also here").mkdir()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    keys = ["ringcheck --install-completion", "source ~/.bashrc"]
    keys += [f"ringcheck {start}\t\x01echo " for start in TYPED]  # Tab, then Ctrl-A
    done = subprocess.run(
        [program("bash", "bash"), "--norc", "-i"],
        input="\n".join(keys) + "\n",
        env={**os.environ, "PATH": path, "HOME": str(tmp_path), "INPUTRC": os.devnull},
        capture_output=True,
        text=True,
        start_new_session=True,  # or it takes our terminal
    )
    completed = done.stdout.splitlines()[-len(TYPED) :]
    assert completed == [f"ringcheck {line}" for line in TYPED.values()], done.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("history p", "prune pin"),
        ("bench --dtype half,bf", "half,bfloat16"),
        ("bench no_such --op m", "max min"),
        ("tune a", "all_reduce all_gather all"),
        ("nodes --collective all", "all_reduce all_gather alltoall"),
        ("torch --config gone --test-scope b", "builtin"),
        ("--version do", "doctor"),
    ],
)
def test_what_is_offered(typed, offered, monkeypatch):
    words = ["ringcheck", *typed.split()]
    monkeypatch.setenv("_RINGCHECK_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "\n".join(words))
    monkeypatch.setenv("COMP_CWORD", str(len(words) - 1))
    assert set(in_process().stdout.split()) == set(offered.split())
