"""Workers, GPUs and named locks, leased to one job at a time."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec import Struct

from ringcheck.model.launch.machine import Gpu, Vendor
from ringcheck.model.launch.placement import Host
from ringcheck.model.units import counted

ANY_ARCHITECTURE = "any"
# The most workers that are chosen unasked. gfx1201 hangs with more.
WORKER_CAPS: Mapping[str, int] = {ANY_ARCHITECTURE: 48, "gfx1201": 8}


def default_workers(cpus: int, gpus: Sequence[Gpu], caps: Mapping[str, int] = WORKER_CAPS) -> int:
    present = {ANY_ARCHITECTURE, *((gpu.architecture or "").partition(":")[0] for gpu in gpus)}
    return max(1, min([cpus // 2, *(cap for name, cap in caps.items() if name in present)]))


class Needs(Struct, frozen=True):
    workers: int = 1  # more than there are means all
    gpus: int | None = None  # None: not stated
    gpu_slots: int = 1  # the jobs that it counts as, on each of its GPUs
    locks: frozenset[str] = frozenset()
    hosts: int = 0  # of those that jobs share; more than there are means all


@dataclass(frozen=True)
class Lease:
    needs: Needs
    workers: tuple[int, ...]  # numbered from 1
    gpus: tuple[Gpu, ...]
    vendor: Vendor | None  # of the host's GPUs, also where none is leased
    hosts: tuple[Host, ...] = ()


class Slots:
    def __init__(
        self,
        workers: int,
        gpus: Sequence[Gpu] = (),
        jobs_per_gpu: int | None = None,
        hosts: Sequence[Host] = (),
    ) -> None:
        """Without `jobs_per_gpu`, the workers are spread evenly over the GPUs."""
        self.workers = workers
        self.gpus = tuple(gpus)
        self._jobs_per_gpu = jobs_per_gpu or -(-workers // max(len(gpus), 1))
        self._idle = list(range(1, workers + 1))
        self._room = dict.fromkeys(self.gpus, self._jobs_per_gpu)
        self._jobs_on = dict.fromkeys(hosts, 0)
        self._locked: set[str] = set()
        self._released = asyncio.Event()

    def shortage(self, needs: Needs) -> str | None:
        """Why such a job can never run here."""
        if needs.gpus and needs.gpus > len(self.gpus):
            return f"needs {counted(needs.gpus, 'GPU')}; found {len(self.gpus)}"
        return None

    def capacity(self, needs: Needs) -> int:
        """How many such jobs can run at once."""
        limits = [1 if needs.locks else self.workers // self._workers_for(needs)]
        if needs.gpus:
            jobs_per_gpu = self._jobs_per_gpu // self._slots_for(needs)
            limits.append(jobs_per_gpu * len(self.gpus) // needs.gpus)
        return min(limits)

    def lease(self, needs: Needs) -> Lease | None:
        """None while something that it needs is taken."""
        workers, slots = self._workers_for(needs), self._slots_for(needs)
        if workers > len(self._idle) or needs.locks & self._locked:
            return None
        least_busy = heapq.nlargest(needs.gpus or 0, self.gpus, key=self._room.__getitem__)
        if any(self._room[gpu] < slots for gpu in least_busy):
            return None
        for gpu in least_busy:
            self._room[gpu] -= slots
        self._locked |= needs.locks
        numbers = tuple(heapq.heappop(self._idle) for _ in range(workers))
        gpus = tuple(gpu for gpu in self.gpus if gpu in least_busy)
        idlest = set(heapq.nsmallest(needs.hosts, self._jobs_on, key=self._jobs_on.__getitem__))
        hosts = tuple(host for host in self._jobs_on if host in idlest)
        for host in hosts:
            self._jobs_on[host] += 1
        return Lease(needs, numbers, gpus, self.gpus[0].vendor if self.gpus else None, hosts)

    @asynccontextmanager
    async def turn(self, needs: Needs) -> AsyncIterator[Lease]:
        """Waits for a lease and holds it, for callers with no better job to start meanwhile."""
        while (lease := self.lease(needs)) is None:
            self._released.clear()
            await self._released.wait()
        try:
            yield lease
        finally:
            self.release(lease)

    def release(self, lease: Lease) -> None:
        for number in lease.workers:
            heapq.heappush(self._idle, number)
        for gpu in lease.gpus:
            self._room[gpu] += self._slots_for(lease.needs)
        for host in lease.hosts:
            self._jobs_on[host] -= 1
        self._locked -= lease.needs.locks
        self._released.set()

    def _workers_for(self, needs: Needs) -> int:
        return min(needs.workers, self.workers)

    def _slots_for(self, needs: Needs) -> int:
        return min(needs.gpu_slots, self._jobs_per_gpu)
