"""Calls and settings that the library refuses, and ranks that disagree."""

from functools import partial

from ringcheck.analysis.rules.patterns import LIBRARY_SAYS, QUOTE, RANK
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_misuse = partial(Rule, "invalid_usage", pattern=QUOTE, blames=Blame.RANK)

RULES = (
    Rule(
        "no_algorithm",
        nccl("algorithm/protocol available"),
        "no algorithm and protocol are left for a collective",
        "unset or widen NCCL_ALGO and NCCL_PROTO, which rule out all that this hardware has",
        fatal=True,
    ),
    Rule(
        "bad_setting",
        nccl("Unrecognized element token", "Unrecognized prefix token", "must have a prefix"),
        "NCCL_ALGO or NCCL_PROTO holds a name that the library does not know",
        "correct the name that the line quotes",
        f"Unrecognized|{LIBRARY_SAYS}",
    ),
    Rule(
        "bad_environment",
        nccl(
            *("Invalid config", "Invalig config", "is force enabled but", "Unknown netDevs policy"),
            *("NCCL_IB_SUBNET_PREFIX_LEN", "when NCCL_COMM_ID is set", "is too small. Minimum"),
        ),
        "the library refuses a setting: {what}",
        "correct that variable, or that field of ncclConfig_t",
        QUOTE,
    ),
    Rule(
        "size_mismatch",
        nccl("Message truncated"),
        "ranks disagree on the size of a start-up message: {got} bytes came in place of {wanted}",
        "load one version of the library on every host, with the same NCCL_* settings, and create "
        "communicators in the same order on every rank",
        LIBRARY_SAYS + r".*received (?P<got>[\d,]+) bytes instead of (?P<wanted>[\d,]+)",
    ),
    Rule(
        "size_mismatch",
        nccl(
            "message truncated",
            "Message truncated",
            "collective mismatch error",
            "posted incorrect receive info",
        ),
        "ranks disagree on the size of a message",
        "make every rank call the same collectives with the same counts and NCCL_* settings",
        LIBRARY_SAYS,
    ),
    Rule(
        "size_mismatch",
        ("MPI_ERR_TRUNCATE", "Message truncated, error stack"),
        "an MPI rank was sent more than it had asked for",
        "make every rank call the same collectives with the same counts",
    ),
    Rule(
        "ranks_disagree",
        nccl("has already checked in"),
        "two processes joined a communicator as rank {rank}",
        "give each process a rank of its own (--node-rank under torchrun), and use a unique id for "
        "one communicator only",
        rf"rank {RANK} of",
        blames=Blame.NAMED,
    ),
    Rule(
        "ranks_disagree",
        nccl("mismatch in rank count from procs", "mismatch in info from procs"),
        "ranks disagree on the size of their communicator: {what}",
        "give every rank the same number of ranks, and load one version of the library on each",
        r"(?P<what>mismatch in .*)",
    ),
    Rule(
        "ranks_disagree",
        nccl("symmetric registration check failed", "must have identical segment configurations"),
        "ranks registered their buffers differently: {what}",
        "register windows of the same size in the same order on every rank, and use equal offsets",
        QUOTE,
    ),
    _misuse(
        nccl("mismatchs with NCCL device", "is not a valid pointer"),
        "a buffer is not on the communicator's GPU: {what}",
        "select the rank's GPU before allocating, as with torch.cuda.set_device",
    ),
    _misuse(
        nccl("to self without a matching"),
        "a rank sends to or receives from itself without the matching call",
        "put both calls in one group",
    ),
    _misuse(
        nccl("before the previous operation returned ncclSuccess"),
        "a communicator was used before its last call had finished or after it had failed",
        "poll ncclCommGetAsyncError until it gives ncclSuccess",
        depth=Depth.LINK,
    ),
    _misuse(
        nccl("has already been destroyed", "corrupted comm object", "communicator was revoked"),
        "a communicator was used after its end: {what}",
        "look for a second destroy or abort, and for a thread that still uses it",
        depth=Depth.FAULT,
    ),
    _misuse(
        (
            *nccl("captured by the same graph", "be CUDA graph captured", "captured in a graph"),
            "to use an invalidated stream",
        ),
        "a CUDA graph was captured in a way that the library refuses: {what}",
        "capture all streams and communicators of a group in one graph, or none of them",
    ),
    _misuse(
        nccl(
            *("FP8 reduction support", "does not support symmetric memory", "not support multimem"),
            *("Multicast support requested", "host RMA is not supported", "requires CUDA driver"),
            *("not supported prior to CUDA", "RMA not supported", "No RMA-capable devices"),
            *("CE collective not supported", "plugin does not support"),
        ),
        "the program asked for what this hardware or driver lacks: {what}",
        "do without that feature, or run where it is supported",
        blames=Blame.NOBODY,
    ),
    _misuse(
        nccl(
            *("argument is NULL", "invalid root", "invalid type", "invalid reduction operation"),
            *("unknown to this communicator", "Invalid rank requested", "Invalid device count"),
            *("invalid device count", "exceeds ndev", "improper usage of", "not in a group call"),
            *("argument not initialized via", "argument must be initialized via", "ncclCommGrow:"),
            *(
                "are not allowed in the same group",
                "must be suitably aligned",
                "ncclRedOpDestroy :",
            ),
            *("does not match type given", "ncclPutSignal", "ncclWaitSignal:", "ncclSignal:"),
            *("is invalid (must be", "is not within valid range", "Deregister: Could not find"),
            *("Already suspended", "Not in suspended state", "memory manager is disabled"),
            *("with split_share communicators", "Cannot create worldGinBarrier"),
            *("The provided lsaRank", "needs to be valid", "has a NULL user pointer"),
            *("VA represented by", "from child comm netName", "does not match the parent"),
            *("mixing different streams", "Too many async operations", "Too many aggregated"),
            *("Trying to launch too many", "User requested GIN", "is not a member of the LSA team"),
        ),
        "the library refused a call: {what}",
        "correct the call's arguments; NCCL_DEBUG=INFO with NCCL_DEBUG_SUBSYS=COLL prints them",
    ),
    Rule(
        "internal_check",
        nccl(
            *("pass NULL socket", "wrong socket state", "unexpected socket state", "is not ready"),
            *("socket is invalid", "invalid socket", "response for opId", "List loop at"),
            *("Inactive op has", "incomplete proxy op chain", "out of bounds [", "Unknown pattern"),
            *("reqSize is", "respSize is", "Intrusive address map", "unknown desc type"),
            *("descriptor is not a", "Failed to determine", "has bugs", "Group creation failed"),
            *("unable to allocate requests", "unable to allocate subtasks", "ready == 0"),
            *("Sender expected a", "Receiver expected a", "Unknown completion", "invalid IPC"),
            *("could not find mr", "Unknown command", "ran out of channel space", "in shadow pool"),
            *("PXN should not use", "in unknown state", "non-existent virtual device"),
            *("Proxy append", "Mismatched response size", "Attempting to dequeue"),
        ),
        "a check inside the library failed: {what}",
        "load one version of the library and its plugins on every host; if they do, try a newer "
        "one, and report this with a log of NCCL_DEBUG=INFO",
        QUOTE,
        depth=Depth.FAULT,
        follows=("peer_lost", "collective_timeout", "connect_failed"),  # an abort trips them
    ),
)
