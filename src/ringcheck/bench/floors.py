"""The least bandwidth that a user expects."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from ringcheck.model.bench.benchmarks import Benchmark, Row
from ringcheck.model.bench.engine import Operation
from ringcheck.model.launch.machine import Gpu, Rank
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import format_busbw, format_size

MAX_ROUNDING = 16  # bytes for each rank, by which a release of nccl-tests may cut a size


@dataclass(frozen=True)
class Floor:
    collective: str
    size: int
    busbw: float  # GB/s
    dtype: str | None = None
    gpu: str | None = None  # a family, an architecture or a word of the model's name

    @property
    def needs_architecture(self) -> bool:
        return re.match(r"\s*(gfx|sm_)", self.gpu or "", re.I) is not None

    def is_for(self, operation: Operation) -> bool:
        return self.collective == operation.collective and self.dtype in (None, operation.dtype)

    def holds_on(self, names: Iterable[str | None]) -> bool:
        return self.gpu is None or any(is_of_family(name, self.gpu) for name in names if name)


def settle_floors(
    floors: Sequence[Floor], gpus: Sequence[Gpu], family: str | None
) -> Iterator[Floor]:
    """Decides by this machine's GPUs. A floor that they leave open waits for the ranks' own."""
    architectures = [family, *(gpu.architecture for gpu in gpus)]
    for floor in floors:
        if floor.holds_on([*architectures, *(gpu.name for gpu in gpus)]):
            yield replace(floor, gpu=None)
        elif not (floor.needs_architecture and any(architectures)):
            yield floor


def is_of_family(name: str, family: str) -> bool:
    """TheRock's `gfx94X-dcgpu` stands for gfx942 and its like; `H100` is in `NVIDIA H100 PCIe`."""
    if gfx := re.fullmatch(r"(gfx\w+)(-\w+)?", family.strip().lower()):
        pattern = gfx[1].replace("gfx", "", 1).replace("x", r"\w")
        return re.match(rf"gfx{pattern}(?!\w)", name.lower()) is not None
    return re.search(rf"(?<![^\W_]){re.escape(family.strip())}(?![^\W_])", name, re.I) is not None


def check_floors(
    floors: Sequence[Floor],
    case: str,
    operation: Operation,
    benchmark: Benchmark,
    *,
    on_gpu: bool = True,
) -> Iterator[Finding]:
    """Judges the median over cycles, out of place. A floor that cannot be judged denies a pass."""
    for floor in floors:
        if not floor.is_for(operation):
            continue
        if not floor.holds_on(benchmark.devices):
            if not benchmark.devices and on_gpu:
                yield Finding.of(
                    NOTHING_TESTED,
                    f"{floor.collective} has a floor for {floor.gpu}, but nothing names the GPUs",
                    advice="leave `gpu` out of that floor",
                )
            elif floor.needs_architecture and benchmark.devices:
                yield Finding.of(
                    NOTHING_TESTED,
                    f"{floor.collective} has a floor for {floor.gpu}, "
                    f"but this machine cannot tell the architecture of {benchmark.devices[0]}",
                    advice="give that floor a word of the model's name, or set AMDGPU_FAMILIES",
                )
            continue
        at = format_size(floor.size)
        cells = [row.out_of_place or row.in_place for row in _rows_at(floor, operation, benchmark)]
        measured = [cell.busbw for cell in cells if cell and cell.busbw is not None]
        if not measured:
            yield Finding.of(
                NOTHING_TESTED,
                f"{floor.collective} has a floor at {at}, a size that was not measured",
                advice="choose --min-bytes, --max-bytes and --step-factor so that the sweep has it",
            )
        elif (busbw := median(measured)) < floor.busbw:
            yield Finding.of(
                "below_floor",
                f"{case} reached {format_busbw(busbw)} GB/s at {at}, "
                f"below its floor of {floor.busbw:g} GB/s",
            )
        elif benchmark.shared_gpu or benchmark.ranks == 1 or benchmark.timing.cpu_time:
            yield Finding.of(
                NOTHING_TESTED,
                f"{floor.collective} has a floor at {at}, but these times are not those of a link",
                advice="measure on two GPUs or more, or leave the floor out",
            )


def check_skipped(
    floors: Sequence[Floor],
    skipped: Sequence[Operation],
    measured: Sequence[Operation],
    ranks: Sequence[Rank],
) -> Iterator[Finding]:
    """Denies a pass for each floor whose operations were all skipped."""
    for floor in floors:
        unjudged = any(map(floor.is_for, skipped)) and not any(map(floor.is_for, measured))
        if unjudged and floor.holds_on(rank.device for rank in ranks):
            yield Finding.of(NOTHING_TESTED, f"{floor.collective} has a floor, but was skipped")


def _rows_at(floor: Floor, operation: Operation, benchmark: Benchmark) -> list[Row]:
    ranks = benchmark.ranks or 1
    ours = operation.row_bytes(floor.size, ranks)
    least = max(floor.size - MAX_ROUNDING * ranks, floor.size // 2 + 1)
    return [row for row in benchmark.rows if row.bytes == ours or least <= row.bytes <= floor.size]
