"""What is particular to AMD's GPUs: the kernel driver, HSA, HIP and RCCL."""

from functools import partial

from ringcheck.analysis.rules.patterns import QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule

_of_host = partial(Rule, blames=Blame.HOST)
_of_rank = partial(Rule, blames=Blame.RANK)

_DEVICES = "start the container with --device=/dev/kfd --device=/dev/dri --group-add video"

RULES = (
    _of_host(
        "no_gpu",
        ("/dev/kfd",),
        "the user may not open /dev/kfd, so HIP sees no GPU",
        "add the user to the groups render and video; in Docker, with --group-add",
        r"/dev/kfd.*(?:Permission denied|Operation not permitted)",
    ),
    _of_host(
        "no_gpu",
        ("/dev/kfd",),
        "/dev/kfd is missing or cannot be opened, so HIP sees no GPU",
        f"{_DEVICES}; outside a container, load the amdgpu module",
        r"Unable to open /dev/kfd|/dev/kfd.*[Nn]o such file",
    ),
    _of_host(
        "no_gpu",
        ("ROCk module is NOT loaded", "amdgpu not found in modules"),
        "the amdgpu driver is not loaded",
        "run `modprobe amdgpu`, and read dmesg if that fails",
    ),
    _of_host(
        "no_gpu",
        ("hipErrorNoDevice", "No HIP GPUs are available", "ROCm-capable device is detected"),
        "HIP sees no GPU",
        f"check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, and {_DEVICES}",
    ),
    _of_host(
        "no_gpu",
        ("hipErrorInvalidDevice",),
        "HIP does not see the GPU that was asked for",
        f"compare -g with the GPUs that rocminfo lists; if it lists none, {_DEVICES}",
        r"hipErrorInvalidDevice\b",
        depth=Depth.FAULT,
    ),
    _of_host(
        "no_pcie_atomics",
        ("atomics not enabled, hostcall not supported",),
        "the PCIe slot of a GPU does not pass atomic operations, which RCCL's kernels need",
        "move that GPU to a slot that is wired to the CPU, not to the chipset; in a virtual "
        "machine, let the root port complete atomics",
    ),
    _of_rank(
        "gpu_call_failed",
        ("cannot be performed in the present state", "hipErrorIllegalState"),
        "HIP refused to launch a kernel on this GPU, as it does without PCIe atomics",
        "look for `PCIE atomic ops is not supported` in dmesg, and run with AMD_LOG_LEVEL=1",
        r"\bHIP\b|hipError",
        depth=Depth.FAULT,
    ),
    _of_host(
        "ipc_failed",
        ("hipIpcGetMemHandle failed", "hipIpcOpenMemHandle failed"),
        "GPU memory cannot be shared between processes",
        "set HSA_ENABLE_IPC_MODE_LEGACY to 0 or 1, to match the AMD driver's IPC mode; the "
        "kernel's own amdgpu needs 0, and amdgpu-dkms supports both",
    ),
    _of_rank(
        "ipc_failed",
        ("invalid device pointer", "hipErrorInvalidDevicePointer"),
        "a rank could not open the memory handle of another GPU (HIP: invalid device pointer)",
        "match HSA_ENABLE_IPC_MODE_LEGACY to the driver, and check that the GPUs have a large BAR; "
        "NCCL_P2P_DISABLE=1 runs without P2P",
        "HIP failure",
    ),
    Rule(
        "bad_environment",
        ("HSA_NO_SCRATCH_RECLAIM",),
        "RCCL refuses to start without HSA_NO_SCRATCH_RECLAIM=1 on this runtime and firmware",
        "set HSA_NO_SCRATCH_RECLAIM=1 for every rank",
        r"\[FATAL ERROR\]",
        depth=Depth.FAULT,  # some versions print it and go on
    ),
    _of_rank(
        "gpu_fault",
        ("Memory access fault by GPU", "HSA_STATUS_ERROR_MEMORY", "ILLEGAL_INSTRUCTION"),
        "a kernel on an AMD GPU made an illegal access",
        "find the kernel with AMD_SERIALIZE_KERNEL=3 and AMD_LOG_LEVEL=3; if it is RCCL's, check "
        "for iommu=pt and try NCCL_P2P_DISABLE=1",
        "by GPU|HSA_STATUS",
        fatal=True,
        family="illegal_access",
    ),
    _of_rank(
        "gpu_fault",
        ("HW Exception by GPU",),
        "an AMD GPU hung or was reset",
        "read amdgpu's messages in dmesg, and update the driver and its firmware",
        fatal=True,
    ),
    _of_rank(
        "out_of_memory",
        ("at RocSHMEM", "memory_allocator.cpp", "hip_allocator.hpp"),
        "the GPU has no room for rocSHMEM's symmetric heap",
        "lower ROCSHMEM_HEAP_SIZE, and look for other processes on the GPU",
        "out of memory",
    ),
    _of_rank(
        "out_of_memory",
        ("HSA_STATUS_ERROR_OUT_OF_RESOURCES", "hipErrorOutOfMemory", "hipErrorMemoryAllocation"),
        "a GPU ran out of memory or queues",
        "lower the largest size or the channels, and look for other processes on the GPU",
    ),
    _of_rank(
        "gpu_fault",
        ("aborting with error",),
        "the HSA runtime ended a queue with {status}",
        "find the kernel with AMD_SERIALIZE_KERNEL=3 and AMD_LOG_LEVEL=3",
        r"(?P<status>HSA_STATUS_\w+)",
        depth=Depth.FAULT,
        fatal=True,
    ),
    _of_host(
        "gpu_query_failed",
        (
            *("ROCm SMI init failure", "ARSMI failure", "AMD SMI failure", "rsmi_init"),
            *("device index not found", "Failed to open topo/nodes"),
        ),
        "RCCL could not ask the driver about the GPUs: {what}",
        "check that rocm-smi works where the ranks run, and that /sys/class/kfd can be read there",
        QUOTE,
        depth=Depth.FAULT,
    ),
    _of_host(
        "missing_library",
        ("Failed to find ROCm runtime library",),
        "RCCL cannot load the HSA runtime",
        "set RCCL_ROCR_PATH to the folder of libhsa-runtime64.so",
        depth=Depth.CLUE,
        leads_to=("call_failed", "gpu_call_failed"),
    ),
    Rule(
        "invalid_usage",
        ("has been enabled in build",),
        "this build of RCCL lacks a collective, type or operation that was called",
        "rebuild it without ONLY_FUNCS, or with that function in it",
    ),
)
