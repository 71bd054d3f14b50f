"""Messages of the libraries, launchers and frameworks: what each means and what to try."""

from dataclasses import dataclass
from enum import IntEnum


class Depth(IntEnum):
    """How near a message is to the root of a failure."""

    CAUSE = 0
    FAULT = 1  # something broke here, for a reason that the message does not give
    SYMPTOM = 2  # something broke elsewhere
    EXIT = 3  # only that it ended badly


@dataclass(frozen=True)
class Rule:
    code: str
    signs: tuple[str, ...]  # the line holds one of these
    message: str  # may use the groups of `pattern`
    advice: str
    pattern: str = ""  # the line also matches this; groups named `rank...` are ranks at fault
    depth: Depth = Depth.CAUSE
    fatal: bool = False  # no launch survives it, so a passing table beside it is another's
    at_info: bool = False  # some version logs it as INFO
    family: str = ""  # of the codes in one, only the first that is met counts
    leads_to: tuple[str, ...] = ()  # with one of these codes, it is the cause of a failure


_ONE_RANK_PER_GPU = (
    "start one rank for each GPU, and let every rank see all the host's GPUs; from NCCL 2.30.3, "
    "NCCL_MULTI_RANK_GPU_ENABLE=1 lets ranks share one"
)
_READ_ABOVE = "read the output above this line"
_FIRST_FAILURE = "look for the rank that failed or stopped first, since this is only a symptom"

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
# The start of a line, or the end of a rank's, a pod's or a clock's prefix.
_START = r"(?:^\W*|^\s*\d+: |\](?:<std\w+>)?:? ?|\d\d:\d\d:\d\d\S*(?: \d{4}| std\w+ [FP])?\s)"
_BEFORE_A_CORE = r"\b(?=[\w/ ]{6,30}\(core d)"
# Job scripts end their own monitors, but `all_reduce_perf | tail` is none.
_MONITOR = r"\b(?:\w+-smi|dcgmi|sleep|tail|watch|[iv][om]stat)(?![\w/.-])"
_NO_MONITOR = rf"(?!(?:(?!\||core dumped|\w_perf|osu_).)*{_MONITOR})"
_PROGRAM = r"(?:\w_perf\w*|\bosu_\w+|\b(?:mpirun|mpiexec|srun|torchrun))"
_CANNOT_START = ("No such file or directory", "not found", "Permission denied", "cannot execute")

