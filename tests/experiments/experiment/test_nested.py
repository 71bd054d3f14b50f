"""An experiment as a step of another plan."""

from pathlib import Path

from ringcheck.cli.bench_options import EngineFlags, MatrixFlags
from ringcheck.cli.options import LaunchFlags
from ringcheck.experiments.experiment.plan import ExperimentOptions, plan_experiment
from ringcheck.formats.experiment import read_experiment
from ringcheck.model.bench.comparison import Criteria
from support.plans import run_work


def test_one_plan_runs_twice_within_another_and_each_result_is_its_own(replay):
    Path("e.yaml").write_text("variants: [{name: a, env: {SLOW: 2}, expect: {time: not slower}}]")
    binaries = Path("tree/third_party/nccl-tests/build")
    how = EngineFlags(bin_dir=binaries, ranks=4, launch=LaunchFlags())
    request = how.request(MatrixFlags(min_bytes=1 << 20, max_bytes=1 << 20).matrix(None))
    options = ExperimentOptions(request=request, criteria=Criteria(), launches=3, seed=0)
    plan, results = plan_experiment(read_experiment(Path("e.yaml")), options), []

    async def twice(runner):
        for name in ("first", "second"):
            results.append(await runner.run_nested(plan.run, name))

    outer = run_work(twice)
    assert (outer.cases, outer.findings, outer.variants) == ((), (), ())
    assert [each.variant for each in outer.benchmarks].count("second: a") == 3
    assert [result.verdict for result in results] == ["failed", "failed"]
    for result in results:
        assert [variant.name for variant in result.variants] == ["baseline", "a"]
        assert result.comparisons[0].curves[0].sizes[0].candidate.launches == 3
