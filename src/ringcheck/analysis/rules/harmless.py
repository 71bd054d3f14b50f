"""Warnings that passing jobs print too. They are never the cause of a failure."""

from functools import partial

from ringcheck.analysis.rules.patterns import QUOTE
from ringcheck.analysis.rules.rule import Depth, Rule, nccl

_advice = partial(Rule, depth=Depth.HARMLESS)
_quoted = partial(Rule, pattern=QUOTE, depth=Depth.HARMLESS, quotes=True)

RULES = (
    _advice(
        "no_iommu_passthrough",
        ('Missing "iommu=pt"', 'Missing "amd_iommu=on"'),
        "the kernel was started without iommu=pt",
        "if launches hang, add iommu=pt to the kernel command line; passing ones print this too",
    ),
    _advice(
        "numa_balancing",
        ("NUMA auto balancing enabled",),
        "NUMA balancing is on, which makes times vary",
        "For steady figures: sysctl kernel.numa_balancing=0",
    ),
    _advice(
        "no_fine_grain",
        ('Missing "HSA_FORCE_FINE_GRAIN_PCIE=1"',),
        "HSA_FORCE_FINE_GRAIN_PCIE is not set",
        "set it to 1 where GPUs talk over PCIe",
    ),
    _advice(
        "no_scratch_setting",
        ("HSA_NO_SCRATCH_RECLAIM",),
        "HSA_NO_SCRATCH_RECLAIM is not set, which slows small collectives",
        "set it to 1; passing launches print this too",
        "NCCL WARN",
    ),
    _quoted(
        "setting_ignored",
        (
            *nccl(
                *("is being ignored because", "User asked for a", "Ignoring SHM locality"),
                *("is greater than the maximum allowed", "is too big. Limiting value", "cap it to"),
                *("is larger than maxCTAs", "is not a valid value 0/1", "defaulting to ALL"),
                *("Unsetting POLICY_EFFICIENCY", "falling back to graphStreamOrdering"),
                *(
                    "ignoring address",
                    "ignoring mask",
                    "ignoring NCCL_ALGO",
                    "not dumping topology",
                ),
                *("Invalid NCCL_NTHREADS", "Invalid NCCL_LL128_NTHREADS", "Duplicate registration"),
            ),
            *("set by environment is ignored", "not dumping Rome model", "invalid netGdrLevel"),
        ),
        "the library did not follow a setting: {what}",
        "correct or remove that setting; the library went on without it",
    ),
    _quoted(
        "harmless_warning",
        (
            *nccl(
                *("Cannot initialize CollNet", "disabling CollNet", "CollNet does not support"),
                *("No NVML device handle", "No NVML, trying", "Continue without profiler"),
                *("due to old driver, disabling", "No inter-GPU communication protection"),
                *(
                    "GID table changed",
                    "using dlid as fallback",
                    "has a different number of devices",
                ),
                *("already completed. Continue", "Encountered a stale CQE", "not using it"),
                "Resiliency is enabled on a",
            ),
            *("rma_socket requires GDRCopy", "rocprofiler-register failed", "Could not read node"),
            *("SHARP coll init error", "[Service thread] Accept failed Resource"),
            *("Disabling clique-based kernels", "MSCCL++: Cannot enable", "MSCCL++: Feature not"),
            *("Failed to initialize GDRCopy", "GDRCopy support not available", "LL cutoff points"),
            *("Failed to resolve libgdrapi", "ibv_query_port_speed", "DMA_BUF_SUPPORT Failed"),
        ),
        "the library warned, and went on: {what}",
        "nothing; passing launches print this too",
    ),
    _quoted(
        "harmless_warning",
        nccl("Got async event", "Got async error event", "Got non-fatal async event"),
        "the library warned, and went on: {what}",
        "nothing; these events are part of a fabric's normal work",
        pattern=r"WARN (?P<what>.*: (?:client reregistration|port active|communication established|"
        r"GID table change|SM change|LID change|P_Key change|last WQE reached).*)",
    ),
    _quoted(
        "harmless_warning",
        nccl("Failed to execute operation", "Could not receive type from localRank"),
        "the library warned as a communicator was closed: {what}",
        "nothing; passing launches print this too as they end",
        pattern=r"\A.* NCCL WARN (?=.*operation Close|.*res=3(?s:.*)operation Close)(?P<what>.+)",
        below=3,
    ),
    _quoted(
        "harmless_warning",
        nccl("Failed to open libgdrapi"),
        "the library warned, and went on: {what}",
        "install GDRCopy, or unset NCCL_GDRCOPY_ENABLE",
    ),
)
