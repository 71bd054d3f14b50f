"""Another plan can run the plans of `test`, `shmem` and `torch`, again and on other libraries."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from ringcheck.runner.options import LaunchOptions
from ringcheck.suites import shmem
from ringcheck.suites.test import options as of_test
from ringcheck.suites.test.plan import make_plan
from ringcheck.suites.torch import plan as torch
from support.copies import FRESH, SHARED, STALE, library, linked_caller
from support.frameworks import gtest_binary, noted_pids
from support.plans import run_work

WANTS_FRESH = """
import ctypes, os

def test_version():
    assert ctypes.CDLL(os.environ["EXTENSION"]).all_reduce() == 23007
"""


def options_for(framework, path, **more):
    request = of_test.Request(folder=".", programs=((framework, str(path)),), python=sys.executable)
    return of_test.TestOptions(request=replace(request, folder=str(Path.cwd())), **more)


def plan_of_test(launch):
    options = options_for("pytest", "src/tests", env=launch.env)
    return make_plan(replace(options, library=str(launch.library)))


def plan_of_torch(launch):
    Path("site/torch").mkdir(parents=True, exist_ok=True)
    Path("site/torch/__init__.py").touch()
    Path("site/torch/version.py").write_text("__version__ = '2.9.0'; git_version = 'abc'")
    Path("site/expecttest.py").touch()
    options = torch.TorchOptions(
        test_scope="all",
        python=sys.executable,
        library=str(launch.library),
        env=dict(launch.env),
        pytorch_src=str(Path("src").absolute()),
    )
    return torch.make_plan(options, print, print)


@pytest.fixture
def env():
    for path in map(Path, ("src/tests/test_basic.py", "src/test/distributed/test_c10d_nccl.py")):
        path.parent.mkdir(parents=True)
        path.write_text(WANTS_FRESH)
    extension = linked_caller(library(STALE), *SHARED, name="libext.so")
    return {"EXTENSION": str(extension), "PYTHONPATH": "site"}


def run_nested(plans):
    results = []

    async def work(runner):
        for number, plan in enumerate(plans):
            results.append(await runner.run_nested(plan.run, f"step {number}"))

    before = dict(os.environ)
    outer = run_work(work)
    assert not outer.cases
    assert {job.name.partition(":")[0] for job in outer.jobs} == {"step 0", "step 1", "step 2"}
    assert os.environ == before
    return results


@pytest.mark.parametrize("plan_for", [plan_of_test, plan_of_torch])
def test_each_nested_run_is_judged_on_its_own_library(plan_for, env):
    good, bad = (plan_for(LaunchOptions(library=library(v), env=env)) for v in (FRESH, STALE))
    results = run_nested([good, bad, good])

    assert [result.verdict for result in results] == ["passed", "failed", "passed"]
    used = [result.jobs[-1].ranks[0].libraries[0].path for result in results]
    assert used == [str(library(version)) for version in (FRESH, STALE, FRESH)]


def test_nested_runs_of_shmem(env, monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "1")

    def plan_for(version):
        launch = LaunchOptions(launcher="local", env={**env, "LD_PRELOAD": str(library(version))})
        source = Path("src").absolute()
        options = shmem.ShmemOptions(source, "basic", "json", sys.executable, 1, 60, None, launch)
        return shmem.make_plan(options, print)

    good = plan_for(FRESH)
    results = run_nested([good, plan_for(STALE), good])
    assert [result.verdict for result in results] == ["passed", "failed", "passed"]


def test_a_plan_that_was_cancelled_has_all_its_workers_for_the_next_run():
    plan = make_plan(options_for("gtest", gtest_binary(), filters=("*.HangsSilently",), workers=1))

    async def work(runner):
        for started in (1, 2):
            nested = asyncio.ensure_future(runner.run_nested(plan.run, "again"))
            while len(noted_pids()) < started and not nested.done():
                await asyncio.sleep(0.02)
            nested.cancel()
            await asyncio.gather(nested, return_exceptions=True)

    run_work(work)
    assert len(noted_pids()) == 2
