"""The workers of a run, and the GPUs that each gets."""

from pathlib import Path

import pytest

from ringcheck.model.launch.command import Command
from ringcheck.model.launch.machine import Gpu
from ringcheck.runner.slots import Needs, Slots, default_workers
from ringcheck.suites.suite import Suite, for_worker
from ringcheck.suites.test.options import parse_worker_caps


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
