"""Any plan can run within another, which then decides what its result means."""

import asyncio
from pathlib import Path

from ringcheck import load_run
from ringcheck.bench.request import prepare
from ringcheck.cli.bench_options import EngineFlags, MatrixFlags
from ringcheck.cli.options import LaunchFlags
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from support.plans import run_work


def test_a_plan_builds_and_runs_a_benchmark_and_judges_it_by_itself():
    how = EngineFlags(engine="mpi", launch=LaunchFlags())
    request = how.request(MatrixFlags(max_bytes=16, iters=1).matrix(None))
    inner = []

    async def outer(runner):
        bench = await asyncio.to_thread(prepare, request, detect_gpus())
        inner.append(await runner.run_nested(bench.run, "step 1"))
        runner.emit(events.CaseEnded(case=Case(id="own", suite="outer", status="failed")))

    result = run_work(outer)
    assert (inner[0].verdict, [c.id for c in inner[0].cases]) == (
        "passed",
        ["all_reduce_float_sum"],
    )
    assert (result.verdict, [case.id for case in result.cases]) == ("failed", ["own"])
    assert [(b.variant, len(b.rows)) for b in result.benchmarks] == [("step 1", 2)]
    assert [(job.name, job.cases) for job in result.jobs] == [("step 1: mpi on 2 ranks", ())]
    assert load_run(Path("run")) == result


def test_a_nested_plan_that_leaves_a_case_undone_has_failed():
    inner = []

    async def forgetful(runner):
        runner.emit(events.CasesPlanned(suite="suite", ids=("a",)))

    async def outer(runner):
        inner.append(await runner.run_nested(forgetful, "step"))

    assert run_work(outer).verdict == "no_verdict"
    assert inner[0].verdict == "failed"
