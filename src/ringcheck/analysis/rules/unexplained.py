"""Failures that no other rule knows. They are quoted, and stand where the cause would."""

from functools import partial

from ringcheck.analysis.rules.patterns import QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl
from ringcheck.analysis.rules.sequels import LAST_ERROR_MARK, RAISED_MARK
from ringcheck.model.explain.lines import WARN_MARK

_fault = partial(Rule, depth=Depth.FAULT, blames=Blame.RANK)

_CHECK_THE_GPU = (
    "check the driver and the GPU's state; NCCL_DEBUG=INFO shows the calls that led to it"
)
_NVSHMEM_DEBUG = "run with NVSHMEM_DEBUG=INFO; the first such line is nearest to the cause"

OF_TOOLS = (
    _fault(
        "gpu_call_failed",
        (*nccl("Cuda failure"), "HIP failure", "ROCr failure", "Test CUDA failure"),
        "a GPU runtime call failed: {what}",
        _CHECK_THE_GPU,
        r"(?:WARN|Test|FATAL ERROR\]:|\.\w+:\d+) \w+ failure.*?'(?P<what>[^']*)",
    ),
    _fault(
        "gpu_call_failed",
        ("CUDA error", "HIP error", "HIP failure", "cuda failed with", "CUDA unknown error"),
        "a GPU runtime call failed: {what}",
        "look for an Xid or amdgpu's messages in dmesg; CUDA_LAUNCH_BLOCKING=1 shows the call",
        r"(?:(?:Error|exception|what\(\)|FATAL ERROR\]): +(?:(?:CUDA|HIP) (?:error|failure): |"
        r"(?=CUDA unknown))|\] cuda failed with )(?P<what>.+)",
    ),
    _fault(
        "gpu_call_failed",
        ("Failed: Cuda error", "Failed: CUDA error", "Failed: HIP error"),  # NCCL's examples
        "a GPU runtime call failed: {what}",
        _CHECK_THE_GPU,
        r"error \S+:\d+ '(?P<what>[^']*)",
    ),
    _fault(
        "shmem_failed",
        ("at RocSHMEM",),
        "a call in rocSHMEM failed: {what}",
        "check rocminfo where the ranks run; AMD_LOG_LEVEL=3 shows the calls that led to it",
        r"Error: (?P<what>.+) at RocSHMEM::",
    ),
    _fault(
        "shmem_failed",
        ("rocshmem", "rocSHMEM"),
        "rocSHMEM failed: {what}",
        "run with ROCSHMEM_DEBUG_LEVEL=info; the first such line is nearest to the cause",
        r"(?:^|[ :\]])E(?:(?P<rank>\d{4})|-001) (?P<what>.+) \w+@\S+:\d+$",
        blames=Blame.NAMED,
    ),
    _fault(
        "gpu_call_failed",
        ("error: '",),
        "a HIP call failed: {what}",
        "check rocminfo where the ranks run; AMD_LOG_LEVEL=3 shows the calls that led to it",
        r"error: '(?P<what>[^']+)'\(\d+\) at \S+:\d+",
    ),
    _fault(
        "shmem_failed",
        ("non-zero status", "NULL value"),
        "NVSHMEM failed: {what}",
        _NVSHMEM_DEBUG,
        r"\.(?:cu|cpp|c|h):(?:\w+:)?\d+: (?:non-zero status: -?\d+:?|NULL value) (?P<what>.+)",
    ),
    _fault(
        "shmem_failed",
        ("nvshmem initialization failed", "aborting due to error in"),
        "NVSHMEM gave up: {what}",
        _NVSHMEM_DEBUG,
        r":\d+: (?P<what>(?:nvshmem init|aborting due).*)",
        depth=Depth.LINK,
        fatal=True,
    ),
    _fault(
        "shmem_failed",
        ("ROCSHMEM_ERROR: ", "Unrecoverable error: MPI Failure"),
        "rocSHMEM failed: {what}",
        "check that its backend fits the host's network, and that MPI and UCX are built with ROCm",
        r"(?:_ERROR|[Ee]rror): (?P<what>.+)",
    ),
    _fault(
        "ucx_failed",
        ("UCX",),
        "UCX failed: {what}",
        "run with UCX_LOG_LEVEL=info, and check `ucx_info -d` on that host",
        r"\bUCX +(?:ERROR|FATAL) +(?P<what>.+)",
    ),
)

LAST_RESORTS = (
    _fault(
        "library_error",
        ("[FATAL ERROR]",),
        "the library reported a fatal error: {what}",
        "run again with NCCL_DEBUG=INFO, which shows the calls that led to it",
        r"\[-?\d+\] .*\[FATAL ERROR\]:? ?(?P<what>.+)",
        quotes=True,
    ),
    _fault(
        "library_warning",
        (LAST_ERROR_MARK,),
        "the library warned: {what}",
        "a call failed with this as its last error; NCCL_DEBUG=WARN shows the warnings before it",
        QUOTE,
        fatal=True,
        quotes=True,
    ),
    _fault(
        "library_warning",
        (WARN_MARK,),
        "the library warned: {what}",
        "if the launch failed, start from its first warning; passing ones print warnings too",
        QUOTE,
        quotes=True,
    ),
    _fault(
        "exception",
        ("what():",),
        "a C++ exception was not caught: {what}",
        "take a core dump, which shows where it was thrown",
        r"what\(\):  (?!.*(?:NCCL|gloo|[Ww]atchdog))(?P<what>.+)",
        fatal=True,
        quotes=True,
    ),
    _fault(
        "exception",
        (RAISED_MARK,),
        "a rank raised {what}",
        "the traceback above this line shows where; other ranks fail only because this one left",
        RAISED_MARK + "(?P<what>.+)",
        # Ranks that never met leave their framework to fail in its own words.
        follows=("wrong_interface", "gloo_unconnected", "rendezvous_failed", "mpi_unreachable"),
        quotes=True,
    ),
)
