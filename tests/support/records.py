"""Run directories written event by event, as a runner would, and text that tries to be code."""

import secrets
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row
from ringcheck.model.launch.machine import Machine
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.results.record import load_run

HOSTILE = (
    "=cmd()|' [bold] <script>window.hit=1</script><img src=x onerror=hit=1> ]]> \x00 | `a` **b**"
    " [c](http://d.invalid) <!channel> =?utf-8?q?=0ABcc:_x?= ##[error]e\r\nBcc: f@g.invalid\n"
    "::error::h\n```\n# i \x1b[31m\u2028"
)


def write_run(directory, *middle, end=True, link=None, command="test", **settings):
    machine = Machine(hostname="node1", system="Linux", cpu_model=None, cpus=2, gpus=())
    info = events.RunInfo(
        id=f"20260101-000000-{secrets.token_hex(4)}",
        command=command,
        command_line=f"ringcheck {command}",
        started=datetime(2026, 1, 1, tzinfo=timezone.utc),
        ringcheck_version="0.1.0",
        machine=machine,
        environment={},
        settings=settings,
        link=link,
    )
    last = [events.RunEnded(at=9.0) if end is True else end] if end else []
    listed = [events.RunStarted(format=events.FORMAT, run=info), *middle, *last]
    (Path(directory) / "logs").mkdir(parents=True, exist_ok=True)
    Path(directory, "events.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(listed))
    return load_run(directory)


def case(id, status="passed", suite="unit", **fields):
    return events.CaseEnded(case=Case(id=id, suite=suite, status=status, **fields))


def job(id, start=0.0, end=1.0, worker=1, **fields):
    log = fields.pop("log", f"logs/{id:04}-unit.log")
    started = events.JobStarted(job=id, name="unit", at=start, worker=worker, log=log, **fields)
    return [started, *([events.JobEnded(job=id, at=end, exit_status=0)] if end else [])]


def sweep(index=0, sizes=(1024, 4096, 1 << 20), scale=1.0, wrong_at=None, **fields):
    """An all_reduce of 10 us and 100 GB/s, times `scale`."""
    fields = {"collective": "all_reduce", "ranks": 2, **fields}
    yield events.BenchmarkStarted(index=index, benchmark=Benchmark(**fields))
    for size in sizes:
        cell = Measurement.from_time(size, scale * (10 + size / 1e5), 1, int(size == wrong_at))
        yield events.RowMeasured(index=index, row=Row(size, "float", "sum", 0, cell, cell))
    yield events.BenchmarkEnded(index=index, verdict="wrong" if wrong_at else "ok")


def hostile_run(directory, **options):
    """HOSTILE in every place that takes other people's text."""
    text = HOSTILE
    finding = Finding(code=text, message=text, advice=text, evidence=Evidence(text, 1, text))
    return write_run(
        directory,
        *job(1, suite=text, cases=(text,), log=text),
        *job(2),
        case(text, "failed", text, reason=text, output=text, rerun=text, job=1),
        *sweep(0, case=text, variant=text, devices=(text,)),
        *sweep(1, case=text, variant="other"),
        events.FindingMade(finding=finding),
        **{"note": text, **options},
    )
