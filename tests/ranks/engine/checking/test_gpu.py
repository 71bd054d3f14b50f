"""Ranks of one process on one GPU, which only NCCL allows, so HIP's double alone is used."""

from ctypes import CDLL
from types import SimpleNamespace

from ringcheck.ranks.engine.checking.gpu import GpuRank
from ringcheck.ranks.engine.nccl import Endpoint
from ringcheck.ranks.engine.runtime import Device, Hip
from support.libraries import hip_double


def test_the_memory_of_a_shared_gpu_counts_once():
    runtime = Hip(CDLL(str(hip_double())))
    devices = [Device(runtime, ordinal) for ordinal in (0, 0, 1)]
    endpoints = [Endpoint(rank, 3, 0, device.stream) for rank, device in enumerate(devices)]
    backend = SimpleNamespace(runtime=runtime, devices=devices, endpoints=endpoints, ranks=range(3))
    ranks = [GpuRank(backend, index) for index in range(3)]
    before = sum(rank.gpu_bytes() for rank in ranks)
    for device, size in zip(devices, (1, 20, 300), strict=True):
        device.allocate(size)
    assert sum(rank.gpu_bytes() for rank in ranks) - before == 321
