"""NVLink, its switches and the services that run them."""

from functools import partial

from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_of_host = partial(Rule, blames=Blame.HOST)

_START_IT = (
    "see `systemctl status nvidia-fabricmanager` there, and start it; its version must be the "
    "driver's"
)
_WITHOUT_NVLS = (
    "stop the Fabric Manager, reset the GPUs and start it again, or restart the host; "
    "NCCL_NVLS_ENABLE=0 runs without NVLS"
)

RULES = (
    _of_host(
        "fabric_manager",
        ("don't match with driver version",),
        "the Fabric Manager did not start, since its version is not the driver's",
        "install the nvidia-fabricmanager package of exactly the driver's version",
        "(?i)fabric ?manager",
        depth=Depth.ROOT,
    ),
    _of_host(
        "fabric_manager",
        ("nvidia-fabricmanager.service", "Failed to start NVIDIA fabric manager"),
        "the Fabric Manager is not running",
        _START_IT,
        r"Failed|failed|could not be found",
        depth=Depth.CLUE,
        leads_to=("no_fabric", "nvls_failed"),
    ),
    _of_host(
        "gpu_call_failed",
        ("system not yet initialized", "cudaErrorSystemNotReady", "CUDA_ERROR_SYSTEM_NOT_READY"),
        "CUDA cannot start (error 802), since the Fabric Manager is not running or not ready",
        _START_IT,
        r"^(?!.*Failed to bind NVLink)",
        family="no_fabric",
    ),
    _of_host(
        "mnnvl_failed",
        nccl("Check the IMEX channel configuration"),
        "NVLink between hosts (MNNVL) does not work, since the process has no IMEX channel",
        "create /dev/nvidia-caps-imex-channels/channel0 and pass it into the container; "
        "NCCL_MNNVL_ENABLE=0 runs without MNNVL",
    ),
    _of_host(
        "mnnvl_failed",
        nccl(
            *("Check the IMEX configuration", "is available but not supported on this system"),
            "MNNVL is not supported on this system",
        ),
        "NVLink between hosts (MNNVL) does not work",
        "see with `nvidia-imex-ctl -N` whether the IMEX daemons of all hosts are connected; "
        "NCCL_MNNVL_ENABLE=0 runs without MNNVL",
    ),
    _of_host(
        "nvlink_failed",
        nccl("P2P is disabled between NVLINK connected GPUs"),
        "GPUs {one} and {other} share an NVLink, but the driver allows no P2P between them",
        "check `nvidia-smi nvlink -s`, `nvidia-smi topo -p2p r` and the Fabric Manager; "
        "NCCL_IGNORE_DISABLED_P2P=1 runs without that link",
        r"GPUs (?P<one>\d+) and (?P<other>\d+)",
    ),
    _of_host(
        "nvlink_failed",
        ("all links are inActive",),
        "the NVLinks of a GPU are down",
        "reset the GPUs and restart the Fabric Manager; look for Xid 74 or 149 in dmesg",
        depth=Depth.CLUE,
        leads_to=("nvls_failed", "no_fabric", "p2p_failed", "nvlink_failed"),
    ),
    Rule(
        "nvls_failed",
        nccl("multiple ranks using the same NVML device"),
        "NCCL_NVLS_ENABLE=1 was set, but ranks share a GPU",
        "unset NCCL_NVLS_ENABLE, or give each rank its own GPU",
    ),
    _of_host(
        "out_of_memory",
        ("nvls.cc",),
        "GPU memory or multicast groups ran out while NVLink SHARP (NVLS) was set up",
        "leave more GPU memory free or make fewer communicators; NCCL_NVLS_ENABLE=0 needs less",
        r"Cuda failure.*out of memory",
    ),
    _of_host(
        "nvls_failed",
        (*nccl("Failed to bind NVLink SHARP"), "nvls.cc"),
        "NVLink SHARP (NVLS) could not be set up, most often since the Fabric Manager is not "
        "running or was restarted without a reset of the GPUs",
        _WITHOUT_NVLS,
        r"Failed to bind|(?i:cuda failure)",
    ),
    _of_host(
        "nvls_failed",
        (
            *("team_internal_nvls.cpp", "to MC group", "multicast group", "multicast groups"),
            *("NVLS resource", "NVLINK SHARP resource initialization failed"),
        ),
        "NVSHMEM could not set up the multicast memory of NVLink SHARP (NVLS)",
        "check or restart the Fabric Manager, and read dmesg; NVSHMEM_DISABLE_NVLS=1 runs "
        "without NVLS",
        "non-zero status",
    ),
)
