"""How to recognise each kind of library: its functions, and the files that hold a copy."""

from dataclasses import dataclass

FILE_SUFFIX = r"(?:-[0-9a-f]{8})?\.so(?:\.[0-9]+)*"  # a repaired wheel adds a hash


@dataclass(frozen=True)
class Interface:
    prefixes: tuple[str, ...]  # of its functions
    hallmark: str  # a function that every copy defines
    file_name: str  # a regular expression
    text: bytes | None = None  # what a copy holds even when stripped


_NCCL = Interface(("nccl",), "ncclAllReduce", f"lib[nr]ccl{FILE_SUFFIX}", b"%s:%d NCCL WARN ")
INTERFACES = {
    "nccl": _NCCL,
    "rccl": _NCCL,
    "mpi": Interface(("MPI_",), "MPI_Allreduce", f"libmpi(?:ch)?{FILE_SUFFIX}"),
    "shmem": Interface(("shmem_",), "shmem_barrier_all", f"lib(?:oshmem|sma){FILE_SUFFIX}"),
    "nvshmem": Interface(("nvshmem",), "nvshmem_barrier_all", f"libnvshmem_host{FILE_SUFFIX}"),
    "rocshmem": Interface(
        ("rocshmem_", "_ZN8rocshmem"),
        "_ZN8rocshmem20rocshmem_barrier_allEv",
        f"librocshmem{FILE_SUFFIX}",
    ),
}
