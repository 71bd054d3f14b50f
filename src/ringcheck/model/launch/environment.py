"""Which environment variables may be written down. All others may be secrets."""

import re
from collections.abc import Mapping

# Settings of the libraries under test. They are recorded, and forwarded to remote ranks.
_TUNING = re.compile(
    r"(NCCL|RCCL|TORCH_NCCL|HSA|HIP|ROCR|ROCM|AMD|CUDA|ROCSHMEM|NVSHMEM|SHMEM|UCX|UCC|FI"
    r"|OFI_NCCL|SHARP|RDMAV|MLX5|OMPI_MCA|MPIR_CVAR|MPICH|I_MPI|MPI4PY|OMP|OPENBLAS|MIOPEN)_\w+"
    r"|LD_LIBRARY_PATH|LD_PRELOAD"
)
_HARMLESS = re.compile(r"(GTEST|RINGCHECK)_\w+|NUM_GPUS|PATH|PYTHONPATH|WORLD_SIZE")
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|WEBHOOK|(^|_)(API)?KEY($|_)", re.I)


def is_recordable(name: str) -> bool:
    allowed = _TUNING.fullmatch(name) or _HARMLESS.fullmatch(name)
    return bool(allowed) and not _SECRET.search(name)


def tuning_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The part of an environment that steers the libraries under test."""
    return {
        name: env[name] for name in sorted(env) if _TUNING.fullmatch(name) and is_recordable(name)
    }
