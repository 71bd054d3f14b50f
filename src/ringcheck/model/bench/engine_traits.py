"""The libraries that ringcheck can call by itself, and how they differ."""

from typing import Literal, NamedTuple

EngineName = Literal["nccl", "rccl", "mpi"]
OLDEST_NCCL = (2, 10, 0)  # or RCCL; the first with bfloat16 and avg


class EngineTraits(NamedTuple):
    vendor: Literal["nvidia", "amd"] | None = None  # of its GPUs; None if it runs on the CPU
    how_to_install: str | None = None
    renamed_dtypes: tuple[tuple[str, str], ...] = ()  # as its `*_perf` binaries spell them

    @property
    def on_gpu(self) -> bool:
        """Whether it works as NCCL does: with its variables, its debug log and its binaries."""
        return self.vendor is not None


ENGINES: dict[EngineName, EngineTraits] = {
    "nccl": EngineTraits("nvidia", "pip install nvidia-nccl-cu12 (or -cu13, for a CUDA 13 driver)"),
    "rccl": EngineTraits(
        "amd",
        "install ROCm's rccl package or set ROCM_PATH",
        (("f8e4m3", "fp8_e4m3"), ("f8e5m2", "fp8_e5m2")),
    ),
    "mpi": EngineTraits(),
}


def gpu_engines(vendor: str | None = None) -> list[EngineName]:
    """Returns the engines for a vendor's GPUs, or for any."""
    return [name for name, each in ENGINES.items() if each.on_gpu and vendor in (None, each.vendor)]
