"""What the vendors' tools say about this machine's GPUs."""

import re
from dataclasses import dataclass

from ringcheck.formats.gpu_tools import Device
from ringcheck.model.launch.machine import Gpu, Vendor
from ringcheck.model.run.findings import Finding

# These hide GPUs on purpose. Slurm sets the last for a job that asked for none.
_NO_GPU = ("", "-1", "none", "NoDevFiles")


@dataclass(frozen=True)
class GpuInventory:
    gpus: tuple[Gpu, ...] = ()  # the visible ones, as the runtime numbers them
    vendor: Vendor | None = None  # of the visible ones
    source: str | None = None  # where the count comes from
    problems: tuple[str, ...] = ()
    known: bool = True  # False where there are signs of a GPU but no tool could count
    hidden: int = 0  # by *_VISIBLE_DEVICES or NUM_GPUS
    missing: tuple[str, ...] = ()  # those of the problems that leave out a GPU which should count

    @property
    def unseen(self) -> int:
        """How many GPUs NUM_GPUS has added to those that a vendor's tool described."""
        described = sum(bool(gpu.name or gpu.architecture) for gpu in self.gpus)
        return len(self.gpus) - described if described and self.source == "NUM_GPUS" else 0

    @property
    def why_fewer(self) -> str:
        """Words to put after a count that is too low."""
        return f" ({'; '.join(self.missing)})" if self.missing else ""

    def findings(self, *, whole: bool) -> list[Finding]:
        """Returns the problems. A missing GPU is an error if the work needs the `whole` set."""
        errors = self.missing if whole else ()
        warnings = [problem for problem in self.problems if problem not in errors]
        findings = [Finding.of("gpu_problem", "; ".join(errors))] if errors else []
        return findings + [Finding.of("gpu_problem", text, severity="warning") for text in warnings]


def as_gpu(device: Device, vendor: Vendor, selector: str) -> Gpu:
    return Gpu(
        vendor=vendor,
        selector=selector,
        name=device.name,
        architecture=device.architecture,
        memory_bytes=device.memory_bytes,
    )


def cut_short(variable: str, value: str, kept: int, among: int) -> list[str]:
    """Returns a remark if the runtime drops entries."""
    entries = [entry for entry in value.split(",") if entry.strip() not in _NO_GPU]
    # CUDA reads `0-3` and `0 1` as 0, though more were meant.
    run_together = any(re.match(r"\s*\d+\W+\d", entry) for entry in entries)
    if (kept >= len(entries) and not run_together) or not among:
        return []
    if kept == among < len(entries):
        return [f"{variable}={value} names {len(entries)} GPUs, but the runtime has only {among}"]
    return [
        f"{variable}={value} has an invalid or repeated entry, "
        f"so the runtime sees {kept} of {among} GPUs"
    ]
