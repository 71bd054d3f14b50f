"""One rank of the builtin scope. A check yields what it got, and what that should be."""

from __future__ import annotations

import os
import time
import traceback
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

Pairs = Iterator[Any]

_LENGTHS = (1, 1031, 262_147)  # odd, so that they do not split evenly, up to 1 MiB of floats
_UNWRITTEN = -1


class _Checks:
    def __init__(self, store: str) -> None:
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.everyone = range(self.size)
        self.device = torch.device(os.environ["RINGCHECK_TORCH_DEVICE"])
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            torch.cuda.set_device(self.device)
        self.store = dist.FileStore(store, self.size)
        backend = "nccl" if self.on_gpu else "gloo"
        dist.init_process_group(backend, store=self.store, rank=self.rank, world_size=self.size)

    def data(self, rank: int, length: int, dtype: str = "float32") -> Any:
        """Differs by rank and place. Small whole numbers, so that sums are exact in any order."""
        places = torch.arange(length, device=self.device)
        return ((places * (rank % 6 + 1) + places // 31 + rank * 5) % 31 + 1).to(vars(torch)[dtype])

    def block(self, source: int, target: int, length: int) -> Any:
        return self.data(source, length) + 32 * (source * self.size + target)

    def blank(self, length: int) -> Any:
        return torch.full((length,), _UNWRITTEN, dtype=torch.float32, device=self.device)

    def all_reduce(self, length: int, op: str, dtype: str) -> Pairs:
        got = self.data(self.rank, length, dtype)
        dist.all_reduce(got, getattr(dist.ReduceOp, op.upper()))
        inputs = torch.stack([self.data(rank, length, dtype) for rank in self.everyone])
        yield got, {"sum": inputs.sum, "max": inputs.amax, "min": inputs.amin}[op](0)

    def broadcast(self, length: int) -> Pairs:
        for root in self.everyone:
            got = self.data(root, length) if self.rank == root else self.blank(length)
            dist.broadcast(got, root)
            yield got, self.data(root, length)

    def reduce(self, length: int) -> Pairs:
        for root in self.everyone:
            got = self.data(self.rank, length)
            dist.reduce(got, root)
            if self.rank == root:
                yield got, sum(self.data(rank, length) for rank in self.everyone)

    def all_gather(self, length: int) -> Pairs:
        got = [self.blank(length) for _ in self.everyone]
        dist.all_gather(got, self.data(self.rank, length))
        yield torch.cat(got), torch.cat([self.data(rank, length) for rank in self.everyone])

    def all_gather_into_tensor(self, length: int) -> Pairs:
        got = self.blank(length * self.size)
        _renamed("all_gather_single", "all_gather_into_tensor")(got, self.data(self.rank, length))
        yield got, torch.cat([self.data(rank, length) for rank in self.everyone])

    def reduce_scatter(self, length: int) -> Pairs:
        got = self.blank(length)
        blocks = torch.cat([self.block(self.rank, target, length) for target in self.everyone])
        _renamed("reduce_scatter_single", "reduce_scatter_tensor")(got, blocks)
        yield got, sum(self.block(source, self.rank, length) for source in self.everyone)

    def all_to_all(self, length: int) -> Pairs:
        got = self.blank(length * self.size)
        blocks = torch.cat([self.block(self.rank, target, length) for target in self.everyone])
        dist.all_to_all_single(got, blocks)
        yield got, torch.cat([self.block(source, self.rank, length) for source in self.everyone])

    def gather(self, length: int) -> Pairs:
        root = self.size - 1
        got = [self.blank(length) for _ in self.everyone] if self.rank == root else None
        dist.gather(self.data(self.rank, length), got, root)
        if got:
            yield torch.cat(got), torch.cat([self.data(rank, length) for rank in self.everyone])

    def scatter(self, length: int) -> Pairs:
        root, got = self.size - 1, self.blank(length)
        blocks = [self.block(root, target, length) for target in self.everyone]
        dist.scatter(got, blocks if self.rank == root else None, root)
        yield got, self.block(root, self.rank, length)

    def barrier(self, length: int) -> Pairs:
        """Nobody may leave it before the late rank has arrived."""
        time.sleep(0.1 if self.rank == 0 else 0)
        self.store.add(f"arrived{length}", 1)
        dist.barrier(device_ids=[self.device.index] if self.on_gpu else None)
        yield torch.tensor([self.store.add(f"arrived{length}", 0)]), torch.tensor([self.size])

    def subgroup(self, length: int) -> Pairs:
        members = [0, self.size - 1]
        group = dist.new_group(members)
        if self.rank in members:
            got = self.data(self.rank, length)
            dist.all_reduce(got, group=group)
            yield got, sum(self.data(rank, length) for rank in members)

    def send_recv(self, length: int) -> Pairs:
        for source in self.everyone:
            target = (source + 1) % self.size
            if self.rank == source:
                dist.send(self.block(source, target, length), target)
            elif self.rank == target:
                got = self.blank(length)
                dist.recv(got, source)
                yield got, self.block(source, target, length)

    def batch_isend_irecv(self, length: int) -> Pairs:
        source, target = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        got, sent = self.blank(length), self.block(self.rank, target, length)
        both = [dist.P2POp(dist.isend, sent, target), dist.P2POp(dist.irecv, got, source)]
        for work in dist.batch_isend_irecv(both):
            work.wait()
        yield got, self.block(source, self.rank, length)


def _renamed(new: str, old: str) -> Any:
    return getattr(dist, new, None) or getattr(dist, old)


def _mismatches(checks: _Checks, name: str, arguments: tuple[str, ...]) -> Iterator[str]:
    """Goes on after a wrong value, so that the ranks stay in step."""
    for length in _LENGTHS:
        for got, expected in getattr(checks, name)(length, *arguments):
            wrong = (got != expected).nonzero().flatten()
            if len(wrong):
                at = int(wrong[0])
                yield (
                    f"{name} gave wrong values in {len(wrong):,} of {len(got):,} elements; "
                    f"element {at:,} is {got[at].item()}, not {expected[at].item()}"
                )


def serve(pipe: Any, store: str) -> None:
    """Answers each request with the mismatches and an error, until the pipe closes."""
    checks = None
    while True:
        try:
            name, arguments = pipe.recv()
        except EOFError:
            break
        try:
            checks = checks or _Checks(store)
            pipe.send((list(_mismatches(checks, name, arguments)), None))
        except Exception as error:
            pipe.send(([], f"{type(error).__name__}: {error}\n{traceback.format_exc()}"))
    if checks:
        dist.destroy_process_group()
