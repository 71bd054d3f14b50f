"""Describes this host for the record."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

from ringcheck.host.cgroups import read_text
from ringcheck.host.cpus import usable_cpus
from ringcheck.model.machine import Gpu, Machine


def describe_machine(gpus: Sequence[Gpu]) -> Machine:
    model = re.search(r"^(?:model name|cpu)\s*: *(\S.*)$", read_text(Path("/proc/cpuinfo")), re.M)
    return Machine(
        hostname=platform.node(),
        system=_system(),
        cpu_model=" ".join(model[1].split()) if model else None,
        cpus=usable_cpus(),
        gpus=tuple(gpus),
    )


def _system() -> str:
    kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    try:
        return f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {kernel}"
    except (OSError, ValueError):
        return kernel
