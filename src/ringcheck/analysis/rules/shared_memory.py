"""Memory that the ranks of one host share: /dev/shm, CUDA's IPC, and access between GPUs."""

from functools import partial

from ringcheck.analysis.rules.patterns import LIBRARY_SAYS, QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_of_host = partial(Rule, blames=Blame.HOST)

_SEGMENT = nccl(
    *("shared memory segment", "failed to create shared memory file", "failed to extend"),
    *("Could not map", "Call to posix_fallocate failed", "Call to shm_open failed"),
)
_ENLARGE = (
    "enlarge /dev/shm: in Docker with --shm-size=1g or --ipc=host, in Kubernetes with an "
    "emptyDir of medium Memory"
)
_WITHOUT_CUMEM = (
    "set NCCL_CUMEM_HOST_ENABLE=0 for all ranks, or give the container NUMA support (--cap-add "
    "SYS_NICE) and memory on every NUMA node"
)

RULES = (
    _of_host(
        "shm_too_small",
        (*_SEGMENT, "posix_fallocate failed", "/dev/shm", "</torch_", "unable to allocate shared"),
        "shared memory ran out",
        _ENLARGE,
        "No space left on device",
    ),
    _of_host(
        "shm_too_small",
        (
            *("Please check that /dev/shm", "insufficient shared memory", "out of shared memory"),
            "not enough space for /dev/shm",
        ),
        "shared memory ran out",
        _ENLARGE,
    ),
    _of_host(
        "shm_failed",
        _SEGMENT,
        "a rank may not use /dev/shm: {why}",
        "mount /dev/shm writable with mode 1777, and run all ranks of a host as one user",
        r"(?P<why>Permission denied|Read-only file system|Operation not permitted)",
    ),
    _of_host(
        "out_of_memory",
        _SEGMENT,
        "the host had no memory left to map a shared segment",
        "check the container's memory limit, `ulimit -v` and vm.max_map_count",
        "Cannot allocate memory",
        family="host_memory",
    ),
    Rule(
        "shm_failed",
        nccl("cuMem host allocations do not appear to be working"),
        "cuMem host allocation failed for this rank, which fell back to /dev/shm and then misread "
        "the cuMem handles of its peers; /dev/shm is not full",
        _WITHOUT_CUMEM,
        depth=Depth.CLUE,
        blames=Blame.RANK,
        at_info=True,
        leads_to=("shm_attach", "gpu_call_failed"),
    ),
    Rule(
        "shm_failed",
        nccl("shared memory segment"),
        "a rank got no valid name for a peer's shared memory, as when only some ranks use cuMem",
        "set NCCL_CUMEM_HOST_ENABLE=0 for all ranks, and check that they use one version of NCCL",
        r"attaching to .*\(size 0\)|attaching to shared memory segment (?:/dev/shm/nccl-)? \(",
        blames=Blame.RANK,
        family="shm_attach",
    ),
    _of_host(
        "shm_failed",
        nccl("shared memory segment"),
        "a rank cannot find the shared memory of a peer on its host",
        "give the containers of one host one /dev/shm (--ipc=host), and set RemoveIPC=no in "
        "logind.conf; NCCL_SHM_DISABLE=1 runs without shared memory",
        "attaching to",
        depth=Depth.FAULT,  # or the peer has died, and taken its segment along
        family="shm_attach",
    ),
    _of_host(
        "shm_failed",
        (*_SEGMENT, "posix_fallocate failed"),
        "shared memory could not be set up: {why}",
        "check that /dev/shm is a tmpfs; NCCL_SHM_DISABLE=1 runs without shared memory",
        r"(?:error:? |failed ?: )(?!Success|Resource temp)(?P<why>[A-Z][a-z]+(?: [a-z/]+)+)",
    ),
    _of_host(
        "shm_too_small",
        (*nccl("failed to extend"), "posix_fallocate failed", "creating shared memory segment"),
        "shared memory ran out",
        _ENLARGE,
        "/dev/shm|posix_fallocate|creating",
        depth=Depth.FAULT,  # old versions give the errno in the line before, if at all
        unless=("too_many_files", "shm_failed", "host_memory"),
    ),
    _of_host(
        "shm_failed",
        ("system call failed during shared memory initialization",),
        "Open MPI could not set up its shared memory",
        "check the size and the permissions of /dev/shm",
        depth=Depth.CLUE,
        leads_to=("rank_died", "program_failed"),
    ),
    _of_host(
        "shm_failed",
        ("Cuda failure",),
        "NCCL could not allocate or import cuMem host memory: {what}",
        _WITHOUT_CUMEM,
        r"(?:transport/shm\.cc|shmutils\.cc):\d+ NCCL WARN Cuda failure[ \d]*"
        r"'(?P<what>invalid argument|operation not [a-z]+|peer access[^']*)",
    ),
    _of_host(
        "p2p_failed",
        ("peer mapping resources exhausted",),
        "a GPU has more PCIe peers than the eight that CUDA can map",
        "use at most eight GPUs of the host, or lower NCCL_P2P_LEVEL",
    ),
    _of_host(
        "p2p_failed",
        ("peer access is not supported", *nccl("failed to peer with device")),
        "two GPUs of a host cannot access each other's memory (P2P)",
        "see `nvidia-smi topo -p2p r`, and check that ACS and the IOMMU are off; "
        "NCCL_P2P_DISABLE=1 runs without P2P",
    ),
    _of_host(
        "ipc_failed",
        nccl(
            *("cudaIpcGetMemHandle failed", "failed to open CUDA IPC handle"),
            "failed to get CUDA IPC handle",
        ),
        "GPU memory cannot be shared between processes",
        "give the containers of one host the same GPUs and namespaces (--ipc=host --pid=host); "
        "NCCL_P2P_DISABLE=1 runs without P2P",
    ),
    _of_host(
        "p2p_failed",
        ("transport/p2p.cc",),
        "a rank could not map the memory of another GPU (P2P): {what}",
        "try NCCL_CUMEM_ENABLE=0, and let every rank see all the host's GPUs; "
        "NCCL_P2P_DISABLE=1 runs without P2P",
        r"(?:Cuda|HIP) failure[ \d]*"
        r"'(?P<what>(?:invalid (?:arg|dev\w+ [pc]|res)|operation|mapp)[^']*)",
        depth=Depth.FAULT,
    ),
    _of_host(
        "ipc_failed",
        ("pidfd_getfd",),
        "a process may not take a GPU memory handle from another",
        "give the container CAP_SYS_PTRACE, or turn expandable_segments off",
        "Operation not permitted",
    ),
    _of_host(
        "ipc_failed",
        nccl("UDS: Socket creation error", "UDS: Binding to socket", "UDS: Cannot"),
        "a rank could not open the socket that carries memory handles: {what}",
        "NCCL_CUMEM_ENABLE=0 runs without that socket",
        QUOTE,
        depth=Depth.FAULT,
    ),
    Rule(
        "ipc_failed",
        nccl("UDS: Sending data over socket", "UDS: Receiving data over socket"),
        "a rank could not pass a memory handle to a peer on its host",
        "if the peer was alive, give the containers of one host one network namespace, or set "
        "NCCL_CUMEM_ENABLE=0",
        LIBRARY_SAYS,
        depth=Depth.LINK,
    ),
)
