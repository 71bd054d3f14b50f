"""Describes this machine for the record."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ringcheck.host.limits.cpus import usable_cpus
from ringcheck.host.system_files import text_if_any
from ringcheck.host.tools import rocm_roots
from ringcheck.model.launch.machine import Gpu, Machine


def describe_machine(gpus: Sequence[Gpu]) -> Machine:
    cpuinfo = text_if_any(Path("/proc/cpuinfo"))
    model = re.search(r"^(?:model name|cpu)\s*: *(\S.*)$", cpuinfo, re.M)
    return Machine(
        hostname=platform.node(),
        system=_system(),
        cpu_model=" ".join(model[1].split()) if model else None,
        cpus=usable_cpus(),
        gpus=tuple(gpus),
        runs_in=_runs_in(cpuinfo),
        rocm_version=rocm_version(),
    )


def _runs_in(cpuinfo: str) -> Literal["container", "vm"] | None:
    marks = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    if "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, marks)):
        return "container"
    return "vm" if re.search(r"^flags\s*:.*\bhypervisor\b", cpuinfo, re.M) else None


def rocm_version() -> str | None:
    """With the build number, where ROCm states one."""
    names = ("version-rocm", "version")
    files = (root / ".info" / name for root in rocm_roots(os.environ) for name in names)
    return next(filter(None, (text_if_any(file).strip() for file in files)), None)


def _system() -> str:
    kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    try:
        return f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {kernel}"
    except (OSError, ValueError):
        return kernel
