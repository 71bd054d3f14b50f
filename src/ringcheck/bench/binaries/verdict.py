"""Whether a `*_perf` binary did what it was asked. Its exit status alone proves nothing."""

import math
import re
from collections.abc import Iterator, Sequence

from ringcheck.bench.binaries.cases import BinaryCase
from ringcheck.bench.floors import MAX_ROUNDING
from ringcheck.bench.setup import EngineSetup
from ringcheck.model.bench.benchmarks import Benchmark, Row
from ringcheck.model.bench.collectives import COLLECTIVES, NO_OP
from ringcheck.model.bench.dtypes import match_dtype
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.launch.command import describe_exit
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import counted, format_size
from ringcheck.runner.job import Launch
from ringcheck.runner.world import check_hosts

# Extra arguments that change the table. Then only its own header can say what it should hold.
_SETS_TYPE, _SETS_OP = re.compile(r"-d|--data"), re.compile(r"-o|--op")
_SETS_SIZES = re.compile(r"-[befiN]|--(minb|maxb|step|run_c)")
_SETS_CHECK = re.compile(r"-c|--check")


def judge_ending(
    launch: Launch, invocations: Sequence[Invocation], found: Sequence[Finding]
) -> Finding | None:
    """Returns what is wrong with the way it ended, beyond what was `found` in its output."""
    if len(invocations) > 1 and not invocations[0].separate_job:
        code, message = "separate_jobs", "it printed several tables"
    elif any(finding.severity == "error" for finding in found):
        return None
    elif launch.status != 0:
        code, message = "program_failed", f"it {describe_exit(launch.status or -9)}"
    elif not invocations:
        code, message = "program_failed", "it printed no table"
    else:
        return None
    return Finding.of(code, message, evidence=Evidence(str(launch.log_path)))


def find_shortfalls(
    case: BinaryCase,
    benchmark: Benchmark,
    setup: EngineSetup,
    planned_sizes: Sequence[int],
    extra_args: Sequence[str],
    nodes: Sequence[str] = (),
) -> Iterator[tuple[str, str]]:
    """Yields codes and messages, for a table that reads as whole. Its processes ran on `nodes`."""
    if benchmark.ranks is None:
        yield "missing_ranks", "its output does not say how many ranks ran"
    elif benchmark.ranks < setup.ranks:
        yield "missing_ranks", f"it ran on {counted(benchmark.ranks, 'rank')}, not {setup.ranks}"
    else:  # a table has host names, which a scheduler's nodes may share
        hosts = nodes if setup.launcher.node_variable else benchmark.hosts
        found = check_hosts(setup.launcher, setup.placement, hosts, setup.remote)
        yield from [(found.code, found.message)] if found else []

    def ours(pattern: re.Pattern[str]) -> bool:
        return not any(map(pattern.match, extra_args))

    if benchmark.rows and not benchmark.checked and ours(_SETS_CHECK):
        yield NOTHING_TESTED, "it did not check its values; to accept that, add `-- --check 0`"
    if untimed := next((row for row in benchmark.rows if row.bytes and not _is_timed(row)), None):
        yield NOTHING_TESTED, f"it has no valid time at {format_size(untimed.bytes)}"
    reduces = case.collective in COLLECTIVES and COLLECTIVES[case.collective].reduces
    dtypes = (row.dtype for row in benchmark.rows if row.dtype and ours(_SETS_TYPE))
    ops = (row.op for row in benchmark.rows if reduces and ours(_SETS_OP))
    if other := next((name for name in dtypes if match_dtype(name) != case.dtype), None):
        yield "other_work", f"it ran {other}, so this build lacks {case.dtype}"
    elif other := next((name for name in ops if name not in (case.op, NO_OP, None)), None):
        yield "other_work", f"it ran {other}, so this build lacks {case.op}"
    elif ours(_SETS_SIZES) and (
        missing := _missing_sizes(benchmark, planned_sizes, MAX_ROUNDING * setup.ranks)
    ):
        rows = f"{counted(len(missing), 'row')} of {len(planned_sizes)}"
        yield "truncated", f"it left out {rows}, first at {format_size(missing[0])}"


def _is_timed(row: Row) -> bool:
    return any(0 < (cell.time_us or 0) < math.inf for cell in row.measurements())


def _missing_sizes(benchmark: Benchmark, planned: Sequence[int], rounding: int) -> list[int]:
    """Returns the sizes without a row. Each release rounds them down in its own way."""
    measured = sorted(row.bytes for row in benchmark.rows)
    missing = []
    for size in sorted(planned, reverse=True):
        while measured and measured[-1] > size:
            measured.pop()
        if measured and measured[-1] >= size - rounding:
            measured.pop()
        else:
            missing.append(size)
    return missing[::-1]
