"""The hardware and libraries that work ran on."""

from typing import Literal

from msgspec import Struct

Vendor = Literal["nvidia", "amd"]


class Gpu(Struct, frozen=True, kw_only=True):
    vendor: Vendor | None  # None where NUM_GPUS counts devices that no tool described
    selector: str  # what picks this device in the vendor's *_VISIBLE_DEVICES
    name: str | None = None
    architecture: str | None = None  # sm_90, gfx942
    memory_bytes: int | None = None


class Machine(Struct, frozen=True, kw_only=True):
    """Where ringcheck itself runs."""

    hostname: str
    system: str
    cpu_model: str | None
    cpus: int  # usable ones
    gpus: tuple[Gpu, ...]  # visible ones
    runs_in: Literal["container", "vm"] | None = None  # None: no sign of either
    rocm_version: str | None = None


class Library(Struct, frozen=True, kw_only=True):
    """A file that a rank's collective calls were bound to."""

    path: str
    sha256: str | None
    version: str | None  # as the running library reports it

    @property
    def label(self) -> str:
        return f"{self.path} (sha256 {self.sha256[:12]})" if self.sha256 else self.path


class Rank(Struct, frozen=True, kw_only=True):
    rank: int
    host: str
    pid: int
    device: str | None = None  # the GPU's model
    bus_id: str | None = None
    libraries: tuple[Library, ...] = ()
