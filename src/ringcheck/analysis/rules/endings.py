"""Signs that a process or a job ended badly, most of which do not say why."""

from functools import partial

from ringcheck.analysis.rules.patterns import NO_MONITOR, RANK, shell_report, shell_signs
from ringcheck.analysis.rules.rule import Blame, Depth, Rule
from ringcheck.analysis.rules.sequels import RAISED_MARK, SURVIVED, TRACEBACK

_exit = partial(Rule, depth=Depth.EXIT, fatal=True)
_call_failed = partial(
    _exit,
    "call_failed",
    message="a call into the library failed: {what}",
    advice="run again with NCCL_DEBUG=WARN: the first warning gives the cause",
    family="call_returned",
)
_ended_early = partial(
    _exit,
    "program_failed",
    message="the program ended early: {how}",
    advice="read the output above this line",
)
_launcher_says = partial(
    _exit,
    "program_failed",
    message="the launcher reports that a rank failed",
    advice="read that rank's output above this line",
)

# How shells and srun name the signal that ended a program. zsh writes them in lower case.
_SIGNALS = (
    *("Killed", "Terminated", "Aborted", "Hangup", "Quit", "Alarm clock", "Bus error"),
    *("Segmentation fault", "Illegal instruction", "Floating point exception", "Bad system call"),
    *("Trace/breakpoint trap", "CPU time limit exceeded", "File size limit exceeded"),
)
_ZSH_SIGNALS = (
    *("killed", "terminated", "abort", "IOT instruction", "bus error", "segmentation fault"),
    *("illegal hardware instruction", "floating point exception"),
)
# Exceptions that only pass on the failure of another process, or the order to stop.
_RELAYS = (
    *("ChildFailedError", "ProcessExitedException", "ProcessRaisedException", "SignalException"),
    *("CalledProcessError", "KeyboardInterrupt", "SystemExit", "CancelledError", "EngineDeadError"),
    *(
        "ActorDiedError",
        "RayActorError",
        "WorkerCrashedError",
        "BrokenProcessPool",
        "DistBackendError",
    ),
    *("initialization failed", "failed to start", "exited unexpectedly", "died unexpectedly"),
    *(
        "communicator was aborted",
        "worker died",
        "TrainingFailedError",
        "raised ray.exceptions.",
        "DistNetworkError",
        "DistStoreError",
    ),
)

