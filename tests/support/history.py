"""Runs to fill a history with, and a real server to send them to."""

from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from itertools import count

import httpx

from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row, Timing
from ringcheck.model.launch.machine import Machine
from ringcheck.model.run.cases import Case
from ringcheck.model.run.events import FORMAT, RunInfo
from ringcheck.model.run.result import RunResult
from support.cli import start_ringcheck

SIZES = (1 << 10, 1 << 20, 1 << 30)
TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}

_numbers = count()


def make_run(
    slowdown=1.0, *, sizes=SIZES, verdict="passed", env=None, host="node1", cases=None, **benchmark
):
    """Each is a minute younger than the one before. `slowdown` may be a mapping by size."""
    number = next(_numbers)
    factors = slowdown if isinstance(slowdown, dict) else dict.fromkeys(sizes, slowdown)
    cells = {
        size: Measurement.from_time(size, (10 + size / 1e5) * factors.get(size, 1), 1.75, 0)
        for size in sizes
    }
    described = {
        "collective": "all_reduce",
        "ranks": 8,
        "verdict": "ok",
        "engine": "nccl",
        "library_version": "2.28.3",
        "hosts": (host,),
        "devices": ("NVIDIA H100",),
        "shared_gpu": False,
        "timing": Timing(iters=20, warmup_iters=1, graph_launches=0, rank_time="average"),
        "rows": tuple(Row(size, "float", "sum", 0, cell, cell) for size, cell in cells.items()),
    }
    statuses = {"all_reduce_float_sum": "passed"} if cases is None else cases
    run = RunInfo(
        id=f"run-{number}",
        command="bench" if cases is None else "test",
        command_line="ringcheck",
        started=datetime(2024, 1, 1, tzinfo=timezone.utc) + timedelta(minutes=number),
        ringcheck_version="0",
        machine=Machine(hostname=host, system="Linux", cpu_model="EPYC", cpus=4, gpus=()),
        environment=env or {},
        settings={},
    )
    return RunResult(
        format=FORMAT,
        verdict=verdict,
        reason="a reason",
        signal=None,
        seconds=1.0,
        run=run,
        cases=tuple(Case(id=id, suite="suite", status=s) for id, s in statuses.items()),
        benchmarks=(Benchmark(**described | benchmark),) if cases is None else (),
        findings=(),
        jobs=(),
    )


@contextmanager
def serving(home):
    """A client with the token; its `process` is the server's, and its `url` the address."""
    env = {"RINGCHECK_HOME": home, "API_KEY": TOKEN}
    with start_ringcheck("serve", "--port", 0, env=env) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            with httpx.Client(base_url=url, headers=BEARER, timeout=120) as client:
                client.process, client.url = process, url
                yield client
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
