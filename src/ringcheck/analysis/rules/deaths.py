"""Processes that a signal ended for a fault of their own, as each launcher reports it.

SIGABRT and SIGTERM are not here: they are how a rank gives up, and how the others are ended.
"""

from typing import NamedTuple

from ringcheck.analysis.rules.patterns import HOST, LOCAL_RANK, PID, RANK, shell_report, shell_signs
from ringcheck.analysis.rules.rule import Blame, Depth, Rule


class _Signal(NamedTuple):
    number: int
    name: str
    words: str  # as shells and srun print it
    fate: str
    advice: str


class _Report(NamedTuple):
    signs: tuple[str, ...]
    pattern: str  # <signal> stands for the signal's number, name or words, and <words> for the last
    who: str
    blames: Blame = Blame.NAMED
    above: int = 0
    below: int = 0
    lists_all: bool = False  # also the ranks that it killed itself
    code: str = "rank_died"


_KILL = _Signal(
    9,
    "SIGKILL",
    "Killed",
    "was killed (signal 9), as the kernel does when the host's memory runs out",
    "look for the out-of-memory killer in dmesg there; if it struck, use less host memory or ask "
    "for more",
)
_SIGNALS = (
    _KILL,
    _Signal(
        7,
        "SIGBUS",
        "Bus error",
        "died of a bus error (signal 7), as happens when /dev/shm is full",
        "see `df /dev/shm`, and enlarge it: in Docker with --shm-size or --ipc=host",
    ),
    _Signal(
        11,
        "SIGSEGV",
        "Segmentation fault",
        "crashed with a segmentation fault (signal 11)",
        "find the place with a core dump or PYTHONFAULTHANDLER=1, and look for mixed versions of "
        "that library",
    ),
    _Signal(
        4,
        "SIGILL",
        "Illegal instruction",
        "died of an illegal instruction (signal 4)",
        "build the program and its libraries for that host's CPU, without -march=native",
    ),
    _Signal(
        8,
        "SIGFPE",
        "Floating point exception",
        "died of a division by zero (signal 8)",
        "find the place with a core dump",
    ),
)

_GAP = r"(?: |\n(?:.*[:\]] ?)?)"  # a space, or a line break and a prefix
_REPORTS = (
    _Report(  # Open MPI 5 wraps this line anywhere
        ("noticed that process rank",),
        rf"rank {RANK} with PID \d+ on node {HOST} exited on signal <signal>".replace(" ", _GAP),
        "rank {rank} on {host}",
        below=1,
    ),
    _Report(
        ("srun: error",), rf"{HOST}: task {RANK}: <signal>", "rank {rank} on {host}", lists_all=True
    ),
    _Report(
        ("srun: error",),
        rf"{HOST}: tasks (?P<ranks>[\d,-]+): <signal>",
        "each of the ranks {ranks} on {host}",
        lists_all=True,
    ),
    _Report(
        ("exitcode  : -",),
        rf"Root Cause(?s:.*)host +: {HOST}\n.*rank +: {RANK} .*\n.*: -<signal> \(pid: {PID}",
        "rank {rank} on {host}",
        above=5,
    ),
    _Report(
        ("failed (exitcode: -",),
        rf"exitcode: -<signal>\) local_rank: {LOCAL_RANK} \(pid: {PID}",
        "local rank {local_rank} (process {pid})",
    ),
    _Report(
        ("terminated with signal",),
        rf"process {LOCAL_RANK} terminated with signal <signal>",
        "local rank {local_rank}",
    ),
    _Report(("exits with return code",), r"return code = -<signal>", "a rank", Blame.HOST),
    _Report(("died, exit code",), rf"pid {PID} died, exit code: -<signal>", "process {pid}"),
    _Report(("died with <Signals",), r"Signals\.<signal>", "a rank", Blame.HOST),
    _Report(
        ("Forcefully terminating all other",),
        rf"PID {PID} terminated with code -<signal>",
        "process {pid}",
    ),
    _Report(  # a wrapper script passed on how its program had ended
        ("Process name: [[",),
        rf"\],{RANK}\]\n.*Exit code: +(?=1\d\d)<signal>",
        "rank {rank}",
        below=1,
    ),
    _Report(
        ("died from signal",),
        rf"{HOST}: rank {RANK} died from signal <signal>",
        "rank {rank} on {host}",
    ),
    _Report(
        ("RUNNING AT",),
        rf"(?:RANK {RANK} )?PID {PID} RUNNING AT {HOST}\n.*(?:EXIT CODE|BY SIGNAL): <signal>",
        "process {pid} on {host}",
        below=1,
        lists_all=True,
    ),
    # These do not say that the process was a rank.
    _Report(
        ("Caught signal", "] Signal: ", "Fatal Python error", "received at time"),
        r"(?:Caught signal|\] Signal:|Python error:|\*\*\*) <signal>",
        "a process",
        Blame.RANK,
        code="program_failed",
    ),
    _Report(
        shell_signs(signal.words for signal in _SIGNALS),
        shell_report("<words>"),
        "the program",
        Blame.HOST,
        lists_all=True,
        code="program_failed",
    ),
)
_BEFORE_A_CLEAN_UP = ("collective_timeout", "time_limit", "call_returned", "ended_by_launcher")


def _rule(report: _Report, signal: _Signal) -> Rule:
    spellings = rf"(?:{signal.number}|{128 + signal.number}|{signal.name}|{signal.words})\b"
    of_a_rank = report.code == "rank_died"
    may_be_clean_up = report.lists_all and signal is _KILL
    family = "crash" if not of_a_rank else "" if signal is _KILL else "rank_crashed"
    return Rule(
        report.code,
        report.signs,
        f"{report.who} {signal.fate}",
        signal.advice,
        report.pattern.replace("<signal>", spellings).replace("<words>", signal.words),
        Depth.FAULT,
        report.blames,
        fatal=True,
        above=report.above,
        below=report.below,
        family=family,
        follows=_BEFORE_A_CLEAN_UP if may_be_clean_up else (),
        unless=("rank_died",) if not of_a_rank else ("rank_crashed",) if may_be_clean_up else (),
    )


RULES = tuple(_rule(report, signal) for report in _REPORTS for signal in _SIGNALS)
