"""Runs a function of a runner as the work of a run."""

from pathlib import Path

from ringcheck.cli.execute import run_info
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.plan import Description
from ringcheck.runner.run import Run


def run_work(work, command="test", directory="run"):
    return Run(RunDirectory(Path(directory)), run_info(Description(command))).execute(work)
