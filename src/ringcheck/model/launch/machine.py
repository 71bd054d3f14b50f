"""The hardware and libraries that work ran on."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ringcheck.model.digest import file_sha256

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


class KernelArchive(Struct, frozen=True):
    """A `.kpack` file, which holds GPU kernels outside their library."""

    path: str
    sha256: str | None


def hash_archives(paths: Iterable[Path]) -> tuple[KernelArchive, ...]:
    return tuple(KernelArchive(str(path.resolve()), file_sha256(path)) for path in paths)


class Library(Struct, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """A file that a rank's collective calls were bound to."""

    path: str
    sha256: str | None
    version: str | None  # as the running library reports it
    kernels: tuple[KernelArchive, ...] = ()

    @property
    def files(self) -> "tuple[Library | KernelArchive, ...]":
        return self, *self.kernels

    @property
    def digests(self) -> str:
        """`sha256 0123456789ab, kernels ba9876543210`: two builds may differ in only the latter."""
        parts = [f"sha256 {self.sha256[:12]}"] if self.sha256 else []
        if self.kernels:
            of_all = " ".join(sorted(archive.sha256 or "" for archive in self.kernels))
            parts.append(f"kernels {hashlib.sha256(of_all.encode()).hexdigest()[:12]}")
        return ", ".join(parts)

    @property
    def label(self) -> str:
        return f"{self.path} ({self.digests})" if self.digests else self.path


class Rank(Struct, frozen=True, kw_only=True):
    rank: int
    host: str
    pid: int
    device: str | None = None  # the GPU's model
    bus_id: str | None = None
    libraries: tuple[Library, ...] = ()
