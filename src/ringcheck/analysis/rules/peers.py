"""What a rank says when another has failed, or when it only repeats its own earlier failure."""

from functools import partial

from ringcheck.analysis.rules.patterns import LIBRARY_SAYS, PEER
from ringcheck.analysis.rules.rule import Depth, Rule, nccl

_FIRST_FAILURE = "look for the rank that failed or stopped first, since this is only a symptom"

_lost = partial(
    Rule,
    "peer_lost",
    message="a peer went away, or the network failed",
    advice=_FIRST_FAILURE + "; NCCL_DEBUG=WARN makes it say why",
    depth=Depth.SYMPTOM,
)
_timeout = partial(
    Rule,
    "collective_timeout",
    message="a collective timed out",
    advice=_FIRST_FAILURE + "; while it hangs, `ncclras` names that rank",
    depth=Depth.SYMPTOM,
    fatal=True,
)

RULES = (
    _lost(
        nccl("Connection closed by remote peer", "Call to recv", "Call to send"),
        pattern=rf"(?:peer|from|to) {PEER}",
    ),
    _lost(
        (
            *nccl("Connection closed by remote peer", "Call to recv failed", "Call to send failed"),
            *nccl("remote process exited or there was a network error", "socket progress error"),
            *("Connection reset by remote peer", "peer process has unexpectedly disconnected"),
        )
    ),
    _lost(
        ("Connection closed by peer", "Read error", "writev"),
        pattern=r"(?:closed by peer|gloo.*(?:Read error|writev)) \[(?P<peer>[\w.:]+)\]",
    ),
    _timeout(("Watchdog caught collective operation timeout", ": Test timeout (")),
    _timeout(
        (
            *("Timed out waiting", "wait timeout after", "Socket Timeout", "monitoredBarrier"),
            "Application timeout caused pair closure",
        ),
        pattern=r"ms for (?:send|recv) op|"
        r"Error: .*(?:timeout after \d+ms|Socket Timeout|monitoredBarrier|pair closure)",
    ),
    _timeout(("Termination timeout for",)),  # XLA
    Rule(
        "hang",
        ("watchdog got stuck",),
        "PyTorch's watchdog hung inside a call of CUDA or NCCL",
        "take that rank's stacks with `py-spy dump --native`; a thread may hold the GIL",
        depth=Depth.SYMPTOM,
        fatal=True,
    ),
    _lost(
        (
            *("Connection reset by peer", "Broken pipe", "Failed to recv, got 0 bytes"),
            *("failed to recv, got 0 bytes", "Connection closed by peer", "Socket closed"),
            *("retrieving ncclUniqueId from", "raised EOFError"),
        ),
        pattern=r"Python raised |Dist\w+Error: |RuntimeError: |btl_tcp.*failed|" + LIBRARY_SAYS,
    ),
    Rule(
        "call_failed",
        nccl(
            *(
                "Failed to execute operation",
                "Socket recv failed while polling",
                "is in abort state",
            ),
            *("Error encountered progressing operation", "Could not receive type from localRank"),
            *("Proxy Call to rank", "ncclProxyClientGetFd call", "ncclProxyCallBlockingUDS call"),
            *(
                "ncclProxyClientQueryFdBlocking call",
                "ncclProxyClientConvertFd call",
                "commReclaim",
            ),
            *("commDestroySync", "destroys proxy resource error", "ncclAsyncJobComplete"),
            *(
                "hostStreamPlanCallback() failed",
                "Failed to set CUDA device",
                "proxyDestroy failed",
            ),
            *("Failed to create CUDA context", "Unexpected connections are not empty"),
        ),
        "the library gave up after an earlier failure, which this log does not show",
        "run again with NCCL_DEBUG=WARN: the first warning gives the cause",
        LIBRARY_SAYS,
        depth=Depth.EXIT,
        family="echo",
        unless=("call_returned",),
    ),
)
