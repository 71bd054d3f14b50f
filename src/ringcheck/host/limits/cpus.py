"""How many CPUs this process can keep busy."""

import os

from ringcheck.host.limits.cgroups import cgroup_dirs
from ringcheck.host.system_files import read_numbers


def usable_cpus() -> int:
    """The affinity mask, capped by the quota. That rounds down: throttling spoils timings."""
    allowed, quota = allowed_cpus(), cpu_quota()
    return allowed if quota is None else max(1, min(allowed, int(quota)))


def allowed_cpus() -> int:
    return len(os.sched_getaffinity(0))


def cpu_quota() -> float | None:
    """The tightest cgroup quota, in CPUs."""
    settings = (
        read_numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in cgroup_dirs("cpu")
    )
    return min((pair[0] / pair[1] for pair in settings if len(pair) == 2), default=None)
