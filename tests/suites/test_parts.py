"""The engine's pure parts."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ringcheck.model.launch.command import Command
from ringcheck.model.launch.machine import Gpu
from ringcheck.runner.slots import Needs, Slots, default_workers
from ringcheck.suites.globs import glob
from ringcheck.suites.multirank.agreement import check_order
from ringcheck.suites.output import MarkScanner
from ringcheck.suites.request import parse_worker_caps
from ringcheck.suites.suite import Suite
from ringcheck.suites.suite import Test as Listed
from ringcheck.suites.worker_env import for_worker

quickly = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


def gpus(count, architecture="gfx942"):
    return [Gpu(vendor="amd", selector=str(n), architecture=architecture) for n in range(count)]


@pytest.mark.parametrize(
    ("cpus", "architecture", "caps", "workers"),
    [
        (1, "gfx942", [], 1),
        (32, "gfx942", [], 16),
        (256, "gfx942", [], 48),
        (256, "gfx1201", [], 8),
        (256, "gfx1201", ["GFX1201 = 12"], 12),
        (256, "gfx942", ["any=100"], 100),
    ],
)
def test_default_workers(cpus, architecture, caps, workers):
    assert default_workers(cpus, gpus(1, architecture), parse_worker_caps(caps)) == workers


def test_only_amd_workers_redirect_compiler_logs():
    def env_on(gpu):
        suite = Suite("s", "gtest", Path(), Path(), "")
        return for_worker(Command(()), suite, Slots(1, [gpu]).lease(Needs(gpus=1))).env

    amd, nvidia = env_on(*gpus(1)), env_on(Gpu(vendor="nvidia", selector="3"))
    assert (amd["AMD_COMGR_REDIRECT_LOGS"], amd["ROCR_VISIBLE_DEVICES"]) == ("stdout", "0")
    assert "AMD_COMGR_REDIRECT_LOGS" not in nvidia
    assert nvidia["CUDA_VISIBLE_DEVICES"] == "3"


def test_leases_spread_over_gpus_up_to_their_limit():
    slots, one = Slots(8, gpus(2), jobs_per_gpu=2), Needs(gpus=1)
    leases = [slots.lease(one) for _ in range(slots.capacity(one))]

    assert [lease.gpus[0].selector for lease in leases] == ["0", "1", "0", "1"]
    assert slots.lease(one) is None
    assert slots.lease(Needs(gpus=0)).workers == (5,)
    slots.release(leases[1])
    assert slots.lease(Needs(gpus=2)) is None
    assert slots.lease(one) == leases[1]


def test_a_rank_that_collects_a_test_twice_is_named():
    finding = check_order("s", [[Listed("a")], [Listed("a"), Listed("a")]])
    assert "rank 1 has a where rank 0 has no test" in finding.message


@quickly
@given(st.text("ab.*?", max_size=8), st.text("ab.\n", max_size=8))
def test_globs_match_as_the_shell_s_do(pattern, name):
    assert bool(glob(pattern).match(name)) == fnmatchcase(name, pattern)


def test_brackets_in_a_glob_are_plain_and_many_stars_end():
    assert glob("test_x[a-b]*").match("test_x[a-b]")
    assert not glob("*a" * 40 + "*b").match("a" * 200)


@quickly
@given(st.lists(st.sampled_from([b"<1>", b"<22>", b"<", b"x", b"\n"])), st.integers(1, 9))
def test_marks_are_found_however_output_is_cut(pieces, size):
    data, pattern, marks, everything = b"".join(pieces), re.compile(rb"<\d+>"), [], []
    scanner = MarkScanner(
        pattern, lambda m: (marks.append(m[0]), everything.append(m[0])), everything.append
    )
    for start in range(0, len(data), size):
        scanner.feed(data[start : start + size])
    scanner.flush()
    assert (marks, b"".join(everything)) == (pattern.findall(data), data)
