"""The kernel's log: the GPU drivers, PCIe, the IOMMU and the out-of-memory killer."""

from functools import partial

from ringcheck.analysis.rules.patterns import BUS, HOST, PID, RANK
from ringcheck.analysis.rules.rule import Blame, Depth, Rule

_root = partial(Rule, depth=Depth.ROOT, blames=Blame.HOST)
_clue = partial(Rule, depth=Depth.CLUE, blames=Blame.HOST)
_oom_kill = partial(_root, "out_of_memory", fatal=True, family="oom_killer")

_MORE_MEMORY = "ask for more memory, as with Slurm's --mem, or run fewer ranks on a host"
_REPLACE = "take the host out of use and reset the GPU; if it happens again, have the GPU replaced"
_NO_TRANSLATION = (
    "start the kernel with iommu=pt or without the IOMMU, and turn ACS off in the PCIe switches; "
    "NCCL_P2P_DISABLE=1 and NCCL_NET_GDR_LEVEL=LOC avoid such transfers"
)
# What blocked transfers between PCIe devices look like to a program.
_BLOCKED = (
    *("collective_timeout", "ib_completion_error", "p2p_failed", "time_limit", "truncated"),
    "wrong_values",
)


def _xid(numbers: str) -> str:
    return rf"Xid \((?:PCI:)?{BUS}[^)]*\): (?P<xid>{numbers})\b"


