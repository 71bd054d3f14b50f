"""Pieces of patterns that several subjects share."""

from collections.abc import Iterable

RANK = r"(?P<rank>\d{1,9})"
OTHER_RANK = r"(?P<rank2>\d{1,9})"
LOCAL_RANK = r"(?P<local_rank>\d{1,9})"
PID = r"(?P<pid>\d{1,9})"
HOST = r"(?<![\w.-])(?P<host>\w(?:[\w.-]*\w)?)"
BUS = r"(?P<bus>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.\d)?)"
ERRNO = r"(?P<errno>\d{1,3})\b"
# NCCL writes `host<port>`, and puts the interface after a link-local address.
PEER = r"(?P<peer>[\w.:-]+)(?:%[\w.-]+)?<\d+>"

# The text of a warning of NCCL, of an error of RCCL, or of the last error of either.
LIBRARY_SAYS = r"(?: NCCL WARN |\[FATAL ERROR\]: ?)"
QUOTE = rf"{LIBRARY_SAYS}(?P<what>.+)"

# The start of a line, or the end of a rank's, a pod's or a clock's prefix.
_START = r"(?:^\W*|^\s*\d+: |\](?:<std\w+>)?:? ?|\d\d:\d\d:\d\d\S*(?: \d{4}| std\w+ [FP])?\s)"
_BEFORE_A_CORE = r"\b(?=[\w/ ]{6,30}\(core d)"
# Job scripts end their own monitors, but `all_reduce_perf | tail` is none.
_MONITOR = r"\b(?:\w+-smi|dcgmi|sleep|tail|watch|[iv][om]stat)(?![\w/.-])"
NO_MONITOR = rf"(?!(?:(?!\||core dumped|\w_perf|osu_).)*{_MONITOR})"


def shell_report(signals: str) -> str:
    """How a shell or srun says that one of `signals`, in their words, ended a program."""
    return (
        rf"(?:{_START}|line \d+: +\d+ |\[\d+\][+-]? +|tasks? [\d,-]+: |{_BEFORE_A_CORE})"
        rf"(?P<how>{signals})(?=\s*$| *\(core d|: \d+\s*$|  |(?<=exception)|(?<=ded)){NO_MONITOR}"
    )


def shell_signs(signals: Iterable[str]) -> tuple[str, ...]:
    """The first two words of each, since bash leaves no space after a long one."""
    return tuple(" ".join(words.split()[:2]) for words in signals)
