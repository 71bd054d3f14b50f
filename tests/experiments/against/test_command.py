"""`ringcheck bench --against`."""

import math
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from ringcheck import compare
from ringcheck.bench.builtin.engine import Engine
from ringcheck.experiments.against import plan
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.bench.engine import Measured
from support.bench import bench, bench_here, only_error
from support.experiments import statuses
from support.libraries import faulty_mpi, faulty_nccl, rccl_double, slow_mpi

MPICH = Path(sys.prefix) / "lib" / "libmpi.so.12"
ONE_CALL = ("--min-bytes", "4K", "--max-bytes", "4K", "--iters", 1, "--warmup-iters", 0)


def test_a_slower_build_of_a_real_library_is_caught():
    # The plain threshold makes this hold on a busy machine too.
    flags = ("--against", MPICH, "--launches", 2, "--tolerance", "100%", *ONE_CALL)
    result = bench_here("--library", slow_mpi(), *flags, expect=1)
    assert "slower at 4 KiB" in result["reason"]
    first, second = result["jobs"][2:4]
    assert max(first["started"], second["started"]) < min(first["ended"], second["ended"])
    assert statuses(result)["all_reduce_float_sum"] == "failed"
    [library] = [d for d in result["comparisons"][0]["differences"] if d["name"] == "library"]
    assert "libmpi" in library["baseline"]
    assert "libslow" in library["candidate"]
    assert compare("run@baseline", "run", tolerance=1).reason == result["reason"]


def test_each_burst_is_sent_to_the_cores_of_the_one_before(monkeypatch):
    bursts, ask = [], Engine.ask

    async def note(engine, request, kind, *rest):
        replies = await ask(engine, request, kind, *rest)
        if kind is Measured and not request(0).stays_awake:
            bursts.append(([request(0).core, request(1).core], [each.core for each in replies]))
        return replies

    monkeypatch.setattr(Engine, "ask", note)
    flags = ("--against", MPICH, "--launches", 1, "--tolerance", "999999%", "--ranks", 2)
    bench_here(*flags, *ONE_CALL)
    assert len(bursts) >= 4
    for (_, left), (sent, _) in pairwise(bursts):
        assert None not in left
        assert sent == (left if left[0] != left[1] else [None, None])


def test_wrong_values_end_a_live_comparison_at_once():
    flags = ("--library", faulty_mpi(), "--against", MPICH, *ONE_CALL)
    result = bench_here(*flags, env={"FAULT": "untouched"}, expect=1)
    assert result["reason"].startswith("candidate: ")
    assert (len(result["jobs"]), result["comparisons"]) == (1, [])


def test_a_build_against_itself_gets_a_warning():
    flags = ("--against", MPICH, "--launches", 1, "--tolerance", "999999%", "--ranks", 1)
    codes = [finding["code"] for finding in bench(*flags, *ONE_CALL)["findings"]]
    assert "same_library" in codes


def codes(result):
    return {finding["code"]: finding for finding in result["findings"]}


@pytest.fixture
def doubles(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "1")
    return ("--ranks", 1, "--library", faulty_nccl(rccl_double()), "--against", rccl_double())


def test_later_launches_measure_only_what_is_undecided(doubles, monkeypatch):
    looks = iter([frozenset({("all_reduce_float_sum", 16)}), frozenset()])
    monkeypatch.setattr(plan, "undecided_rows", lambda _: next(looks))
    monkeypatch.setattr(plan, "LOOKS_AFTER", (3, 4, 9))
    monkeypatch.setattr(Criteria, "max_detectable", math.inf)  # however busy the machine is
    result = bench_here(*doubles, "--max-bytes", 32, "--margin", "999999%", "--budget", 3600)
    timed = [each for each in result["benchmarks"] if each["variant"] == "candidate"]
    assert [[row["bytes"] for row in each["rows"]] for each in timed] == [[8, 16, 32]] * 3 + [[16]]
    sizes = result["comparisons"][0]["curves"][0]["sizes"]
    assert [size["baseline"]["launches"] for size in sizes] == [3, 4, 3]
    assert set(statuses(result).values()) == {"passed"}


def test_a_spent_budget_ends_it_after_the_first_look(doubles, monkeypatch):
    monkeypatch.setattr(plan, "undecided_rows", lambda _: frozenset({("all_reduce_float_sum", 8)}))
    flags = ("--max-bytes", 8, "--sensitivity", "0.0001%", "--budget", 0.001)
    monkeypatch.setattr(plan, "_is_blind", lambda _: False)
    result = bench_here(*doubles, *flags, "--margin", "999999%", expect=3)
    assert result["reason"].startswith("too noisy to show")
    assert len(result["jobs"]) == 2 + 2 * 4


ONCE = ("--launches", 1, "--tolerance", "999999%", *ONE_CALL)


def test_sides_that_do_not_fit_together_are_launched_apart(doubles):
    result = bench_here(*doubles, *ONCE, env={"DOUBLE_FREE_BYTES": (512 << 20) + 10_000})
    note = codes(result)["separate_launches"]
    assert (note["severity"], "do not fit in memory together" in note["message"]) == ("note", True)
    first, second = result["jobs"][-2:]
    assert first["ended"] <= second["started"]


def test_a_gpu_that_takes_one_process_at_a_time_gets_separate_launches(doubles):
    result = bench_here(*doubles, *ONCE, env={"DOUBLE_EXCLUSIVE": Path("lock").absolute()})
    assert codes(result)["separate_launches"]["severity"] == "warning"
    assert {each["verdict"] for each in result["benchmarks"]} == {"ok"}


def test_a_side_that_fails_in_its_turns_fails_the_comparison():
    flags = ("--library", faulty_mpi(), "--against", MPICH, *ONE_CALL, "--iters", 20)
    result = bench_here(*flags, env={"FAULT": "late_crash"}, expect=1)
    assert (only_error(result)["code"], result["comparisons"]) == ("rank_died", [])
    assert (statuses(result)["candidate.1"], statuses(result)["baseline.1"]) == ("failed", "passed")


def test_a_library_that_stops_working_after_the_first_burst_is_caught():
    # A probe or a first burst makes six calls here.
    flags = ("--library", faulty_mpi(), "--against", MPICH, *ONCE, "--ranks", 1)
    result = bench_here(*flags, env={"FAULT": "tires"}, expect=1)
    assert (only_error(result)["code"], result["comparisons"]) == ("wrong_values", [])
    assert statuses(result)["candidate.probe"] == "passed"


def test_a_crash_at_the_first_start_together_is_not_excused(doubles):
    result = bench_here(*doubles, *ONCE, env={"FAULT": "second_start"}, expect=1)
    assert result["reason"].startswith("candidate: it failed to start in one of two attempts")
    assert "separate_launches" not in codes(result)