RULES = (
    _root(
        "gpu_fault",
        ("NVRM: Xid",),
        "GPU {bus} has fallen off the bus (Xid {xid})",
        "restart the host; if it happens again, check that GPU's power, cooling and seating",
        _xid("79"),
    ),
    _root(
        "gpu_fault",
        ("NVRM: Xid",),
        "GPU {bus} has an uncorrectable (ECC) error in its memory (Xid {xid})",
        _REPLACE + " (see `nvidia-smi -q -d ECC,ROW_REMAPPER`)",
        _xid("48|64|94|95|140"),
    ),
    _root(
        "nvlink_failed",
        ("NVRM: Xid",),
        "an NVLink of GPU {bus} failed (Xid {xid})",
        "see `nvidia-smi nvlink -e` and the Fabric Manager's log, and reset the GPUs and switches",
        _xid("74|14[4-9]|150|155") + "(?!.*Nonfatal)",
    ),
    _root(
        "gpu_fault",
        ("NVRM: Xid",),
        "the firmware of GPU {bus} stopped answering (Xid {xid})",
        "restart the host; if it happens again, update the driver",
        _xid("61|62|119|120|143"),
    ),
    _root(
        "gpu_fault",
        ("NVRM: Xid",),
        "a kernel on GPU {bus} made an illegal access (Xid {xid})",
        "run the program under compute-sanitizer; suspect the GPU only if no other one does this",
        _xid("13|31") + rf"(?:, pid={PID})?",
        depth=Depth.FAULT,
    ),
    # The driver cleans up after a process, or notes what it has corrected.
    _clue("gpu_fault", ("NVRM: Xid",), "", "", _xid(r"43|45|63|92|\d+(?=.*Nonfatal)")),
    _root(
        "gpu_fault",
        ("NVRM: Xid",),
        "the driver reported Xid {xid} for GPU {bus}",
        "look the number up in NVIDIA's catalog of Xid errors, and run nvidia-bug-report.sh",
        _xid(r"\d+"),
        depth=Depth.FAULT,
    ),
    _root(
        "gpu_fault",
        ("fallen off the bus", "device lost from bus"),
        "a GPU has fallen off the bus",
        "restart the host; if it happens again, check that GPU's power, cooling and seating",
    ),
    _root(
        "nvlink_failed",
        ("SXid",),
        "NVSwitch {bus} reported a fatal error (SXid {xid})",
        "stop the Fabric Manager, reset all GPUs and switches of the host, and start it again",
        _xid(r"\d+") + ", Fatal",
    ),
    _root(
        "fabric_manager",
        ("NV_ERR_FABRIC_STATE_OUT_OF_SYNC",),
        "the NVLink fabric state that the driver has cached is out of sync, so multicast (NVLS) "
        "memory cannot be mapped",
        "stop the Fabric Manager, reset the GPUs and start it again, or restart the host; "
        "NCCL_NVLS_ENABLE=0 and NVSHMEM_DISABLE_NVLS=1 run without NVLS",
    ),
    _root(
        "driver_mismatch",
        ("NVRM: API mismatch",),
        "NVIDIA's kernel module and its libraries have different versions",
        "restart the host, which loads the module that was installed with the libraries",
    ),
    _root(
        "gpu_fault",
        ("RmInitAdapter failed",),
        "the driver could not start GPU {bus}",
        "restart the host; if the GPU is still missing from nvidia-smi, have it checked",
        BUS,
    ),
    _root(
        "gpu_fault",
        ("uncorrectable hardware error", "uncorrectable hardware errors"),
        "GPU {bus} has an uncorrectable (ECC) error",
        _REPLACE + " (see `amd-smi metric --ecc`)",
        rf"amdgpu {BUS}(?!.* 0 (?:new )?uncorr)",
    ),
    _root(
        "gpu_fault",
        ("page fault",),
        "a kernel on GPU {bus} made an illegal access",
        "find the kernel with AMD_SERIALIZE_KERNEL=3 and AMD_LOG_LEVEL=3",
        rf"amdgpu {BUS}.*\[(?:gfx|mm)hub",
        depth=Depth.FAULT,
    ),
    _root(
        "gpu_fault",
        ("GPU reset begin", "MES failed to respond", "timeout, signaled seq"),
        "GPU {bus} hung, and its driver had to reset it",
        "update the amdgpu driver and its firmware; if only this GPU does it, have it checked",
        rf"amdgpu {BUS}",
        depth=Depth.FAULT,
    ),
    _clue(
        "no_pcie_atomics",
        ("PCIE atomic ops is not supported", "PCI rejects atomics"),
        "the PCIe slot of a GPU does not pass atomic operations, which RCCL's kernels need",
        "move that GPU to a slot that is wired to the CPU, not to the chipset; in a virtual "
        "machine, let the root port complete atomics",
        rf"^(?:.*?{BUS})?",
        leads_to=("gpu_call_failed", "call_failed", "no_gpu", "too_few_gpus", "no_pcie_atomics"),
    ),
    _root(
        "pcie_blocked",
        ("IO_PAGE_FAULT", "DMAR: [DMA"),
        "the IOMMU blocked a device's direct access to memory",
        _NO_TRANSLATION,
        r"^(?!.*\b(?:[xe]hci|ahci|nvme|snd_hda|iwlwifi|ast|r8169)[\w-]* \w{4}:)",
    ),
    _clue(
        "pcie_blocked",
        ("ACSCtl:",),
        "PCIe ACS is on, which sends transfers between devices through the IOMMU",
        _NO_TRANSLATION,
        r"ACSCtl:\s+SrcValid\+",
        leads_to=_BLOCKED,
    ),
    _clue(
        "pcie_blocked",
        ("Default domain type: Translated",),
        "the IOMMU translates addresses, which breaks transfers between PCIe devices",
        _NO_TRANSLATION,
        leads_to=_BLOCKED,
    ),
    _root(
        "pcie_error",
        ("PCIe Bus Error",),
        "PCIe device {bus} reported an uncorrected error",
        "find the device with `lspci -s {bus}`, and have its slot, riser and cables checked",
        rf"{BUS}.*severity=Uncorrect",
    ),
    _clue(
        "ib_link_down",
        ("Link down",),
        "the link of network card {bus} went down",
        "check that port's cable and transceiver with mlxlink, and the switch's log",
        rf"mlx\d_core {BUS}",
        leads_to=("ib_no_connectivity", "ib_completion_error"),
    ),
    _root(
        "rank_died",
        ("segfault at",),
        "process {pid} crashed with a segmentation fault in {where}",
        "take a core dump, and look for mixed versions of that file",
        rf"\[{PID}\]: segfault at .* in (?P<where>[^\[\s]+)",
        depth=Depth.CLUE,
        leads_to=("peer_lost", "collective_timeout", "program_failed"),
    ),
    _oom_kill(
        ("of memory: Kill", "of memory: Killed"),
        "the host's memory ran out, and the kernel killed process {pid} ({name})",
        _MORE_MEMORY,
        rf"Kill(?:ed)? process {PID} \((?P<name>[^)]*)",
    ),
    _oom_kill(
        ("Out Of Memory",),
        "the memory of {host} ran out, and rank {rank} was killed",
        _MORE_MEMORY,
        rf"{HOST}: task {RANK}: Out Of Memory",
        blames=Blame.NAMED,
    ),
    _oom_kill(
        ("Out Of Memory",),
        "the memory of {host} ran out, and ranks were killed",
        _MORE_MEMORY,
        rf"{HOST}: tasks [\d,-]+: Out Of Memory",
        blames=Blame.NAMED,
    ),
    _oom_kill(
        (
            *("oom-kill", "oom-killer", "oom_kill", "OOMKilled", "Out Of Memory", "OUT_OF_MEMORY"),
            *("of memory: Kill", "of memory: Killed", "job memory limit", "TERM_MEMLIMIT"),
            *("), being killed", "node running low on memory"),
        ),
        "the host's memory ran out, and a process was killed",
        _MORE_MEMORY,
        r"oom.kill(?:er:| event|:)|OOMKilled(?!\W+false)|: Out Of Memory|(?<!\w)OUT_OF_MEMORY|"
        r": Kill|xceeded job mem|TERM_|memory limit \(|killed due to the node",
    ),
)
