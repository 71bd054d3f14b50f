"""Where the buffers of each call lie in the memory of a process's ranks."""

from collections.abc import Sequence

from ringcheck.model.bench.benchmarks import MAX_MISALIGNMENT
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.bench.engine import Allocate
from ringcheck.ranks.engine.backend import Backend, Buffers, Work
from ringcheck.ranks.engine.trial import GUARD_BYTES

Window = Sequence[Buffers]  # the place of one call, for each rank of the process

_ALIGNMENT = 2 << 20  # of each buffer, as if it were an allocation of its own
_MARGIN = GUARD_BYTES + 8 * MAX_MISALIGNMENT
_MIN_CAPACITY = 1 << 20  # so that small calls have a window each, however short the sweep is
_MAX_SPARE_BYTES = 32 << 20


class Arena:
    """Holds an input and an output buffer for each rank, and before each of them a spare window."""

    def __init__(self, backend: Backend, request: Allocate) -> None:
        self._backend, self._misalignment = backend, request.misalignment
        self._capacity = max(request.size, _MIN_CAPACITY)
        self.spare_bytes = 0 if backend.has_own_barrier else min(request.size, _MAX_SPARE_BYTES)
        self._first_window = _aligned(self.spare_bytes + _MARGIN)
        self._output = self._first_window + _aligned(self._capacity + _MARGIN)
        self.allocations = backend.allocate(2 * self._output, request.buffers)

    def windows(self, work: Work, calls: int) -> list[Window]:
        """Returns the places of the calls. Each lies one buffer's length further on."""
        size = size_of(work)
        fitting = min(self._capacity // size, self._backend.max_windows(size)) if size else 1
        offsets = (self._first_window + number * size for number in range(min(calls, fitting)))
        return [self._window(work, offset) for offset in offsets]

    def spare_window(self, work: Work) -> Window:
        """Returns a place apart from all the others, for a call of up to `spare_bytes`."""
        return self._window(work, 0)

    def _window(self, work: Work, offset: int) -> Window:
        shape, itemsize = work.shape, DTYPES[work.operation.dtype].itemsize
        from_start = work.operation.collective in self._backend.in_place_from_start
        window = []
        for rank, allocation in zip(self._backend.ranks, self.allocations, strict=True):
            input = allocation.address + offset + self._misalignment * itemsize
            output = input + self._output
            if work.in_place:
                own_block = output + rank * shape.block * itemsize
                input = own_block if shape.send < shape.receive else output
                output = own_block if shape.receive < shape.send and not from_start else output
            window.append(Buffers(input, output))
        return window


def size_of(work: Work) -> int:
    return work.shape.span * DTYPES[work.operation.dtype].itemsize


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
