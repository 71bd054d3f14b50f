import json
import sys
from pathlib import Path

import pytest

from support.logs import RECORDED


@pytest.fixture
def replay(monkeypatch):
    """Puts the stand-in for all_reduce_perf into `tree`. Calling it lists the launches so far."""
    binary = Path("tree/third_party/nccl-tests/build/all_reduce_perf")
    binary.parent.mkdir(parents=True)
    source = Path(__file__).with_name("replay_perf.py").read_text()
    binary.write_text(f"#!{sys.executable} -S\n{source}")
    binary.chmod(0o755)
    notes = Path("launches.jsonl").absolute()
    notes.touch()
    monkeypatch.setenv("LAUNCHES", str(notes))
    monkeypatch.setenv("RECORDED", str(RECORDED))
    monkeypatch.setenv("NUM_GPUS", "4")
    return lambda: [json.loads(line) for line in notes.read_text().splitlines(True) if "\n" in line]
