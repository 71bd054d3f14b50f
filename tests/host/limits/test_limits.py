import os
import subprocess
import sys

import pytest

from ringcheck.host.limits import cgroups
from ringcheck.host.limits.cpus import usable_cpus
from ringcheck.host.limits.memory import available_memory

MIB = 1 << 20
V2 = "30 20 0:26 / {mount} rw shared:4 - cgroup2 cgroup2 rw"


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Lays out /proc/self and a cgroup mount, on a machine with 64 CPUs."""

    def lay_out(membership, mountinfo, files):
        mount = tmp_path / "cgroup fs"
        for name, text in files.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{text}\n")
        (tmp_path / "cgroup").write_text(membership)
        (tmp_path / "mountinfo").write_text(
            mountinfo.format(mount=str(mount).replace(" ", r"\040"))
        )
        monkeypatch.setattr(cgroups, "_PROC", tmp_path)
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))

    return lay_out


def test_real_affinity():
    code = "from ringcheck.host.limits.cpus import usable_cpus; print(usable_cpus())"
    one = {min(os.sched_getaffinity(0))}
    output = subprocess.check_output(
        [sys.executable, "-c", code], preexec_fn=lambda: os.sched_setaffinity(0, one)
    )
    assert output == b"1\n"


@pytest.mark.parametrize(
    ("parent", "own", "usable"),
    [("max", "max", 64), ("350000", "max", 3), ("800000", "50000", 1), ("max", "9900000", 64)],
)
def test_the_tightest_v2_quota_counts(kernel, parent, own, usable):
    kernel("0::/a/b:c", V2, {"a/cpu.max": f"{parent} 100000", "a/b:c/cpu.max": f"{own} 100000"})
    assert usable_cpus() == usable


@pytest.mark.parametrize("group", ["/docker/abc/job", "/"])
def test_v1_quota_in_a_container(kernel, group):
    mounts = (
        "1 0 0:1 /docker/abc {mount}/cpuset rw - cgroup cgroup rw,cpuset\n"
        "2 0 0:2 /docker/abc {mount}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n" + V2
    )
    files = {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}
    files |= {"cpu/job/cpu.cfs_quota_us": -1, "cpu/job/cpu.cfs_period_us": 100000}
    kernel(f"3:cpuset:/\n2:cpu,cpuacct:{group}\n0::/", mounts, files)
    assert usable_cpus() == 4


def test_no_cgroups(kernel):
    kernel("", "", {})
    assert usable_cpus() == 64
    assert available_memory() > 100 * MIB


def test_v2_memory_leaves_out_what_cannot_be_dropped(kernel):
    stat = f"anon {30 * MIB}\nshmem {10 * MIB}\ninactive_file {15 * MIB}\nactive_file {5 * MIB}"
    files = {"a/memory.max": 100 * MIB, "a/memory.current": 60 * MIB, "a/memory.stat": stat}
    kernel("0::/a/b", V2, {**files, "a/b/memory.max": "max", "a/b/memory.current": MIB})
    assert available_memory() == 60 * MIB


def test_v1_memory(kernel):
    files = {
        "memory.limit_in_bytes": 9223372036854771712,
        "job/memory.limit_in_bytes": 100 * MIB,
        "job/memory.usage_in_bytes": 90 * MIB,
        "job/memory.stat": f"inactive_file {MIB}\ntotal_inactive_file {20 * MIB}",
    }
    kernel("4:memory:/job", "1 0 0:1 / {mount} rw - cgroup cgroup rw,memory", files)
    assert available_memory() == 30 * MIB
