"""A run in the terms of TheRock's results API."""

import hashlib
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ringcheck.model.bench.benchmarks import Benchmark, average_busbw
from ringcheck.model.bench.collectives import NO_OP
from ringcheck.model.bench.series import Series
from ringcheck.model.run.cases import FAILING_THE_RUN, PASSING, Case
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import tally
from ringcheck.store.series import is_a_measure, keyed_series

_Json = dict[str, Any]

_ENVIRONMENTS = {None: "bm", "vm": "vm", "container": "docker"}
_MAX_NAMED = 20  # cases that did not pass, in a suite's log


@dataclass(frozen=True)
class Score:
    """One series as that API knows it: a name and its average bus bandwidth."""

    test_name: str
    sub_test_name: str
    series: Series
    # Of hardware, settings and sizes: an average means nothing beside one over other sizes.
    fingerprint: str

    @property
    def benchmark(self) -> Benchmark:
        return self.series.benchmark

    @property
    def busbw(self) -> float | None:
        return average_busbw(self.series.rows) if is_a_measure(self.benchmark) else None


def scores_of(result: RunResult) -> Iterator[Score]:
    for key, series in keyed_series(result.run, result.benchmarks):
        sizes = sorted({row.bytes for row in series.rows})
        yield Score(
            test_name=(series.benchmark.engine or "unknown").removesuffix("-tests"),
            # TheRock names an operation even where a collective has none, and its default is sum.
            sub_test_name=series.id_with("sum" if series.op in (None, NO_OP) else series.op),
            series=series,
            fingerprint=hashlib.sha256(f"{key.id}{sizes}".encode()).hexdigest()[:16],
        )


def _gpu_name(result: RunResult) -> str | None:
    """What the ranks ran on, which on a login node is not what this machine has."""
    measured = (device for benchmark in result.benchmarks for device in benchmark.devices)
    return next(measured, None) or next((gpu.name for gpu in result.run.machine.gpus), None)


def make_payload(result: RunResult) -> _Json:
    run, machine = result.run, result.run.machine
    results = list(_benchmark_results(result))
    results += _suite_results(result, measured=bool(results))
    return {
        "test_environment": _ENVIRONMENTS[machine.runs_in],
        "bm_config": {
            "os_name": machine.system or "Unknown",
            "cpu_model_name": machine.cpu_model or "Unknown",
            "cpu_cores": max(machine.cpus, 1),
            "hostname": machine.hostname,
            "ngpu": len(machine.gpus),
            "gpu_name": _gpu_name(result) or "Unknown",
        },
        "build_info": {"rocm_version": machine.rocm_version or "Unknown"},
        "deployment_info": {
            "test_deployed_by": os.environ.get("DEPLOYED_USER", ""),
            "test_deployed_on": run.started.isoformat(),
            "execution_label": os.environ.get("EXECUTION_LABEL", ""),
            "ci_group": os.environ.get("CI_GROUP", ""),
            "testcase_command": run.command_line,
            "execution_type": "automated" if run.link else "manual",
            "ringcheck_run": run.id,
        },
        "results": results,
    }


def _benchmark_results(result: RunResult) -> Iterator[_Json]:
    """Any PASS can become a last known good, so only a run that passed has one."""
    seconds = {case.id: case.seconds for case in result.cases}
    for score in scores_of(result):
        series, benchmark = score.series, score.benchmark
        yield _result(
            result,
            passed=result.verdict == "passed" and benchmark.verdict == "ok",
            seconds=seconds.get(series.id) or 0.0,
            log=benchmark.reason or result.reason,
            busbw=score.busbw,
            test_name=score.test_name,
            sub_test_name=score.sub_test_name + ("_shared_gpu" if benchmark.shared_gpu else ""),
            ngpu=benchmark.ranks or 0,
            dtype=series.dtype,
            operation=series.op,
            ringcheck_series=score.fingerprint,
        )


def _suite_results(result: RunResult, *, measured: bool) -> Iterator[_Json]:
    """One result for each suite, unless its rows already say that it passed."""
    suites: dict[str, list[Case]] = {}
    for case in result.cases:
        suites.setdefault(case.suite, []).append(case)
    for suite, cases in (suites or {result.run.command: []}).items():
        bad = [case.id for case in cases if case.status in FAILING_THE_RUN]
        if measured and not bad:
            continue
        ran = any(case.status in PASSING for case in cases)
        which = f"; did not pass: {', '.join(bad[:_MAX_NAMED])}" if bad else ""
        yield _result(
            result,
            passed=ran and result.verdict == "passed",
            seconds=sum(case.seconds or 0 for case in cases),
            log=f"{tally(cases)}{which}\nthe run: {result.reason}",
            busbw=None,
            test_name=f"ringcheck_{result.run.command}",
            sub_test_name=suite,
        )


def _result(
    result: RunResult, *, passed: bool, seconds: float, log: str, busbw: float | None, **config: Any
) -> _Json:
    # The API wants a metric with every PASS.
    metrics = [{"metric_name": "execution_time", "score": seconds, "unit": "seconds", "flag": "L"}]
    if busbw is not None:
        metrics = [{"score": busbw, "unit": "GB/s", "flag": "H"}]
    return {
        "test_result": "PASS" if passed else "FAIL",
        "test_start_time": result.run.started.isoformat(),
        "test_execution_time": seconds,
        "test_log": log,
        "test_metrics": metrics if passed or busbw is not None else [],
        "test_config": {
            "python_version": platform.python_version(),
            "environment_dependencies": [],
            **config,
        },
    }
