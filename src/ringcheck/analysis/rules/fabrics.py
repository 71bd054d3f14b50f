"""Network plugins and the layers under them: libfabric with EFA or Slingshot, and UCX."""

from functools import partial

from ringcheck.analysis.rules.infiniband import WITHOUT_RDMA
from ringcheck.analysis.rules.patterns import QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_ofi = partial(Rule, "ofi_failed")
_ucx = partial(Rule, "ucx_failed")

_SECURITY_GROUP = (
    "put the instances in one subnet, and in a security group that allows all traffic from and to "
    "that group itself"
)

RULES = (
    Rule(
        "no_network",
        nccl("Error: network ", "Failed to initialize any NET plugin"),
        "the network that was asked for is missing, or none can be started",
        "check NCCL_NET and NCCL_NET_PLUGIN, and that every host can load the plugin",
        r"network .* not found|any NET plugin",
        blames=Blame.HOST,
        fatal=True,
    ),
    Rule(
        "no_rdma",
        (
            *("aws-ofi-nccl initialization failed", "Unable to find a protocol that worked"),
            *("No eligible providers were found", "Could not find any optimal provider"),
            *("Only EFA provider is supported", "OFI fi_getinfo() call failed"),
            *("NET/OFI Failed to initialize", "NET/OFI Initializing plugin failed"),
        ),
        "the libfabric plugin found no network that it can use",
        "if the host has EFA or Slingshot, check `fi_info` and that the container has the devices; "
        "otherwise NCCL goes on with its own transports",
        depth=Depth.HARMLESS,
        blames=Blame.HOST,
        leads_to=WITHOUT_RDMA,
    ),
    _ofi(
        ("NET/OFI",),
        "libfabric could not lock the memory that it needs",
        "raise `ulimit -l` to unlimited (in Docker, --ulimit memlock=-1); if EFA has run out of "
        "huge pages, set FI_EFA_USE_HUGE_PAGE=0",
        "Cannot allocate memory",
        blames=Blame.HOST,
    ),
    _ofi(
        ("Unable to register memory", "register memory region"),
        "libfabric could not register a buffer: {why}",
        "update the EFA installer or libfabric, and check GPUDirect (efa_nv_peermem or DMA-BUF); "
        "with NCCL 2.19 or later, old ones need FI_EFA_SET_CUDA_SYNC_MEMOPS=0",
        r"NET/OFI.*(?:Error|ERROR): (?P<why>[^']+)",
        blames=Blame.HOST,
    ),
    _ofi(
        ("Unresponsive receiver", "Unreachable remote", "Unable to insert remote address"),
        "EFA traffic got no answer from a peer",
        f"if the peer was alive, {_SECURITY_GROUP}",
        depth=Depth.LINK,
        blames=Blame.PEER,
    ),
    _ofi(
        ("completed with error",),
        "a libfabric transfer failed: {what}",
        "if the peer was alive, run with FI_LOG_LEVEL=warn, which gives the provider's reason",
        r"NET/OFI (?P<what>.*)",
        depth=Depth.LINK,
    ),
    _ofi(
        ("A process has executed an operation involving a call",),
        "the program forked, which libfabric's EFA provider refuses on this kernel",
        "set FI_EFA_FORK_SAFE=1",
        r"fork\(\)(?s:.*)(?:EFA|Libfabric)",
        below=6,
    ),
    _ofi(
        ("FI_EFA_USE_DEVICE_RDMA=1 was set by",),
        "FI_EFA_USE_DEVICE_RDMA=1 was set, but this EFA device has no RDMA read",
        "unset FI_EFA_USE_DEVICE_RDMA",
    ),
    _ofi(
        ("OFI addrinfo() failed", "OFI fi_getinfo() failed"),
        "MPI found no libfabric provider that it can use",
        "compare FI_PROVIDER with `fi_info -l` where the ranks run, or unset it",
        blames=Blame.HOST,
    ),
    _ofi(
        ("NET/OFI",),
        "the libfabric plugin failed: {what}",
        "check `fi_info` where the ranks run; FI_LOG_LEVEL=warn gives the provider's reason",
        r"NCCL WARN NET/OFI (?P<what>.*RC: .*)",
        depth=Depth.FAULT,
        blames=Blame.HOST,
    ),
    _ucx(
        ("is not available, please use", "are not available, please use"),
        "UCX_NET_DEVICES or UCX_TLS names what this host lacks: {what}",
        "choose from those that the line lists, or unset the variable",
        r"UCX +WARN +(?P<what>.*?) (?:is|are) not",
        depth=Depth.CLUE,
        blames=Blame.HOST,
        leads_to=("ucx_failed", "mpi_unreachable", "program_failed"),
    ),
    _ucx(
        ("no usable transports", "no active messages transport", "no remote registered memory"),
        "UCX has no transport that reaches a peer",
        "widen or unset UCX_TLS and UCX_NET_DEVICES, and compare `ucx_info -d` between the hosts",
        "UCX +ERROR",
    ),
    _ucx(
        ("ibv_reg_mr", "failed to register address"),
        "UCX could not register memory with a network card",
        "for GPU memory, load nvidia-peermem and use a UCX built with CUDA or ROCm; for host "
        "memory, raise `ulimit -l`",
        "UCX +ERROR",
        blames=Blame.HOST,
    ),
    _ucx(
        ("process_vm_readv", "process_vm_writev"),
        "UCX may not read the memory of another rank on its host",
        "give the container CAP_SYS_PTRACE, or set UCX_TLS=^cma",
        "Operation not permitted",
        blames=Blame.HOST,
    ),
    Rule(
        "ib_no_connectivity",
        ("Transport retry count exceeded", "RETRY EXCEEDED ERROR", "transport retry counter"),
        "RDMA traffic got no answer from a peer (retries exceeded)",
        "if the peer was alive, test the two cards with ib_write_bw, and name cards that reach "
        "each other in UCX_NET_DEVICES",
        depth=Depth.LINK,
        family="ib_completion",
    ),
    Rule(
        "ib_completion_error",
        ("Local protection on", "Local protection error on"),
        "a network card was refused access to local memory, as when PCIe ACS or the IOMMU breaks "
        "GPUDirect RDMA",
        "turn ACS off on that host, and check nvidia-peermem",
        "synd 0x",
        blames=Blame.HOST,
        family="ib_completion",
    ),
    _ucx(
        ("dest_addr",),
        "UCX cannot connect to a peer at {peer}: {why}",
        "if that address is not on the hosts' common network, as Docker's 172.17.0.1 is not, name "
        "the right interface in UCX_NET_DEVICES",
        r"UCX +ERROR +connect\(.*dest_addr=(?P<peer>\S+):\d+\) failed: (?P<why>.+)",
        depth=Depth.LINK,
    ),
    _ucx(
        ("Destination is unreachable", "Endpoint timeout"),
        "UCX cannot reach a peer",
        "if the peer was alive, set UCX_NET_DEVICES to a device on a network that all hosts share",
        "(?i)ucx|ucp_",
        depth=Depth.LINK,
    ),
    Rule(
        "no_network",
        nccl("No GIN-capable devices", "GIN not supported", "GIN is disabled", "support GIN"),
        "the program asked for GPU-initiated networking (GIN), which this system lacks: {what}",
        "check NCCL_GIN_ENABLE and NCCL_GIN_TYPE, and that every host has cards that support it",
        QUOTE,
        depth=Depth.FAULT,
        family="no_gin",
    ),
)
