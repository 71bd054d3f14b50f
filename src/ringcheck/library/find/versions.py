"""Versions as the libraries themselves report them. Each raises NoAnswerError if it cannot load."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ringcheck.host.tools import NoAnswerError, probe, version_in
from ringcheck.library.loader import loader_env
from ringcheck.model.bench.engine_traits import gpu_engines


def nccl_version(library: Path, env: Mapping[str, str]) -> str:
    """Returns the version of NCCL or RCCL."""
    code = _ask("library_version", library, "ncclGetVersion", _probe_env(library, env))["code"]
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)  # widened in 2.9
    return f"{major}.{rest // 100}.{rest % 100}"


def library_version(library: Path, kind: str, env: Mapping[str, str]) -> str | None:
    """Returns text such as `Open MPI v4.1.6`, or None if the library loads but does not tell."""
    if kind in gpu_engines():
        with suppress(NoAnswerError):  # the other probe tells whether it loads at all
            return f"{kind.upper()} {nccl_version(library, env)}"
    return version_in(_ask("library_banner", library, kind, _probe_env(library, env))["banner"])


def cuda_driver_version(env: Mapping[str, str]) -> str:
    """Returns the newest CUDA that the driver supports."""
    code = _ask("library_version", Path("libcuda.so.1"), "cuDriverGetVersion", env)["code"]
    return f"{code // 1000}.{code % 1000 // 10}"


def _probe_env(library: Path, env: Mapping[str, str]) -> dict[str, str]:
    """A build with AddressSanitizer must load in a plain Python too, which leaks."""
    asan = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}
    return {**env, **loader_env(library, env), **asan}


def _ask(name: str, library: Path, about: str, env: Mapping[str, str]) -> dict[str, Any]:
    answer = probe(name, str(library), about, env=env)
    if "error" in answer:
        raise NoAnswerError(answer["error"])
    return answer
