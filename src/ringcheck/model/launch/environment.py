"""The environment of the work, and which of its variables are forwarded or written down."""

import os
import re
from collections.abc import Mapping

EnvChanges = Mapping[str, str | None]  # to the environment that ringcheck inherited; None unsets

# Settings of the libraries under test. They are recorded, unless they look secret.
_TUNING = re.compile(
    r"(NCCL|RCCL|TORCH_NCCL|HSA|HIP|ROCR|ROCM|AMD|CUDA|ROCSHMEM|NVSHMEM|SHMEM|UCX|UCC|FI"
    r"|OFI_NCCL|SHARP|RDMAV|MLX5|OMPI_MCA|MPIR_CVAR|MPICH|I_MPI|MPI4PY|OMP|OPENBLAS|MIOPEN)_\w+"
    r"|LD_LIBRARY_PATH|LD_PRELOAD"
)
# What else steers a rank. All ranks of a job need the same, but it is not known to be harmless.
_ALSO_FORWARDED = re.compile(
    r"(GPU|MSCCL|MSCCLPP|GLOO|TORCH|PYTORCH|TP|OFI|IBV|HCOLL|PSM2|PSM3|MV2|MVP|NPKIT|ROCP|ROCPROF"
    r"|CUBLAS|CUDNN|GDRCOPY|GTEST|UT)_\w+|(ASAN|LSAN|TSAN|UBSAN)_OPTIONS|PATH|PYTHONPATH"
)
# These pick among the devices of one machine, and mean something else on the next.
_OF_THIS_MACHINE = re.compile(r"\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")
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


def forwarded_names(env: Mapping[str, str]) -> tuple[str, ...]:
    """The inherited variables that ranks on other hosts get too. None of them is written down."""
    wanted = (name for name in env if _TUNING.fullmatch(name) or _ALSO_FORWARDED.fullmatch(name))
    return tuple(sorted(name for name in wanted if not _OF_THIS_MACHINE.fullmatch(name)))


def device_choices(env: Mapping[str, str]) -> dict[str, str]:
    """The inherited variables that must stay on this machine."""
    return {name: value for name, value in env.items() if _OF_THIS_MACHINE.fullmatch(name)}
