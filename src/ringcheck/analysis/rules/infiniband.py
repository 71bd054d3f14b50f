"""InfiniBand and RoCE, through verbs, as NCCL and NVSHMEM use them."""

from functools import partial

from ringcheck.analysis.rules.patterns import ERRNO, LIBRARY_SAYS, PEER, QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

WITHOUT_RDMA = ("no_network", "ib_devices_differ", "ranks_differ")  # what its lack leads to

_of_host = partial(Rule, blames=Blame.HOST)
# Once a card or its port has failed, so does every call.
_setup = partial(_of_host, "ib_setup_failed", follows=("ib_fatal_event", "ib_link_down"))
# NCCL goes on without. That does no harm unless the job needs RDMA, or its hosts then differ.
_left_out = partial(_of_host, "no_rdma", depth=Depth.HARMLESS, leads_to=WITHOUT_RDMA)
_completion = partial(
    Rule,
    signs=nccl("Got completion from peer", "Got completion with error"),
    family="ib_completion",
)

_VERBS = (*nccl("Call to ibv_"), "ibv_reg_mr", "ibv_create_cq", "ibv_create_qp", "ibv_create_srq")
_CALL = r"(?P<call>(?:ibv|mlx5dv)_\w+)"
_MEMLOCK = (
    "raise `ulimit -l` to unlimited where the ranks run: in Docker with --ulimit memlock=-1, "
    "under Slurm with LimitMEMLOCK=infinity for slurmd"
)
_GID = (
    "set NCCL_IB_GID_INDEX (or NVSHMEM_IB_GID_INDEX) to the RoCE v2 entry with an IPv4 address in "
    "`show_gids`, often 3"
)
_PEERMEM = (
    "load nvidia-peermem or use DMA-BUF (on ROCm, NCCL_DMABUF_ENABLE=1); NCCL_NET_GDR_LEVEL=LOC "
    "runs without GPUDirect RDMA"
)
_PORT = "check that port with ibstat and mlxlink, and its cable; NCCL_IB_HCA can leave it out"


def _status(numbers: str) -> str:
    return (
        rf"Got completion (?:from peer (?:{PEER}|\S*) )?"
        rf"with (?:status=|error )(?:\w+\()?(?P<status>{numbers})\b"
    )


