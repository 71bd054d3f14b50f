"""The kernel and the host must agree on every bit. This needs a real NVIDIA GPU."""

import ctypes

import numpy as np
import pytest

from ringcheck.ranks.engine import patterns
from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.kernels import KernelInspector
from ringcheck.ranks.engine.patterns import PERIOD
from ringcheck.ranks.engine.runtime import Cuda, Device
from ringcheck.ranks.engine.segments import Inspector, Segment
from support.libraries import real_nccl

pytestmark = pytest.mark.gpu

LENGTHS = (0, 1, 255, 257, PERIOD + 1, 16 * PERIOD, 33 * PERIOD + 5)


@pytest.fixture(scope="module")
def gpu():
    real_nccl()
    runtime = Cuda(ctypes.CDLL(None))
    device = Device(runtime, 0)
    return device, device.allocate(64 << 20), KernelInspector(runtime, device), Inspector(device)


def side_by_side(address, pattern):
    """Adjacent segments, so that a fill that runs over harms the next."""
    segments = []
    for number, length in enumerate(LENGTHS):
        segments.append(Segment(address, length, pattern, 1 + 40_000 * number))
        address += length * pattern.bits.itemsize
    return segments


@pytest.mark.parametrize("dtype", ["uint8", "half", "float", "int64"])
@pytest.mark.parametrize("inverted", [False, True])
def test_both_fill_alike(gpu, dtype, inverted):
    device, address, kernel, host = gpu
    pattern = patterns.payload(dtype)
    segments = side_by_side(address + 3 * pattern.bits.itemsize, pattern)
    images = []
    for inspector in (kernel, host):
        host.fill([Segment(address, 4 << 20, patterns.payload("int64"), 0)])
        inspector.fill(segments[::-1], inverted=inverted)
        images.append([device.read(address + at, 16 << 20).tobytes() for at in (0, 16 << 20)])
    assert images[0] == images[1]


@pytest.mark.parametrize("dtype", ["f8e4m3", "bfloat16", "float", "double"])
@pytest.mark.parametrize("op", ["sum", "avg"])
def test_both_find_the_same_wrong_elements(gpu, dtype, op):
    device, address, kernel, host = gpu
    pattern = patterns.reduced(dtype, op, 3)
    segments, bits = side_by_side(address, pattern), pattern.bits.dtype
    host.fill(segments)
    assert not list(kernel.compare(segments))
    low, high = pattern.bounds or (pattern.bits, pattern.bits)
    for number, segment in list(enumerate(segments))[1:]:
        for index in {0, segment.length // 2, segment.length - 1}:
            at = (segment.start + index) % PERIOD
            least, most = low[at : at + 1], high[at : at + 1]
            for value, is_wrong in ((least - 1, True), (most + 1, True), (least, 0), (most, 0)):
                device.write(segment.address + index * bits.itemsize, value.view(np.uint8))
                found = list(kernel.compare(segments))
                assert [(n, wrong.first) for n, wrong in found] == [(number, index)] * is_wrong
                assert bool(host.examine(segment)) == is_wrong


def test_more_segments_than_one_launch_takes(gpu):
    device, address, kernel, host = gpu
    segments = [Segment(address + 8 * n, 2, patterns.payload("float"), 7 * n) for n in range(9000)]
    kernel.fill(segments)
    device.write(segments[8500].address, np.zeros(4, np.uint8))
    assert [n for n, _ in kernel.compare(segments)] == [n for n, _ in host.compare(segments)]
    assert [n for n, _ in kernel.compare(segments)] == [8500]


def test_a_kernel_that_does_not_run_passes_nothing(gpu, monkeypatch):
    _, address, kernel, _ = gpu
    real = Cuda.call
    monkeypatch.setattr(Cuda, "call", lambda *a: a[1] == "launch_kernel" or real(*a))
    with pytest.raises(EngineError, match="did not run"):
        list(kernel.compare([Segment(address, 5, patterns.payload("float"), 0)]))
