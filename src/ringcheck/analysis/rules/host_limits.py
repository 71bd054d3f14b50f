"""What a host ran out of. The errno says so, whichever call met it."""

from functools import partial

from ringcheck.analysis.rules.patterns import LIBRARY_SAYS
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_of_host = partial(Rule, blames=Blame.HOST)

RULES = (
    _of_host(
        "too_many_files",
        ("Too many open files in system",),
        "the host has too many open files",
        "raise fs.file-max with sysctl, or find the process that leaks descriptors",
    ),
    _of_host(
        "too_many_files",
        (
            *("Too many open files", "received 0 items of ancdata", "max open files limit"),
            *("system limit exceeded on number of", "UDS: Socket creation error : 24"),
        ),
        "a process has too many open files",
        "raise `ulimit -n` where the ranks run (in Docker, --ulimit nofile=1048576), and destroy "
        "the communicators that are no longer used",
    ),
    _of_host(
        "too_many_threads",
        (
            *nccl("Call to pthread_create failed", "Thread creation failed"),
            *("can't start new thread", "pthread_create failed", "fork: Resource temporarily"),
            "fork: retry",
        ),
        "a process could not start another thread or process",
        "raise `ulimit -u` and the container's limit on processes (--pids-limit)",
    ),
    _of_host(
        "out_of_memory",
        (
            *nccl("Failed to malloc", "Unrecoverable error detected: malloc"),
            *("std::bad_alloc", "DefaultCPUAllocator", "raised MemoryError", "[Errno 12]"),
        ),
        "the host's memory ran out",
        "ask for more memory or run fewer ranks on a host, and check `ulimit -v`",
        r"malloc|(?:of '|what\(\): +|Error: )std::bad|allocate memory|not enough mem|MemoryError",
        family="host_memory",
    ),
    _of_host(
        "out_of_memory",
        nccl("Failed to CUDA host alloc"),
        "pinned host memory could not be allocated",
        "check the host's free memory and `ulimit -l`",
        LIBRARY_SAYS,
        depth=Depth.FAULT,
        family="host_memory",
    ),
    Rule(
        "disk_full",
        ("No space left on device", "Disk quota exceeded"),
        "a file could not be written: {why}",
        "free space on the disk that the line names, or write elsewhere",
        r"^(?!.*(?:shm|shared memory|fallocate|ibv_|NET/|</torch_|UCX|[Ww]arning))"
        r".*(?P<why>No space left on device|Disk quota exceeded)",
        blames=Blame.RANK,
    ),
    Rule(
        "disk_full",
        ("PytorchStreamWriter failed writing",),
        "PyTorch could not write a checkpoint, as happens when the disk is full",
        "see the free space and the quota of the disk that holds the checkpoints",
        "Python raised ",
        depth=Depth.FAULT,
        blames=Blame.RANK,
    ),
)