RULES = (
    _completion(
        "ib_completion_error",
        message="a network card was refused access to local memory (status 4, local protection "
        "error), as when PCIe ACS or the IOMMU breaks GPUDirect RDMA",
        advice="turn ACS off on that host (`lspci -vvv | grep ACSCtl` must show no SrcValid+), and "
        "check nvidia-peermem; NCCL_NET_GDR_LEVEL=LOC runs without GPUDirect RDMA",
        pattern=_status("4"),
        blames=Blame.HOST,
    ),
    _completion(
        "ib_no_connectivity",
        message="RDMA traffic got no answer from a peer (status 12, retries exceeded); RoCE used a "
        "link-local GID (fe80::), which cannot be routed between subnets",
        advice=_GID,
        pattern=_status("12") + ".*localGid fe80:",
        depth=Depth.LINK,
    ),
    _completion(
        "ib_no_connectivity",
        message="RDMA traffic got no answer from a peer (status 12, retries exceeded)",
        advice="if the peer was alive, test the two cards with ib_write_bw: a failure at the start "
        "means a wrong NCCL_IB_HCA or no route between them, and a later one a bad link or "
        "congestion (raise NCCL_IB_TIMEOUT)",
        pattern=_status("12"),
        depth=Depth.LINK,
        blames=Blame.PEER,
    ),
    _completion(
        "ib_completion_error",
        message="a peer's network card refused an RDMA transfer (status {status})",
        advice="if the peer was alive, check ACS, the IOMMU and nvidia-peermem on its host, and "
        "that both ends have one MTU",
        pattern=_status("9|10|11"),
        depth=Depth.LINK,
        blames=Blame.PEER,
    ),
    _completion(
        "ib_completion_error",
        message="an RDMA transfer was flushed (status 5), since its connection had already failed",
        advice="look for an earlier completion with another status, on this rank or its peer",
        pattern=_status("5"),
        depth=Depth.SYMPTOM,
    ),
    _completion(
        "ib_completion_error",
        message="an RDMA transfer failed with status {status}",
        advice="look the status up in ibv_wc_status, and read the card's messages in dmesg",
        pattern=_status(r"\d+"),
        depth=Depth.FAULT,
        blames=Blame.HOST,
    ),
    _setup(
        (*_VERBS, "mem registration failed", "mlx5dv_create_qp"),
        "RDMA could not lock the memory that it needs, since the limit on locked memory is too low",
        _MEMLOCK,
        r"failed.*Cannot allocate memory|non-zero status: 12 |set max locked memory",
    ),
    _setup(
        ("RLIMIT_MEMLOCK is", "Please set max locked memory", '"memlock" limits'),
        "the limit on locked memory is too low for RDMA",
        _MEMLOCK,
        depth=Depth.CLUE,
        leads_to=("ib_setup_failed", "call_failed", "ucx_failed", "ofi_failed", "shmem_failed"),
    ),
    _of_host(
        "ib_setup_failed",
        (*_VERBS, "mem registration failed"),
        "a network card could not register GPU memory",
        _PEERMEM,
        r"(?:ibv_reg_\w+|registration) failed.*(?:Bad address|Invalid argument|not supported)",
    ),
    _setup(
        ("ibv_modify_qp failed", "ibv_create_ah"),
        "an RDMA connection could not be made, since the peer's address cannot be reached from "
        "this card",
        "choose cards that can reach each other with NCCL_IB_HCA (NCCL_CROSS_NIC=0 where rails are "
        f"apart); for RoCE, {_GID}",
        r"failed.*(?:timed out|unreachable|No route)|non-zero status: (?:101|110|113) ",
        blames=Blame.NOBODY,
    ),
    _setup(
        ("ibv_modify_qp failed",),
        "an RDMA connection could not be made with this port and GID index",
        f"leave cards of another link type out with NCCL_IB_HCA; for RoCE, {_GID}",
        r"Invalid argument|No such device|No data available|non-zero status: (?:19|22|61) ",
    ),
    _setup(
        ("mlx5dv_devx_obj_modify for INIT2RTR_QP", "Unable to create ah"),
        "NVSHMEM could not address a peer's network card",
        f"choose cards that can reach each other with NVSHMEM_HCA_LIST; for RoCE, {_GID}",
        blames=Blame.NOBODY,
    ),
    _setup(
        (*nccl("failed in ncclIbRoceGetVersionNum"), "failed in ib_roce_get_version_num"),
        "the library could not read the RoCE version of a GID, as happens in a container for a GID "
        "of another network namespace",
        "set NCCL_IB_GID_INDEX to a GID that the container owns, or use NCCL 2.26.2 or later, "
        "which skips such GIDs",
        blames=Blame.NOBODY,
    ),
    _left_out(
        nccl("Unable to open device", "Unable to query device", "Unable to query port"),
        "NCCL left out an RDMA device or port that it could not use: {which}",
        "check it with ibv_devinfo, and pass it into the container; or name the same devices on "
        "every host in NCCL_IB_HCA",
        r"NET/IB : Unable to \w+ (?:device )?(?P<which>.+)",
        family="device_left_out",
    ),
    _left_out(
        ("ibv_open_device failed",),
        "an RDMA device cannot be opened",
        "check it with ibv_devinfo, and pass it into the container",
        LIBRARY_SAYS,
        unless=("device_left_out",),
    ),
    _left_out(
        nccl("Failed to open libibverbs", "dlvsym failed on", "lib wrapper not initialized"),
        "NCCL cannot use the RDMA libraries",
        "install rdma-core; without it, traffic between hosts uses TCP",
        r"NET/MLX5|ibv|mlx5dv|WARN lib wrapper",
    ),
    _of_host(
        "no_rdma",
        nccl("NET/IB : No device found"),
        "NCCL found no RDMA device with an active port",
        "check ibstat and NCCL_IB_HCA, and pass /dev/infiniband into the container",
        depth=Depth.CLUE,
        at_info=True,
        leads_to=WITHOUT_RDMA,
    ),
    _setup(
        (*_VERBS, *nccl("NET/MLX5: Call to", "mlx5dv_create_qp failed")),
        "the RDMA call {call} failed: {why}",
        "check the card with ibv_devinfo and dmesg, and that rdma-core fits its driver",
        _CALL
        + r"(?:\(\))? failed (?:with|to create QP:) (?:error |errno )?(?:\d+ )?(?P<why>[^,']+)",
    ),
    _setup(
        ("non-zero status",),
        "the RDMA call {call} failed: {errno}",
        "check the card with ibv_devinfo and dmesg, and NVSHMEM_HCA_LIST",
        rf"status: {ERRNO} (?P<call>ibv_(?!poll)\w+) failed",
    ),
    _setup(
        (
            *_VERBS,
            "ibv_modify_qp failed",
            *nccl("ibv_post_send() failed", "ibv_post_recv() failed"),
        ),
        "the RDMA call {call} failed",
        "for memory and queues, raise `ulimit -l` to unlimited; for ibv_modify_qp, check "
        "NCCL_IB_GID_INDEX and NCCL_IB_HCA",
        _CALL + r"(?:\(\))? failed",
    ),
    Rule(
        "ib_devices_differ",
        nccl("only one link type", "with different link_layer"),
        "the ranks chose network cards of different link types, InfiniBand and RoCE",
        "name cards of one type in NCCL_IB_HCA; ibstat shows each one's link layer",
    ),
    Rule(
        "ib_devices_differ",
        nccl("Detected mixed local Net device counts", "Detected mixed local CollNet device"),
        "the hosts have different numbers of network cards, from {least} to {most}",
        "find the host with a missing or inactive card with ibstat, or name the same cards on all "
        "in NCCL_IB_HCA; NCCL_IGNORE_NET_MISMATCH=1 goes on anyway",
        r"min (?P<least>\d+), max (?P<most>\d+)",
    ),
    _of_host(
        "ib_link_down",
        nccl("Got async event", "Got async error event", "Got non-fatal async event"),
        "an RDMA port went down: {what}",
        _PORT,
        r"NET/IB : (?P<what>.*port error)",
        depth=Depth.FAULT,
    ),
    _of_host(
        "ib_link_down",
        nccl("marked as failed. Initiating recovery", "failed devices out of"),
        "an RDMA device failed: {what}",
        _PORT,
        QUOTE,
        depth=Depth.LINK,
    ),
    _of_host(
        "ib_fatal_event",
        nccl("async fatal event", "Got async event", "Got async error event"),
        "a network card has failed: {what}",
        "take the host out of use, read the card's messages in dmesg, and reset it with mlxfwreset "
        "or a restart",
        r"NET/IB : (?P<what>.*local catastrophic error)",
    ),
    _of_host(
        "ib_fatal_event",
        nccl("async fatal event", "Got async event", "Got async error event"),
        "a network card reported a fatal event: {what}",
        "read the card's messages in dmesg; an access violation points to ACS, the IOMMU or memory "
        "that was freed while in use",
        r"NET/IB : (?P<what>.*)",
        depth=Depth.FAULT,
    ),
    Rule(
        "ib_fatal_event",
        nccl("communicator encountered a fatal error", "Got CQE with error", "The error is fatal"),
        "an RDMA connection has failed",
        "read this rank's earlier NET/IB warning, with NCCL_DEBUG=WARN",
        LIBRARY_SAYS,
        depth=Depth.SYMPTOM,
        unless=("ib_completion",),
    ),
    _of_host(
        "gpudirect_failed",
        (
            *nccl("Peermem is not supported", "requires DMABUF support"),
            *nccl("GDRCOPY lib wrapper", "gdr_pin_buffer", "GDRCOPY failure", "gdr_map"),
        ),
        "a network card or GDRCopy cannot reach GPU memory: {what}",
        "load nvidia-peermem, and gdrdrv for GDRCopy, and pass /dev/gdrdrv into the container",
        QUOTE,
        depth=Depth.FAULT,
    ),
)