RULES = (
    Rule(
        "memory_corrupted",
        (
            *(
                "free(): ",
                "malloc(): ",
                "realloc(): ",
                "calloc(): ",
                "_chunk(): ",
                "double free or",
            ),
            *("malloc_consolidate(): ", "corrupted size vs", "corrupted double-linked"),
            *("***: terminated", "AddressSanitizer: ", "*** stack smashing", "*** buffer overflow"),
            *("glibc detected", "Fatal glibc error"),
        ),
        "the program damaged its own memory",
        "look for mixed versions of a library, then run it under AddressSanitizer or valgrind",
        r"\(\): (?:[^:]*(?:invalid|corrupt|chunk|double free|mismatching))|double free or|"
        r"corrupted [sd]|\*\*\*|glibc|ERROR: AddressSanitizer",
        depth=Depth.FAULT,
        blames=Blame.RANK,
        fatal=True,
    ),
    _call_failed(
        ("Test NCCL failure", "NCCL error in:"),
        pattern=r"(?:failure \S+ '|error in: \S+, )(?P<what>[^'(/]*)",
    ),
    _call_failed(
        ("NCCL error: ", "NCCL Error ", " failed: unhandled ", " failed: invalid usage"),
        pattern=r"(?:NCCL [Ee]rror(?: \d+)?|\bnccl[A-Z].* failed): "
        r"(?P<what>unhandled \w+ error|internal error|invalid (?:usage|argument))",
    ),
    _call_failed(
        ("Failed, NCCL error", "Failed: NCCL error"),  # NCCL's examples, and all that copy them
        pattern=r"NCCL error \S+ '(?P<what>[^'(/]*)",
    ),
    _exit(
        "program_failed",
        (": error: unrecognized", ": error: the following", ": error: argument"),
        "the program refused its arguments: {what}",
        "correct the command; if it is --local-rank, read LOCAL_RANK from the environment instead",
        r"\.py: error: (?P<what>.+)",
        depth=Depth.FAULT,
        family="arguments",
    ),
    _exit(
        "rank_died",
        ("exited on signal",),
        "rank {rank} was ended by signal {signal}",
        "read that rank's output above this line",
        rf"rank {RANK} .*exited on signal (?P<signal>\d+(?: \([^)]*\))?)",
        blames=Blame.NAMED,
    ),
    _exit(
        "rank_died",
        ("srun: error",),
        "rank {rank} ended: {how}",
        "read that rank's output above this line",
        # It terminates the other ranks once one has failed.
        rf"tasks? {RANK}[\d,-]*: (?!Terminated)(?P<how>{'|'.join(_SIGNALS)})",
        blames=Blame.NAMED,
    ),
    _exit(
        "program_failed",
        (
            "error occurred in MPI_Init",
            "Fatal error in PMPI_Init",
            "Fatal error in MPI_Init",
            "Fatal error in internal_Init",
        ),
        "MPI could not start",
        "check that the launcher belongs to the MPI that the program loads (ldd), and that a "
        "program with only MPI_Init runs on these hosts",
        family="no_mpi",
    ),
    _launcher_says(
        (
            *("processes exited with non-zero status", "BAD TERMINATION OF", "failed (exitcode: "),
            *("Exited with exit code", "errors.ChildFailedError", "returned a non-zero exit code"),
            *("a non-zero exit code. Per", "exited due to process", "noticed that the job aborted"),
            *("Assertion failed in file", "STEPD TERMINATED ON", "noticed that process rank"),
            *("MPI_ABORT was invoked", "called MPI_Abort", "*** An error occurred in MPI_"),
            *("Fatal error in PMPI_", "Fatal error in MPI_", "Fatal error in internal_"),
            *("APPLICATION TERMINATED WITH", "Job step aborted", "srun: error: Node failure"),
            *("srun: Force Terminated", "has lost communication with a remote daemon"),
            *("PBS: job killed", "exits with return code", "ssh exited with exit code"),
            *(
                "died, exit code",
                "died from signal",
                "MPICH ERROR",
                "Forcefully terminating all other",
                "Worker exit type: SYSTEM_ERROR",
                "Local abort before MPI_INIT",
                "died unexpectedly, shutting down",
                "Container failed !!!",
            ),
        )
    ),
    _ended_early(shell_signs(_SIGNALS), pattern=shell_report("|".join(_SIGNALS))),
    _ended_early(
        _ZSH_SIGNALS,
        pattern=rf"(?:zsh: |\[\d+\][ +-]+\d+ )(?P<how>{'|'.join(_ZSH_SIGNALS)})\b{NO_MONITOR}",
    ),
    _ended_early(
        ("CANCELLED AT", "timeout: sending", "Received Signals", "death signal"),
        pattern=r"(?P<how>CANCELLED(?= AT)|timeout: sending.*|Received \S+ death signal)",
        family="ended_by_launcher",
    ),
    _ended_early(
        (
            *("terminate called", "Process received signal", "Caught signal", "Assertion `"),
            *("terminated by signal", "Fatal Python error", "with exit code", "make: ***"),
            *("command dumped core", "taking the entire process down"),
        ),
        pattern=r"(?P<how>terminate called|Process received signal|Caught signal \d+|"
        r"terminated by signal \d+|Fatal Python error|Assertion `.*' failed|dumped core|"
        r"(?:terminated|completed) with exit code [1-9]\d*|make: \*\*\* \[.*|"
        r"taking the entire process down)",
    ),
    # A program can survive these, so they must not stand for a later death.
    _ended_early(
        _RELAYS,
        pattern=rf"{RAISED_MARK}(?P<how>.+)",
        fatal=False,
        family="relay",
    ),
    _exit(
        "program_failed",
        (TRACEBACK,),
        "a Python program raised an exception",
        "read the last line of the traceback",
        rf"\A(?!{SURVIVED})",
        above=1,
        fatal=False,
        family="traceback",
        unless=("exception",),
    ),
)
