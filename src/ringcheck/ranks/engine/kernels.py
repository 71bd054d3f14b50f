"""Fills and compares segments on an NVIDIA GPU, with a kernel that the driver compiles from PTX."""

import ctypes
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template

import numpy as np

from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.patterns import PERIOD, Array, Pattern
from ringcheck.ranks.engine.runtime import Device, Runtime
from ringcheck.ranks.engine.segments import Inspector, Segment, Wrong

_ITEM_SIZES = (1, 2, 4, 8)
_BLOCK = 256
_THREADS = 16 * PERIOD  # for each segment
# A row of the kernel's table has eight words: a segment's address and length, the tiles of its
# lowest and highest bits, where it starts in those, the bits to flip, and whether it is wrong.
_ROW_WORDS, _IS_WRONG = 8, 6
_MAX_ROWS = 4096
_TABLE_BYTES = (_MAX_ROWS + 1) * _ROW_WORDS * 8
_TILE_BYTES = 512 << 10
_TILES = 12


def ptx() -> str:
    """Old enough for every driver that NCCL 2.10 runs on."""
    kernel = Template(Path(__file__).with_name("segments.ptx").read_text(encoding="ascii"))
    shared = {"block": _BLOCK, "threads": _THREADS, "period": PERIOD}
    return ".version 6.0\n.target sm_50\n.address_size 64\n" + "".join(
        kernel.substitute(shared, bits=8 * size, bytes=size, stride=_THREADS * size)
        for size in _ITEM_SIZES
    )


class KernelInspector(Inspector):
    """The kernel only says which segments are wrong. The host then reads and describes those."""

    max_checked_bytes = 1 << 62

    def __init__(self, runtime: Runtime, device: Device) -> None:
        super().__init__(device)
        self._runtime, self._device = runtime, device
        device.select()
        module = runtime.get("load_module", ptx().encode())
        self._kernels = {
            size: runtime.get("find_kernel", module, f"segments_{8 * size}".encode())
            for size in _ITEM_SIZES
        }
        self._first_tile = runtime.get("allocate", _TILES * _TILE_BYTES + _TABLE_BYTES)
        self._table = self._first_tile + _TILES * _TILE_BYTES
        self._tiles: dict[Pattern, tuple[int, int, int]] = {}  # exact, lowest and highest bits

    def fill(self, segments: Sequence[Segment], *, inverted: bool = False) -> None:
        for first in range(0, len(segments), _MAX_ROWS):
            batch = segments[first : first + _MAX_ROWS]
            self._launch(batch, self._rows(batch, compares=False, inverted=inverted), False)

    def compare(self, segments: Sequence[Segment]) -> Iterator[tuple[int, Wrong]]:
        for first in range(0, len(segments), _MAX_ROWS):
            for index in self._wrong_ones(segments[first : first + _MAX_ROWS]):
                if (wrong := self.examine(segments[first + index])) is None:
                    raise EngineError("a buffer changed after its call had completed")
                yield first + index, wrong

    def _wrong_ones(self, batch: Sequence[Segment]) -> list[int]:
        rows = self._rows(batch, compares=True, inverted=False)
        # A tile differs from its own inverse, so a kernel that ran must flag this last row.
        tile = self._tiles[batch[0].pattern][0]
        rows.append((tile, 1, tile, tile, 0, _all_bits(batch), 0, 0))
        self._launch(batch, rows, True)
        table = self._device.read(self._table, len(rows) * _ROW_WORDS * 8).view(np.uint64)
        wrong: list[int] = np.flatnonzero(table[_IS_WRONG::_ROW_WORDS]).tolist()
        if wrong[-1:] != [len(batch)]:
            raise EngineError("the kernel that checks the values did not run")
        return wrong[:-1]

    def _rows(
        self, batch: Sequence[Segment], *, compares: bool, inverted: bool
    ) -> list[tuple[int, ...]]:
        self._upload({segment.pattern for segment in batch})
        flip = _all_bits(batch) if inverted else 0
        rows: list[tuple[int, ...]] = []
        for address, length, pattern, start in batch:
            exact, low, high = self._tiles[pattern]
            tiles = (low, high) if compares else (exact, exact)
            rows.append((address, length, *tiles, start % PERIOD, flip, 0, 0))
        return rows

    def _upload(self, patterns: set[Pattern]) -> None:
        if len(patterns | self._tiles.keys()) > _TILES // 3:
            self._tiles.clear()
        for pattern in patterns - self._tiles.keys():
            exact = self._first_tile + 3 * len(self._tiles) * _TILE_BYTES
            low, high = exact + _TILE_BYTES, exact + 2 * _TILE_BYTES
            self._write_tile(exact, pattern.bits)
            for address, bound in zip((low, high), pattern.bounds or (), strict=False):
                self._write_tile(address, bound)
            self._tiles[pattern] = (exact, low, high) if pattern.bounds else (exact, exact, exact)

    def _write_tile(self, address: int, bits: Array) -> None:
        self._device.write(address, bits[:PERIOD].view(np.uint8))

    def _launch(
        self, batch: Sequence[Segment], rows: list[tuple[int, ...]], compares: bool
    ) -> None:
        self._device.write(self._table, np.array(rows, np.uint64).reshape(-1).view(np.uint8))
        threads = min(max(segment.length for segment in batch), _THREADS)
        grid, block = (threads // _BLOCK + 1, len(rows), 1), (_BLOCK, 1, 1)
        values = ctypes.c_uint64(self._table), ctypes.c_uint32(compares)
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        kernel, stream = self._kernels[batch[0].pattern.bits.itemsize], self._device.stream
        self._runtime.call("launch_kernel", kernel, *grid, *block, 0, stream, arguments, None)


def _all_bits(batch: Sequence[Segment]) -> int:
    return int(np.iinfo(batch[0].pattern.bits.dtype).max)
