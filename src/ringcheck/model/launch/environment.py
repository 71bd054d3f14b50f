"""The environment of the work, and which of its variables may be written down."""

import os
import re
from collections.abc import Mapping

EnvChanges = Mapping[str, str | None]  # to the environment that ringcheck inherited; None unsets

# Settings of the libraries under test. They are recorded, and forwarded to remote ranks.
_TUNING = re.compile(
    r"(NCCL|RCCL|TORCH_NCCL|HSA|HIP|ROCR|ROCM|AMD|CUDA|ROCSHMEM|NVSHMEM|SHMEM|UCX|UCC|FI"
    r"|OFI_NCCL|SHARP|RDMAV|MLX5|OMPI_MCA|MPIR_CVAR|MPICH|I_MPI|MPI4PY|OMP|OPENBLAS|MIOPEN)_\w+"
    r"|LD_LIBRARY_PATH|LD_PRELOAD"
)
_HARMLESS = re.compile(r"(GTEST|RINGCHECK|UT)_\w+|NUM_GPUS|PATH|PYTHONPATH|WORLD_SIZE|WORKDIR")
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|WEBHOOK|(^|_)(API)?KEY($|_)", re.I)


def changed_env(changes: EnvChanges) -> dict[str, str]:
    """The whole environment of a child. ringcheck's own is never changed for one."""
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


def with_defaults(changes: EnvChanges, defaults: Mapping[str, str]) -> dict[str, str | None]:
    """The changes, and those of the defaults that the child would lack."""
    present = changed_env(changes)
    return {**changes, **{name: value for name, value in defaults.items() if name not in present}}


def looks_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def is_recordable(name: str) -> bool:
    """Whether the variable is on the allow-list. All others may be secrets."""
    allowed = _TUNING.fullmatch(name) or _HARMLESS.fullmatch(name)
    return bool(allowed) and not looks_secret(name)


def tuning_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The part of an environment that steers the libraries under test."""
    return {
        name: env[name] for name in sorted(env) if _TUNING.fullmatch(name) and is_recordable(name)
    }
