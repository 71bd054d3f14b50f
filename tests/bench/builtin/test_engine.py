"""The engine as another plan drives it: failures are exceptions, and stay off the record."""

import signal
from pathlib import Path

import pytest

from ringcheck.bench.builtin.engine import Engine
from ringcheck.bench.builtin.setup import set_up_builtin
from ringcheck.bench.setup import EngineChoice
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.bench.engine import Allocate, Done, Measure, Measured, Operation
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.rank_group import RankError
from support.plans import run_work

SUM = Operation("all_reduce", "float", "sum")


@pytest.mark.parametrize(
    ("fault", "kind", "status"), [("crash", "died", -signal.SIGSEGV), ("hang", "hung", None)]
)
def test_a_failure_is_the_callers_to_report(faulty_rccl, fault, kind, status):
    options = LaunchOptions(library=faulty_rccl[1], env={"FAULT": fault})
    setup, caught = set_up_builtin(EngineChoice(), options, detect_gpus()), []

    async def work(runner):
        try:
            async with Engine(runner, setup, 60, examine_hangs=False).start([SUM]) as engine:
                await engine.ask(Allocate(4096), Done, "allocating")
                await engine.ask(Measure(SUM, 4096, 0, 1, 0), Measured, "a call", timeout=3)
        except RankError as error:
            caught.append(error)

    result = run_work(work)
    [error] = caught
    assert (error.kind, error.ranks, error.exit_status) == (kind, (1,), status)
    assert error.finding in error.findings
    assert (len(result.findings), len(result.jobs[0].ranks)) == (0, 2)
    assert not list(Path("run").rglob("stacks.txt"))
