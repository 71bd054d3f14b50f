"""Real PyTorch on a real NVIDIA GPU, with another NCCL than its wheel's."""

import hashlib
import os
import sys
from importlib.util import find_spec

import pytest

from ringcheck.library.find.installed import find_installed
from ringcheck.library.find.versions import nccl_version
from support.bench import only_error
from support.cli import read_result, ringcheck
from support.libraries import faulty_nccl, real_nccl

pytestmark = pytest.mark.gpu


@pytest.fixture
def copies():
    """The wheel's NCCL, and the system's."""
    real_nccl()
    found = [path.resolve() for path in find_installed("nccl")]
    wheels = [path for path in found if path.match("*-packages/nvidia/*/lib/*")]
    others = [path for path in found if path.match("/usr/lib*/*/*") or path.match("/usr/lib*/*")]
    others = others or [path for path in found if path not in wheels]
    if not (find_spec("torch") and wheels and others):
        pytest.skip("needs a PyTorch wheel for CUDA, and a second NCCL")
    return wheels[0], others[0]


def builtin(*arguments, **options):
    shared = ("--test-scope", "builtin", "--share-gpu", "--python", sys.executable)
    ringcheck("torch", *shared, *arguments, "--out", "run", **options)
    return read_result("run")


def test_two_ranks_run_on_the_library_that_was_named(copies):
    _, other = copies
    result = builtin("--library", other)
    assert {case["status"] for case in result["cases"]} == {"passed"}
    expected = {
        "path": str(other),
        "sha256": hashlib.sha256(other.read_bytes()).hexdigest(),
        "version": f"NCCL {nccl_version(other, os.environ)}",
    }
    ranks = [rank for job in result["jobs"] for rank in job["ranks"]]
    assert {rank["rank"] for rank in ranks} == {0, 1}
    assert all(rank["libraries"] == [expected] for rank in ranks)


def test_the_overlay_takes_the_place_of_the_wheels_copy(copies):
    one_test = ("--test", "test_all_reduce[sum-float32]", "--inject", "overlay")
    ranks = builtin("--library", copies[1], *one_test)["jobs"][-1]["ranks"]
    assert [[used["path"] for used in rank["libraries"]] for rank in ranks] == [
        [str(copies[1])]
    ] * 2


def test_without_injection_the_wheels_copy_is_named(copies):
    wheel, other = copies
    one_test = ("--test", "test_all_reduce[sum-float32]", "--inject", "none")
    env = {"LD_LIBRARY_PATH": f"{other.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}
    result = builtin("--library", other, *one_test, env=env, expect=1)
    assert [case["status"] for case in result["cases"]] == ["passed"]
    assert only_error(result)["code"] == "wrong_library"
    assert str(wheel) in result["reason"]


def test_wrong_sums_fail(copies):
    faulty = faulty_nccl(copies[0])
    one_test = ("--test", "test_all_reduce[sum-float32]")
    result = builtin("--library", faulty, *one_test, env={"FAULT": "dropped_tail"}, expect=1)
    assert "all_reduce gave wrong values in 1 of 1,031 elements" in result["cases"][0]["reason"]
    assert [finding["code"] for finding in result["findings"]] == ["partial_library"]
