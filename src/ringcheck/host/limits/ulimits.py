"""The limits of `ulimit` that a job inherits, and that can end a healthy rank."""

import re
import resource
import signal
from collections.abc import Callable

from ringcheck.model.units import format_size

# How a library reports EFBIG, and how shells and launchers report SIGXFSZ.
FILE_LIMIT_SIGNS = re.compile(
    rb"File too large|File size limit exceeded|signal %d\b" % signal.SIGXFSZ
)
FILE_LIMIT_STATUSES = (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)

_LIMITS: dict[str, tuple[int, Callable[[int], str]]] = {
    "-f": (resource.RLIMIT_FSIZE, lambda size: f"no file over {format_size(size)}"),
    "-t": (resource.RLIMIT_CPU, lambda seconds: f"{seconds:,} s of CPU time"),
    "-v": (resource.RLIMIT_AS, lambda size: f"{format_size(size)} of address space"),
    "-d": (resource.RLIMIT_DATA, lambda size: f"{format_size(size)} of data"),
}


def ulimits_in_force() -> dict[str, str]:
    """Returns a sentence on each limit that is set, by its flag."""
    return {
        flag: f"`ulimit {flag}` allows {describe(value)}"
        for flag, (which, describe) in _LIMITS.items()
        if (value := resource.getrlimit(which)[0]) != resource.RLIM_INFINITY
    }
