import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from ringcheck.cli.main import app
from support.cli import ringcheck
from support.needs import ROOT, program

EXAMPLES = ROOT / "examples" / "ci"


@pytest.mark.parametrize("path", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_examples_use_options_that_exist(path):
    text = re.sub(r"\\\n|\n +(?=--)", " ", re.sub(r"(?m)^\s*#.*", "", path.read_text()))
    calls = re.findall(r"(?:exec|run:) ringcheck (\w+)(.*)", text)
    assert calls
    for name, rest in calls:
        command = typer.main.get_command(app).commands[name]
        known = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in shlex.split(rest) if word.startswith("--")} <= known


def test_the_array_script_runs_a_shard_where_report_looks_for_it():
    program("ctest", "cmake")
    Path("build").mkdir()
    Path("build/CTestTestfile.cmake").write_text(
        "".join(f"add_test(test{n} /bin/true)\n" for n in range(12))
    )
    Path("ringcheck.yaml").write_text(
        "profiles: {quick: {tests: [{framework: ctest, executable: .}]}}"
    )
    array = {"TASK_ID": "3", "TASK_COUNT": "4", "JOB_ID": "77"}
    env = {**os.environ, **{f"SLURM_ARRAY_{name}": value for name, value in array.items()}}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    subprocess.run(["bash", EXAMPLES / "tests.sbatch"], env=env, check=True)
    said = ringcheck("report", "ringcheck-runs/slurm-77", expect=1).stdout
    assert "FAILED: shards 1, 2, 4 of 4 are missing" in said
