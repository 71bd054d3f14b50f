"""No command passes on the GPUs that are left when one is lost or cut off."""

from pathlib import Path

import pytest

from support.bench import only_error
from support.cli import read_result, ringcheck
from support.libraries import rccl_double
from support.needs import ROOT, python_packages
from support.ranks import write_tests

TINY = ("--max-bytes", 64, "--min-bytes", 64, "--iters", 1)
LOST = "NVIDIA GPU 2 does not answer: GPU is lost"
NEEDS_FOUR = """
import pytest
def test_alone(): pass
def test_on_four(): pytest.skip("needs 4 GPUs")
"""


@pytest.fixture
def run(driver_dir):
    """Runs a command where NVML shows these cards, and returns its output and its result."""

    def run(*args, cards="hhlh", expect=1, **env):
        env = {"NUM_GPUS": "", "FAKE_GPUS": cards, "LD_LIBRARY_PATH": driver_dir, **env}
        done = ringcheck(*args, "--out", "run", env=env, expect=expect)
        return done.stderr if expect == 2 else read_result("run")

    return run


def gpu_problems(result):
    return [(f["severity"], f["message"]) for f in result["findings"] if f["code"] == "gpu_problem"]


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"cards": "hhlh"}, LOST),
        ({"cards": "hl"}, "GPU 1 does not answer"),  # which would leave a check on one GPU
        ({"cards": "hrh"}, "GPU 1 does not answer"),
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, LOST),
        ({"cards": "hhhh", "CUDA_VISIBLE_DEVICES": "0,1,9,3"}, "sees 2 of 4 GPUs"),
        ({"cards": "hhhh", "CUDA_VISIBLE_DEVICES": "0-3"}, "sees 1 of 4 GPUs"),
        ({"cards": "hh", "CUDA_VISIBLE_DEVICES": "0,1,2"}, "3 GPUs, but the runtime has only 2"),
        ({"NUM_GPUS": 4}, LOST),
    ],
)
def test_a_bench_of_all_gpus_fails(run, machine, words):
    result = run("bench", "--library", rccl_double(), *TINY, **machine)
    assert only_error(result)["code"] == "gpu_problem"
    assert words in result["reason"]


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_a_list_of_amd_gpus_that_is_cut_short_fails(run, script, variable):
    agents = "".join(f"Agent {n}\n  Name: gfx942\n  Device Type: GPU\n" for n in range(4))
    script("rocm/bin/rocminfo", f"printf '{agents}*** Done ***'")
    machine = {"cards": "", "ROCM_PATH": Path("rocm").absolute(), variable: "0,1,9,3"}
    result = run("bench", "--library", rccl_double(), *TINY, **machine)
    assert f"{variable}=0,1,9,3 has an invalid" in result["reason"]


@pytest.mark.parametrize(
    ("flags", "env"),
    [(("--ranks", 2), {}), ((), {"NUM_GPUS": 2}), ((), {"CUDA_VISIBLE_DEVICES": "0,1"})],
)
def test_a_bench_that_does_not_count_on_it_warns(run, flags, env):
    result = run("bench", "--library", rccl_double(), *TINY, *flags, expect=0, **env)
    assert gpu_problems(result) == [("warning", LOST)]


def test_losing_every_gpu_does_not_leave_a_pass_on_the_cpu(run):
    assert "GPU is lost" in run("bench", *TINY, cards="ll", expect=2)


def test_asking_for_the_lost_gpu_names_it(run):
    assert LOST in run("bench", "--library", rccl_double(), "--ranks", 4, expect=2)


def test_binaries_fail_too(run, script):
    table = (ROOT / "tests/recorded/perf/one_rank.log").read_text()
    Path("table").write_text(table)
    script("bin/all_reduce_perf", "cat table")
    assert "GPU is lost" in run("bench", "--bin-dir", "bin", cards="hl")["reason"]


def test_a_comparison_of_two_builds_fails_too(run):
    library = rccl_double()
    assert LOST in run("bench", "--library", library, "--against", library, *TINY)["reason"]


def test_torch_fails_too(run):
    python_packages("torch")
    write_tests("pytorch/test/distributed/test_c10d_nccl.py", NEEDS_FOUR)
    result = run("torch", "--pytorch-src", "pytorch", "--test-scope", "all")
    assert gpu_problems(result) == [("error", LOST)]


def test_tests_fail_if_one_was_skipped(run):
    tests = ("test", "--pytest", write_tests("test_gpus.py", NEEDS_FOUR))
    assert gpu_problems(run(*tests)) == [("error", LOST)]
    assert gpu_problems(run(*tests, "--filter", "*alone", expect=0)) == [("warning", LOST)]
