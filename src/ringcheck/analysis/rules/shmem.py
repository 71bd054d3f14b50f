"""NVSHMEM and rocSHMEM."""

from functools import partial

from ringcheck.analysis.rules.rule import Blame, Depth, Rule

_failed = partial(Rule, "shmem_failed")
_of_rocshmem = partial(_failed, fatal=True)
# NVSHMEM tries each transport and goes on, which does no harm within one host.
_skipped = partial(Rule, depth=Depth.CLUE, blames=Blame.HOST, leads_to=("shmem_failed", "no_ibgda"))

RULES = (
    _skipped(
        "gpudirect_failed",
        ("neither nv_peer_mem, or nvidia_peermem detected",),
        "the nvidia-peermem module is not loaded, so NVSHMEM skipped its InfiniBand transport and "
        "cannot reach GPUs on other hosts",
        "run `modprobe nvidia_peermem` on every host",
    ),
    _skipped(
        "gpudirect_failed",
        (
            "cudaHostRegister with IoMemory failed",
            "GPU cannot map UAR",
            "ibgda_nic_mem_gpu_map failed",
        ),
        "the GPU may not map the network card's doorbell, which NVSHMEM's IBGDA transport needs",
        'load the nvidia module with NVreg_RegistryDwords="PeerMappingOverride=1;", or install '
        "GDRCopy and set NVSHMEM_IBGDA_NIC_HANDLER=cpu",
    ),
    _skipped(
        "gpudirect_failed",
        ("cannot allocate buffer on the specified memory type",),
        "NVSHMEM skipped {device}, which cannot use GPU memory for its queues",
        "load nvidia-peermem, or use the open kernel modules, which have DMA-BUF",
        r"device (?P<device>\S+) cannot",
    ),
    _skipped(
        "no_rdma",
        ("is not enumerated as an mlx5 device",),
        "NVSHMEM skipped {device}, since IBGDA works only with mlx5 cards",
        "name mlx5 cards in NVSHMEM_HCA_LIST, or set NVSHMEM_IB_ENABLE_IBGDA=0",
        r"device (?P<device>\S+) is not",
    ),
    _skipped(
        "no_rdma",
        ("no active IB device", "get_device_list failed", "Unable to dlopen libibverbs"),
        "NVSHMEM found no RDMA device with an active port",
        "check ibstat and NVSHMEM_HCA_LIST, and pass /dev/infiniband into the container; within "
        "one host, NVSHMEM_REMOTE_TRANSPORT=none needs no card",
    ),
    _skipped(
        "missing_library",
        ("Unable to open the",),
        "NVSHMEM cannot load its transport {file}",
        "add NVSHMEM's lib folder to LD_LIBRARY_PATH on every host, and check that file with ldd",
        r"open the (?P<file>\S*nvshmem\S*) transport",
    ),
    _skipped(
        "no_rdma",
        ("init failed for transport: IBGDA", "init failed for remote transport"),
        "NVSHMEM could not start its transport {name}",
        "run with NVSHMEM_DEBUG=INFO, which says why; IBGDA needs mlx5 cards, nvidia-peermem or "
        "DMA-BUF, and PeerMappingOverride=1 or GDRCopy",
        r"transport: (?P<name>\w+)",
        family="no_ibgda",
        # Kernels that were written for that transport run all the same.
        leads_to=(
            *("shmem_failed", "illegal_access", "kernel_stopped", "crash", "rank_died"),
            "gpu_call_failed",
        ),
    ),
    Rule(
        "missing_library",
        ("Bootstrap unable to load", "Bootstrap failed to get symbol"),
        "NVSHMEM cannot load its bootstrap plugin {file}",
        "add the lib folders of NVSHMEM and of the MPI that the plugin was built with to "
        "LD_LIBRARY_PATH, or choose another with NVSHMEM_BOOTSTRAP",
        r"'(?P<file>[^']*)",
        blames=Blame.HOST,
    ),
    Rule(
        "symmetric_heap_full",
        ("exceeded NVSHMEM symmetric size", "Not enough space for allocating memory"),
        "NVSHMEM's symmetric heap is too small",
        "raise NVSHMEM_SYMMETRIC_SIZE",
    ),
    Rule(
        "out_of_memory",
        ("cuMemCreate failed", "cudaMalloc failed"),
        "the GPU has no room for NVSHMEM's symmetric heap",
        "lower NVSHMEM_SYMMETRIC_SIZE or the buffers, and look for other processes on the GPU",
        "non-zero status: 2 ",
        blames=Blame.RANK,
    ),
    _failed(
        ("cuMemCreate failed", "cuMemImportFromShareableHandle failed", "cuMemExportToShareable"),
        "NVSHMEM may not make or share the memory of its heap (CUDA error {number}), as on a host "
        "with MNNVL and no IMEX channel",
        "set up IMEX or set NVSHMEM_DISABLE_MNNVL=1; NVSHMEM_DISABLE_CUDA_VMM=1 avoids these calls",
        r"non-zero status: (?P<number>80[01]) ",
        blames=Blame.HOST,
        family="shmem_heap",
    ),
    Rule(
        "invalid_usage",
        ("requires the same number of PEs on all nodes",),
        "the hosts have different numbers of PEs, which NVSHMEM refuses",
        "start the same number of ranks on every host",
    ),
    Rule(
        "invalid_usage",
        ("No more teams available", "teams, but only"),
        "NVSHMEM has run out of teams",
        "raise NVSHMEM_MAX_TEAMS, or destroy the teams that are no longer used",
        "NVSHMEM_MAX_TEAMS|are supported",
    ),
    Rule(
        "invalid_usage",
        ("NVSHMEM API called before NVSHMEM initialization",),
        "NVSHMEM was called before it had been initialised",
        "call nvshmem_init first, and check that only one copy of NVSHMEM is linked",
        depth=Depth.FAULT,
        follows=("shmem_failed",),
    ),
    _failed(
        (
            "cannot allocate mlx5dv_devx_uar",
            "mlx5dv_devx_umem_reg failed",
            "mlx5dv_devx_general_cmd",
        ),
        "the network card refused a call of its direct interface (DEVX), which NVSHMEM's IBGDA and "
        "IBDEVX transports need",
        "give the container the rights for DEVX (try --privileged, or CAP_NET_RAW), "
        "and check that the card's firmware and driver allow it",
        "non-zero status|NULL value",
        blames=Blame.HOST,
    ),
    _failed(
        ("ncclsocket_socket.cpp", "bootstrap_uid.cpp"),
        "the PEs could not reach each other to start NVSHMEM",
        "set NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME to the interface that all hosts share",
        r"socket\w+Connect\b|[Nn]o (?:usable |socket )?(?:listening )?interface",
        depth=Depth.FAULT,
    ),
    _failed(
        ("allgather of",),
        "NVSHMEM's PEs could not exchange their data: {what}",
        "look for the PE that failed first",
        r"non-zero status: \d+ (?P<what>allgather of .*)",
        depth=Depth.LINK,
    ),
    Rule(
        "invalid_usage",
        ("This test requires exactly two processes",),
        "the test needs two PEs, and did not see two",
        "start two ranks; if you did, each ran alone: set NVSHMEM_BOOTSTRAP or "
        "NVSHMEM_BOOTSTRAP_PMI to what the launcher offers",
        depth=Depth.FAULT,
    ),
    _failed(
        ("is not accessible, exiting", "Unable to initialize any transports"),
        "NVSHMEM has no transport that reaches a peer's GPU",
        "between hosts it needs RDMA with nvidia-peermem or DMA-BUF, and within one P2P; "
        "NVSHMEM_DEBUG=INFO shows why each transport was skipped",
        depth=Depth.FAULT,
        fatal=True,
    ),
    Rule(
        "ib_completion_error",
        ("ibv_poll_cq failed", "got completion with err", "Got ibdevx completion with error"),
        "an RDMA transfer of NVSHMEM failed",
        "if the peers were alive, check NVSHMEM_HCA_LIST and NVSHMEM_IB_GID_INDEX, and test the "
        "cards with ib_write_bw",
        depth=Depth.LINK,
        family="ib_completion",
    ),
    Rule(
        "collective_timeout",
        ("received timeout signal from GPU", "DeepEP"),
        "a GPU waited in vain for another PE",
        "look for the PE that failed first, or that did not make the same call",
        r"from GPU|(?<!Warning: )DeepEP (?:(?:dispatch|combine)[\w ]* |error: CPU.*)?timeout",
        family="gpu_waited",
        depth=Depth.SYMPTOM,
        fatal=True,
    ),
    Rule(
        "memory_corrupted",
        ("Symmetric heap usage error detected",),
        "the bookkeeping of rocSHMEM's symmetric heap was overwritten",
        "look for a write past the end of a symmetric buffer, and for a buffer that is freed twice",
        blames=Blame.RANK,
        fatal=True,
    ),
    _failed(
        ("MPI_THREAD_MULTIPLE support disabled",),
        "rocSHMEM needs an MPI with MPI_THREAD_MULTIPLE",
        "start MPI with MPI_Init_thread at that level, and use a build that supports it",
        depth=Depth.CLUE,
        leads_to=("program_failed", "rank_died", "shmem_failed"),
    ),
    _failed(
        ("error occurred in MPI_Win_create",),
        "MPI could not make a window, as rocSHMEM does over its heap in GPU memory",
        "use an Open MPI and a UCX that are built for the GPU, with --mca pml ucx --mca osc ucx",
        depth=Depth.FAULT,
        fatal=True,
    ),
    _of_rocshmem(
        ("requested but GDA backend cannot run", "requested but an invalid device is selected"),
        "rocSHMEM's GDA backend found no active network card of the provider that was asked for",
        "check ibstat, and set ROCSHMEM_GDA_PROVIDER to the make of the card, or unset "
        "ROCSHMEM_BACKEND",
        blames=Blame.HOST,
    ),
    _of_rocshmem(
        ("requested but IPC backend cannot run", "IPC Backend selected but", "ipcImpl.shm_size"),
        "rocSHMEM's IPC backend works within one host, but the PEs are on several",
        "use the GDA or the RO backend (ROCSHMEM_BACKEND), or run on one host",
    ),
    _of_rocshmem(
        (
            "requested but RO backend cannot run",
            "Could not initialize the MPI library",
            "Could not initialize MPI library",
        ),
        "rocSHMEM cannot load the MPI library",
        "add the folder of libmpi.so to LD_LIBRARY_PATH on every host",
        blames=Blame.HOST,
    ),
    _of_rocshmem(
        ("No backend could be selected", "No Backend could be initialized"),
        "none of rocSHMEM's backends can run here",
        "between hosts it needs a supported network card (GDA) or an MPI (RO)",
    ),
    Rule(
        "invalid_usage",
        ("rocSHMEM not initialized", "Unsupported configuration to initialize rocSHMEM"),
        "rocSHMEM was called before it, or the MPI under it, had been initialised",
        "call MPI_Init and rocshmem_init first",
    ),
)
