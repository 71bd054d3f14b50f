"""Buffers that are registered with NCCL's communicator, as such or as a symmetric window."""

from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p

from ringcheck.model.bench.benchmarks import BufferKind
from ringcheck.model.bench.engine import BUFFER_FUNCTIONS
from ringcheck.ranks.engine.backend import LackError
from ringcheck.ranks.engine.nccl import WINDOW_SYMMETRIC, Endpoint, Nccl
from ringcheck.ranks.engine.runtime import Device


class Registration:
    def __init__(
        self, nccl: Nccl, kind: BufferKind, devices: Sequence[Device], endpoints: Sequence[Endpoint]
    ) -> None:
        if lacking := [name for name in BUFFER_FUNCTIONS[kind] if not hasattr(nccl.library, name)]:
            raise LackError(f"{nccl.title} has no {lacking[0]}")
        self._nccl, self._kind, self._devices = nccl, kind, devices
        self._allocate, self._register, self._deregister = BUFFER_FUNCTIONS[kind]
        self._communicators = [c_void_p(endpoint.communicator) for endpoint in endpoints]
        self._handles = [c_void_p() for _ in devices]

    def allocate(self, size: int) -> list[int]:
        nccl, addresses = self._nccl, [c_void_p() for _ in self._devices]
        for device, address in zip(self._devices, addresses, strict=True):
            device.select()
            nccl.call(self._allocate, byref(address), c_size_t(size))
        flags = [WINDOW_SYMMETRIC] if self._kind == "symmetric" else []
        nccl.call("ncclGroupStart")  # the ranks register a window together
        for communicator, address, handle in zip(
            self._communicators, addresses, self._handles, strict=True
        ):
            nccl.call(self._register, communicator, address, c_size_t(size), byref(handle), *flags)
        nccl.call("ncclGroupEnd")
        if not all(self._handles):  # NCCL returns success, and would treat them as plain ones
            raise LackError(f"{nccl.title} makes no {self._kind} buffers for these ranks")
        return [address.value or 0 for address in addresses]

    def end(self) -> None:
        for communicator, handle in zip(self._communicators, self._handles, strict=True):
            if handle:
                self._nccl.call(self._deregister, communicator, handle)
