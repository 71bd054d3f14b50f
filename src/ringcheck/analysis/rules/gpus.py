"""GPUs as a program meets them: which ones it sees, their driver, their memory and their faults."""

from functools import partial

from ringcheck.analysis.rules.patterns import BUS, OTHER_RANK, QUOTE, RANK
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_of_host = partial(Rule, blames=Blame.HOST)
_fault = partial(Rule, "gpu_fault", blames=Blame.RANK, fatal=True)

_ONE_RANK_PER_GPU = (
    "start one rank for each GPU, and let every rank see all the host's GPUs; from NCCL 2.30.3, "
    "NCCL_MULTI_RANK_GPU_ENABLE=1 lets ranks share one"
)
_LOST = "look for Xid 79 in dmesg, and restart the host"

RULES = (
    Rule(
        "duplicate_gpu",
        nccl("Duplicate GPU detected"),
        "ranks {rank} and {rank2} use the same GPU",
        _ONE_RANK_PER_GPU,
        rf"rank {RANK} and rank {OTHER_RANK}",
        blames=Blame.NAMED,
        fatal=True,
    ),
    Rule(
        "duplicate_gpu",
        nccl("Duplicate GPU detected", "Multiple Ranks are using the same GPU"),
        "two ranks use the same GPU",
        _ONE_RANK_PER_GPU,
        fatal=True,
    ),
    _of_host(
        "too_few_gpus",
        (
            *("Invalid number of GPUs", "number of requested GPUs", "invalid device ordinal"),
            *nccl("(totalnDev"),
        ),
        "more GPUs were asked for than the host shows",
        "lower -g or the ranks on a host, or check CUDA_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES",
        fatal=True,
    ),
    _of_host(
        "no_gpu",
        (
            *("driver version is insufficient", "NVIDIA driver on your system is too old"),
            *nccl("CUDA Driver version found is"),
        ),
        "no usable GPU: the driver is older than the runtime, or is missing from the container",
        "compare the CUDA version in nvidia-smi with the build's, and update the driver or use a "
        "build for an older CUDA",
    ),
    _of_host(
        "no_gpu",
        (
            *("-capable device is detected", "No CUDA GPUs are available", "no GPUs found"),
            *("Found no NVIDIA driver", "couldn't communicate with the NVIDIA driver"),
        ),
        "no usable GPU: none is visible",
        "run `ringcheck doctor` in the same container or allocation",
    ),
    _of_host(
        "no_gpu",
        ("CUDA driver is a stub library",),
        "the stub of libcuda was loaded in place of the driver",
        "take CUDA's stubs folder out of LD_LIBRARY_PATH",
    ),
    _of_host(
        "driver_mismatch",
        ("Driver/library version mismatch", "RM has detected an NVML/RM version mismatch"),
        "NVIDIA's kernel module and its libraries have different versions",
        "restart the host, which loads the module that was installed with the libraries",
    ),
    _of_host(
        "driver_mismatch",
        ("unsupported display driver / cuda driver combination", "forward compatibility was"),
        "the libcuda that was loaded does not fit the host's driver",
        "take CUDA's compat folder out of LD_LIBRARY_PATH; after a driver update, restart the host",
    ),
    _of_host(
        "driver_mismatch",
        ("compiled with an unsupported toolchain", "requires a newer CUDA driver"),
        "the build needs a newer driver than the host has",
        "update the driver, or build with the CUDA version that nvidia-smi shows",
    ),
    _of_host(
        "gpu_busy",
        ("busy or unavailable",),
        "a GPU is busy or unavailable",
        "see in nvidia-smi whether its compute mode is exclusive and which process holds it; if "
        "none does, reset it",
        "CUDA|HIP|ROCm",
    ),
    _fault(
        ("uncorrectable ECC error",),
        "a GPU has a hardware fault in its memory (an uncorrectable ECC error)",
        "take the host out of use and reset the GPU; if `nvidia-smi -q -d ECC,ROW_REMAPPER` shows "
        "more errors, have it replaced",
        r"error (?:encountered|detected)",
    ),
    _fault(
        ("uncorrectable NVLink error", "Invalid access of peer GPU memory over nvlink"),
        "an access over NVLink failed",
        "look for Xid 74 or SXid in dmesg, and see `nvidia-smi nvlink -e`; if they show nothing, a "
        "peer ended while its memory was in use",
        r"error (?:encountered|detected)|over nvlink",
    ),
    _of_host(
        "gpu_fault",
        ("Unable to determine the device handle for",),
        "the driver has lost GPU {bus}",
        _LOST,
        rf"GPU(?:\d+: | ?){BUS}",
    ),
    _of_host(
        "gpu_fault", ("GPU is lost", "GPU requires reset"), "the driver has lost a GPU", _LOST
    ),
    _fault(
        ("device-side assert triggered",),
        "an assertion failed in a GPU kernel, most often for an index out of range",
        "read the kernel's `Assertion` line above; CUDA_LAUNCH_BLOCKING=1 shows the call",
        family="illegal_access",
    ),
    _fault(
        ("illegal memory access", "misaligned address", "illegal instruction was encountered"),
        "a GPU kernel made an illegal access",
        "CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer shows which kernel; suspect the hardware only "
        "if it is always the same GPU",
        r"illegal|(?i:cuda).*misaligned",
        depth=Depth.FAULT,
        family="illegal_access",
    ),
    _fault(
        ("unspecified launch failure", "launch timed out and was terminated"),
        "a GPU stopped in the middle of a kernel",
        "look for an Xid in dmesg, which tells a hardware fault from the kernel's own",
        depth=Depth.FAULT,
        family="kernel_stopped",
        follows=("gpu_waited",),  # a kernel that has waited too long ends itself so
    ),
    Rule(
        "out_of_memory",
        ("out of memory", "CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED"),
        "GPU memory ran out",
        "lower the batch, the largest size or the channels, and look for other processes on it",
        r"(?i)cuda|hip|nccl|cublas",
        blames=Blame.RANK,
    ),
    _of_host(
        "out_of_memory",
        ("out of memory",),
        "memory ran out",
        "ask for more memory, as with Slurm's --mem, or run fewer ranks on a host",
        r"(?i)slurm|srun",
    ),
    Rule(
        "out_of_memory",
        nccl("Failed to CUDA calloc", "Failed to CUDA malloc"),
        "the library could not allocate GPU memory",
        "leave more GPU memory free for it, or lower NCCL_MAX_NCHANNELS or NCCL_BUFFSIZE",
        blames=Blame.RANK,
        follows=("gpu_call_failed", "gpu_fault"),  # it is printed after any failure of the call
    ),
    _of_host(
        "gpu_call_failed",
        ("initialization error", "CUDA driver initialization failed"),
        "CUDA could not start in this process (initialization error)",
        "if the process was forked after CUDA had started, spawn it instead; otherwise check "
        "nvidia-smi, the nvidia_uvm module and the Fabric Manager",
        r"(?:failure.*'|CUDA error: )initialization error|Error: CUDA driver init",
        depth=Depth.FAULT,
    ),
    _of_host(
        "gpu_call_failed",
        ("include/alloc.h",),
        "NCCL could not allocate memory through cuMem: {what}",
        "set NCCL_CUMEM_HOST_ENABLE=0, and if that is not enough NCCL_CUMEM_ENABLE=0; WSL, virtual "
        "GPUs and containers without NUMA support lack these calls",
        r"Cuda failure \d+ '(?P<what>unknown error|invalid argument|operation not [a-z]+)",
        depth=Depth.FAULT,
    ),
    _of_host(
        "gpu_call_failed",
        ("failure 'operation not supported'",),
        "this GPU or its driver does not support a call that the library makes",
        "update the driver; a virtual GPU needs unified memory turned on in its profile",
        depth=Depth.FAULT,
    ),
    _of_host(
        "driver_mismatch",
        nccl("Failed to find CUDA library", "PFN functions not found", "CUDA missing symbol"),
        "NCCL cannot use the driver's library: {what}",
        "check that libcuda.so is the driver's and is on the loader's path, or set NCCL_CUDA_PATH",
        QUOTE,
        depth=Depth.CLUE,
        leads_to=("call_failed", "gpu_call_failed"),
    ),
    _of_host(
        "gpu_query_failed",
        nccl("Failed to open libnvidia-ml.so.1"),
        "NCCL cannot load NVML (libnvidia-ml.so.1)",
        "in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES; else reinstall the driver",
    ),
    _of_host(
        "gpu_query_failed",
        (*nccl("nvmlInit"), "Failed to initialize NVML"),
        "NVML cannot start: {why}",
        "check that nvidia-smi works where the ranks run; a container that has lost its GPUs, as "
        "after `systemctl daemon-reload`, must be restarted",
        r"(?:\(\) failed|initialize NVML): (?P<why>[^']+)",
    ),
    _of_host(
        "gpu_query_failed",
        nccl("nvmlDeviceGetHandleByPciBusId"),
        "NVML does not show the GPU of a peer on this host, as when two containers have different "
        "GPUs",
        "give every container of a host all its GPUs and select with CUDA_VISIBLE_DEVICES, or give "
        "each container an NCCL_HOSTID of its own",
        "failed: Not Found",
    ),
    _of_host(
        "gpu_query_failed",
        nccl(
            *("nvmlDeviceGetHandleByIndex", "nvmlDeviceGetHandleByPciBusId", "NVML failure"),
            *("nvmlDeviceGetCount", "nvmlDeviceGetP2PStatus", "nvmlDeviceGetCudaComputeCapability"),
            *("nvmlDeviceGetIndex", "nvmlDeviceGetPciInfo", "nvmlwrap.cc"),
        ),
        "NVML cannot reach a GPU: {what}",
        "run nvidia-smi on that host, and look for an Xid in dmesg; NCCL asks about every GPU, "
        "also one that the job does not use",
        QUOTE,
    ),
)
