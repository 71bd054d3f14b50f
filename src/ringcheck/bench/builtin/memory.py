"""Fits a sweep into the memory that the ranks have."""

from collections import Counter
from collections.abc import Sequence

from ringcheck.bench.matrix import Matrix
from ringcheck.bench.setup import EngineSetup
from ringcheck.host.limits.memory import available_memory
from ringcheck.model.bench.engine import Connected
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.hello import Hello
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import format_size

_GPU_BUFFERS = 2
_GPU_RESERVE_BYTES = 512 << 20  # NCCL allocates for its connections at their first use
_HOST_BUFFERS = 4  # two of ours, and MPI's temporary ones


def fit_sizes(
    setup: EngineSetup, matrix: Matrix, hellos: Sequence[Hello], connected: Sequence[Connected]
) -> tuple[list[int], list[Finding]]:
    """Returns the sizes to run. The default sweep is cut to fit; the user's own is refused."""
    largest, limit = largest_message(setup, hellos, connected)
    wanted = matrix.sizes(setup.default_max_bytes)
    sizes = [size for size in wanted if size <= largest]
    if sizes == wanted:
        return sizes, []
    if matrix.max_bytes or not sizes:
        option = "--max-bytes" if matrix.max_bytes else "--min-bytes"
        raise UsageError(
            f"messages of {format_size(wanted[-1])} do not fit: {limit}; lower {option}"
        )
    message = f"the sweep ends at {format_size(sizes[-1])}: {limit}"
    return sizes, [Finding.of("sizes_reduced", message)]


def largest_message(
    setup: EngineSetup, hellos: Sequence[Hello], connected: Sequence[Connected], copies: int = 1
) -> tuple[int, str]:
    """Returns the largest size whose buffers fit `copies` times on every host, and why in words."""
    processes = Counter(hello.hostname for hello in hellos)
    largest, free, host = min(
        (_largest_size(setup, free, processes[hello.hostname]) // copies, free, hello.node)
        for hello, reply in zip(hellos, connected, strict=True)
        for free in [_free_bytes(setup, reply)]
    )
    memory = "GPU memory" if setup.on_gpu else "memory"
    why = f"{host} has {format_size(free)} of {memory} free, enough for {format_size(largest)}"
    return largest, why


def _free_bytes(setup: EngineSetup, reply: Connected) -> int:
    if not (setup.on_gpu or setup.remote):
        return min(reply.free_bytes, available_memory())  # which knows the container's limit
    return reply.free_bytes


def _largest_size(setup: EngineSetup, free: int, processes_on_host: int) -> int:
    if not setup.on_gpu:
        return free // processes_on_host // _HOST_BUFFERS
    sharers = processes_on_host * setup.ranks_per_process if setup.share_gpu else 1
    return max(free // sharers - _GPU_RESERVE_BYTES, 0) // _GPU_BUFFERS