# Of the rules with one code, the first that a line matches is used.
RULES = (
    Rule(
        "duplicate_gpu",
        ("Duplicate GPU detected",),
        "ranks {rank} and {rank2} use the same GPU",
        _ONE_RANK_PER_GPU,
        r"rank (?P<rank>\d{1,9}) and rank (?P<rank2>\d{1,9})",
        fatal=True,
    ),
    Rule(
        "duplicate_gpu",
        ("Duplicate GPU detected", "Multiple Ranks are using the same GPU"),
        "two ranks use the same GPU",
        _ONE_RANK_PER_GPU,
        fatal=True,
    ),
    Rule(
        "too_few_gpus",
        ("Invalid number of GPUs", "number of requested GPUs", "invalid device ordinal"),
        "more GPUs were asked for than the host shows",
        "lower -g or the ranks on a host, or check CUDA_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES",
        fatal=True,
    ),
    Rule(
        "no_gpu",
        ("-capable device is detected", "driver version is insufficient"),
        "no usable GPU: none is visible, or the driver is older than the runtime",
        "run `ringcheck doctor` in the same container or allocation",
    ),
    Rule(
        "wrong_architecture",
        ("no kernel image is available", "invalid device function", "hipErrorNoBinaryForGpu"),
        "the build has no code for this GPU",
        "rebuild with this GPU's architecture in NVCC_GENCODE or GPU_TARGETS",
    ),
    Rule(
        "missing_library",
        ("error while loading shared libraries", "symbol lookup error"),
        "the program cannot be linked: {what}",
        "check the program with ldd, and LD_LIBRARY_PATH on every host",
        r"(?:shared libraries|lookup error): (?P<what>.*)",
        fatal=True,
    ),
    Rule(
        "mixed_libraries",
        ("Mismatched NCCL version", "NCCL version mismatch", "Incompatible NCCL versions"),
        "ranks or programs use different versions of the library",
        "load the same library file on every host, and rebuild the tests against it",
    ),
    Rule(
        "no_interface",
        ("no socket interface found", "NET/Socket : no interface found"),
        "no network interface can be used",
        "set NCCL_SOCKET_IFNAME to an interface that `ip link` lists on every host",
        fatal=True,
    ),
    Rule(
        "no_network",
        ("Error: network ", "Failed to initialize any NET plugin"),
        "the network that was asked for is missing, or none can be started",
        "check NCCL_NET and NCCL_NET_PLUGIN, and that every host can load the plugin",
        r"network .* not found|any NET plugin",
        fatal=True,
    ),
    Rule(
        "no_algorithm",
        ("o algorithm/protocol available",),
        "no algorithm and protocol are left for a collective",
        "unset or widen NCCL_ALGO and NCCL_PROTO, which rule out all that this hardware has",
        fatal=True,
    ),
    Rule(
        "bad_setting",
        ("Unrecognized element token", "Unrecognized prefix token"),
        "NCCL_ALGO or NCCL_PROTO holds a name that the library does not know",
        "correct the name that the line quotes",
    ),
    Rule(
        "shm_too_small",
        ("posix_fallocate failed", "failed to extend /dev/shm", "creating shared memory segment"),
        "shared memory ran out",
        "enlarge /dev/shm: in Docker with --shm-size=1g or --ipc=host, in Kubernetes with an "
        "emptyDir of medium Memory",
    ),
    Rule(
        "nvls_failed",
        ("Failed to bind NVLink SHARP", "nvls.cc"),
        "NVLink SHARP (NVLS) could not be set up",
        "check or restart the Fabric Manager; NCCL_NVLS_ENABLE=0 runs without NVLS",
        r"Failed to bind|(?i:cuda failure)",
    ),
    Rule(
        "ib_no_connectivity",
        ("Got completion from peer", "Got completion with error"),
        "RDMA traffic got no answer from a peer (status 12, retries exceeded)",
        "check the link, routing, NCCL_IB_HCA and NCCL_IB_GID_INDEX between the two hosts, for "
        "example with ib_write_bw",
        r"(?:status=|error )(?:\w+\()?12\b",
        family="ib_completion",
    ),
    Rule(
        "ib_completion_error",
        ("Got completion from peer", "Got completion with error"),
        "an RDMA transfer failed with status {status}",
        "for status 4, check that PCI ACS is off and the GPUDirect module is loaded; 5 (flushed) "
        "follows from another rank's failure",
        r"(?:status=|error )(?:\w+\()?(?!12\b)(?P<status>\d+)",
        family="ib_completion",
        depth=Depth.FAULT,
    ),
    Rule(
        "ib_setup_failed",
        ("Call to ibv_",),
        "the RDMA call {call} failed",
        "for memory and queues, raise `ulimit -l` to unlimited; for ibv_modify_qp, check "
        "NCCL_IB_GID_INDEX and NCCL_IB_HCA",
        r"(?P<call>ibv_\w+) failed",
    ),
    Rule(
        "ipc_failed",
        ("hipIpcGetMemHandle failed",),
        "GPU memory cannot be shared between processes",
        "set HSA_ENABLE_IPC_MODE_LEGACY to 0 or 1, to match the AMD driver's IPC mode",
    ),
    Rule(
        "graph_fallback",
        ("falling back to simple order", "falling back on simple ring"),
        "the graph search found no path and fell back to simple order",
        "check NCCL_TOPO_FILE, and the NVLink and PCIe links in a dump (NCCL_TOPO_DUMP_FILE); "
        "values stay right, but calls can be several times slower",
        at_info=True,
        leads_to=("net_not_found",),
    ),
    Rule(
        "net_not_found",
        ("Could not find NET with id", "Could not find net id"),
        "the graph uses a network device that the topology lacks",
        "look for a failed graph search, and for another host's file in NCCL_GRAPH_FILE",
        depth=Depth.FAULT,
    ),
    Rule(
        "invalid_graph",
        ("XML Import Channel",),
        "the graph file does not fit this host: {what}",
        "unset NCCL_GRAPH_FILE, or start from this host's dump (NCCL_GRAPH_DUMP_FILE)",
        r"XML Import Channel ?: (?P<what>[^.]*)",
        fatal=True,
    ),
    Rule(
        "invalid_xml",
        ("XML Parse", "XML Graph has wrong", "XML Topology has wrong", "not open XML graph file"),
        "the library cannot read a topology or graph file",
        "check NCCL_TOPO_FILE and NCCL_GRAPH_FILE; the library takes no XML declaration or tabs",
        "NCCL WARN",
    ),
    Rule(
        "missing_topology_file",
        ("Could not open XML topology file",),
        "the topology file was not found, so the library went on without it",
        "check that NCCL_TOPO_FILE exists on every host",
        at_info=True,
    ),
    Rule(
        "out_of_memory",
        (
            *("oom-kill", "oom_kill", "OOMKilled", "Out Of Memory", "OUT_OF_MEMORY"),
            *("of memory: Kill", "xceeded job memory limit", "TERM_MEMLIMIT", "), being killed"),
        ),
        "the host's memory ran out, and a process was killed",
        "ask for more memory, as with Slurm's --mem, or run fewer ranks on a host",
        r"oom.kill(?:er:| event|:)|OOMKilled(?!\W+false)|: Out Of Memory|(?<!\w)OUT_OF_MEMORY|"
        r": Kill|job mem|TERM_|memory limit \(",
        fatal=True,
        family="oom_killer",
    ),
    Rule(
        "out_of_memory",
        ("out of memory", "Failed to CUDA calloc"),
        "memory ran out",
        "lower the largest size or the channels, and look for other processes on the GPU",
        r"(?i)cuda|hip|nccl|slurm|srun",
    ),
    Rule(
        "size_mismatch",
        ("essage truncated",),
        "ranks disagree on the size of a message",
        "make every rank call the same collectives with the same counts and NCCL_* settings",
        "NCCL WARN",
    ),
    Rule(
        "gpu_fault",
        (
            *("illegal memory access", "Memory access fault by GPU", "HW Exception by GPU"),
            *("uncorrectable ECC error", "uncorrectable NVLink error"),
        ),
        "a GPU reported a fault",
        "look for Xid or amdgpu messages in dmesg; if there are none, suspect the kernel's code",
        r"illegal memory|by GPU|error (?:encountered|detected)",
        fatal=True,
    ),
    Rule(
        "too_few_slots",
        ("not enough slots available",),
        "the launcher has fewer slots than ranks",
        "give the hosts more slots, or allow oversubscription",
        fatal=True,
    ),
    Rule(
        "gpu_call_failed",
        ("WARN Cuda failure", "WARN HIP failure", "Test CUDA failure", "Test HIP failure"),
        "a GPU runtime call failed: {what}",
        "check the driver and the GPU's state; NCCL_DEBUG=INFO shows the calls that led to it",
        r"failure.*?'(?P<what>[^']*)",
        depth=Depth.FAULT,
    ),
    Rule(
        "rank_died",
        ("exited on signal",),
        "rank {rank} was ended by signal {signal}",
        "for signal 9, look for the out-of-memory killer in dmesg; for others, take a core dump",
        r"rank (?P<rank>\d{1,9}) .*exited on signal (?P<signal>\d+(?: \([^)]*\))?)",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "rank_died",
        ("srun: error",),
        "rank {rank} ended: {how}",
        "if it was killed, look for the out-of-memory killer; otherwise take a core dump",
        # It terminates the other ranks once one has failed.
        rf"tasks? (?P<rank>\d{{1,9}})[\d,-]*: (?!Terminated)(?P<how>{'|'.join(_SIGNALS)})",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "memory_corrupted",
        (
            *("free(): ", "alloc(): ", "_chunk(): ", "malloc_consolidate(): ", "double free or"),
            *("corrupted size vs", "corrupted double-linked", "***: terminated", "Sanitizer: "),
            *("*** stack smashing", "*** buffer overflow", "glibc detected", "Fatal glibc error"),
        ),
        "the program damaged its own memory",
        "look for mixed versions of a library, then run it under AddressSanitizer or valgrind",
        r"\(\): (?:[^:]*(?:invalid|corrupt|chunk|double free|mismatching))|double free or|"
        r"corrupted [sd]|\*\*\*|glibc|ERROR: AddressSanitizer",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "launch_failed",
        _CANNOT_START,
        "the program could not be started",
        "check its path and its permissions on every host",
        rf"{_PROGRAM}['\u2019]?: (?:command |\w+ \w+ )?(?:{'|'.join(_CANNOT_START)})|"
        rf"command not found.*{_PROGRAM}|error: execve\(\)|execvp error on file|"
        r"^No such file or directory$",
        fatal=True,
    ),
    Rule(
        "launch_failed",
        (
            *("was unable to launch", "was unable to find the specified executable"),
            *("Unable to create step", "Unable to allocate resources"),
        ),
        "the launcher could not start the program",
        "read the launcher's message from this line on",
        fatal=True,
    ),
    Rule(
        "time_limit",
        ("DUE TO TIME LIMIT",),
        "Slurm ended the job at its time limit",
        "ask for more time, or find out whether the job hung",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "time_limit",
        ("APPLICATION TIMED OUT", "time limit for job execution has been reached"),
        "mpiexec ended the job at its time limit",
        "raise its --timeout or MPIEXEC_TIMEOUT, or find out whether the job hung",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "connect_failed",
        ("socketStartConnect", "ocketPollConnect", "Net : Connect to", "WARN Connect to"),
        "a rank cannot connect to a peer",
        "if the peer was alive, set NCCL_SOCKET_IFNAME to a network that all hosts share, and "
        "check firewalls",
        "NCCL WARN",
        depth=Depth.SYMPTOM,
    ),
    Rule(
        "peer_lost",
        ("Connection closed by remote peer", "remote process exited or there was a network error"),
        "a peer went away, or the network failed",
        _FIRST_FAILURE + "; NCCL_DEBUG=WARN makes it say why",
        depth=Depth.SYMPTOM,
    ),
    Rule(
        "collective_timeout",
        ("Watchdog caught collective operation timeout", ": Test timeout ("),
        "a collective timed out",
        _FIRST_FAILURE + "; while it hangs, `ncclras` names that rank",
        depth=Depth.SYMPTOM,
        fatal=True,
    ),
    Rule(
        "call_failed",
        ("Test NCCL failure", "NCCL error in:"),
        "a call into the library failed: {what}",
        "run again with NCCL_DEBUG=WARN: the first warning gives the cause",
        r"(?:failure \S+ '|error in: \S+, )(?P<what>[^'(/]*)",
        depth=Depth.EXIT,
        fatal=True,
    ),
    Rule(
        "call_failed",
        ("NCCL error: ", "NCCL Error ", " failed: unhandled ", " failed: invalid usage"),
        "a call into the library failed: {what}",
        "run again with NCCL_DEBUG=WARN: the first warning gives the cause",
        r"(?:NCCL [Ee]rror(?: \d+)?|\bnccl[A-Z].* failed): "
        r"(?P<what>unhandled \w+ error|internal error|invalid (?:usage|argument))",
        depth=Depth.EXIT,
        fatal=True,
    ),
    Rule(
        "program_failed",
        (
            "processes exited with non-zero status",
            "BAD TERMINATION OF",
            "Exited with exit code",
            "errors.ChildFailedError",
            *(
                "returned a non-zero exit code",
                "a non-zero exit code. Per",
                "exited due to process",
            ),
            *("noticed that the job aborted", "Assertion failed in file", "STEPD TERMINATED ON"),
            *("noticed that process rank", "MPI_ABORT was invoked", "called MPI_Abort"),
            *("*** An error occurred in MPI_", "Fatal error in PMPI_", "Fatal error in MPI_"),
            *("Fatal error in internal_", "APPLICATION TERMINATED WITH", "failed (exitcode: "),
            *("Job step aborted", "srun: error: Node failure", "srun: Force Terminated"),
            *("has lost communication with a remote daemon", "PBS: job killed"),
        ),
        "the launcher reports that a rank failed",
        "read that rank's output above this line",
        depth=Depth.EXIT,
        fatal=True,
    ),
    Rule(
        "program_failed",
        _SIGNALS,
        "the program ended early: {how}",
        _READ_ABOVE,
        rf"(?:{_START}|line \d+: +\d+ |\[\d+\][+-]? +|tasks? [\d,-]+: |{_BEFORE_A_CORE})"
        rf"(?P<how>{'|'.join(_SIGNALS)})(?=\s*$| *\(core d|: \d+\s*$|  |(?<=exception)|(?<=ded))"
        + _NO_MONITOR,
        depth=Depth.EXIT,
        fatal=True,
    ),
    Rule(
        "program_failed",
        _ZSH_SIGNALS,
        "the program ended early: {how}",
        _READ_ABOVE,
        rf"(?:zsh: |\[\d+\][ +-]+\d+ )(?P<how>{'|'.join(_ZSH_SIGNALS)})\b{_NO_MONITOR}",
        depth=Depth.EXIT,
        fatal=True,
    ),
    Rule(
        "program_failed",
        (
            *("CANCELLED AT", "terminate called", "Process received signal", "Caught signal"),
            *("terminated by signal", "Fatal Python error", "Assertion `", "timeout: sending"),
            *("with exit code", "command dumped core", "make: ***"),
        ),
        "the program ended early: {how}",
        _READ_ABOVE,
        r"(?P<how>CANCELLED(?= AT)|terminate called|Process received signal|Caught signal \d+|"
        r"terminated by signal \d+|Fatal Python error|Assertion `.*' failed|timeout: sending.*|"
        r"(?:terminated|completed) with exit code [1-9]\d*|dumped core|make: \*\*\* \[.*)",
        depth=Depth.EXIT,
        fatal=True,
    ),
    Rule(
        "program_failed",
        ("Traceback (most recent call last)",),
        "a Python program raised an exception",
        "read the last line of the traceback",
        depth=Depth.EXIT,
        family="traceback",  # it can be survived, and so must not stand for a later death
    ),
    Rule(
        "no_iommu_passthrough",
        ('Missing "iommu=pt"',),
        "the kernel was started without iommu=pt",
        "if launches hang, add iommu=pt to the kernel command line; passing ones print this too",
    ),
    Rule(
        "numa_balancing",
        ("NUMA auto balancing enabled",),
        "NUMA balancing is on, which makes times vary",
        "For steady figures: sysctl kernel.numa_balancing=0",
    ),
    Rule(
        "no_fine_grain",
        ('Missing "HSA_FORCE_FINE_GRAIN_PCIE=1"',),
        "HSA_FORCE_FINE_GRAIN_PCIE is not set",
        "set it to 1 where GPUs talk over PCIe",
    ),
)
