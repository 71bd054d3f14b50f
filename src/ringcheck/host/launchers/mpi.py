"""The MPI launchers on this machine, and the MPI library that mpi4py loads."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Literal

from ringcheck.host.tools import (
    NoAnswerError,
    find_program,
    probe,
    program_dirs,
    run_tool,
    version_in,
)
from ringcheck.model.launch.environment import EnvChanges, changed_env

MpiFlavour = Literal["openmpi", "mpich"]
FLAVOUR_NAMES: dict[MpiFlavour, str] = {"openmpi": "Open MPI", "mpich": "MPICH"}
SRUN_PLUGINS: dict[MpiFlavour, str] = {"openmpi": "pmix", "mpich": "pmi2"}
# What makes mpi4py load the MPI that a launcher belongs to, where another comes first.
_SONAMES: dict[MpiFlavour, str] = {"openmpi": "libmpi.so.40", "mpich": "libmpi.so.12"}

_LAUNCHER_NAMES = ("mpiexec", "mpirun", "mpiexec.openmpi", "mpiexec.mpich", "mpiexec.hydra")
# What launchers and libraries say of themselves. MPICH's relatives share its launcher and ABI.
_SIGNATURES: tuple[tuple[MpiFlavour, str], ...] = (
    ("openmpi", r"Open MPI|OpenRTE|Spectrum MPI"),
    ("mpich", r"HYDRA|MPICH|MVAPICH|Intel\(R\) MPI"),
)
_BRING_MPI = "pip install 'ringcheck[cpu]', which brings an MPI"
REBUILD_MPI4PY = "build mpi4py for that MPI (pip install -I --no-binary mpi4py mpi4py)"


@dataclass(frozen=True)
class Mpiexec:
    path: Path
    flavour: MpiFlavour
    version: str | None


@dataclass(frozen=True)
class Mpi4py:
    flavour: MpiFlavour | None = None
    version: str | None = None  # of the MPI library, such as "MPICH 4.3.0"
    library: Path | None = None
    problem: str | None = None  # why it cannot be used, with the cure
    package_version: str | None = None  # of mpi4py itself


def find_mpiexecs(env: Mapping[str, str] = os.environ) -> list[Mpiexec]:
    """Every launcher, best first."""
    return list(_launchers(env))


def find_mpiexec(
    flavour: MpiFlavour | None = None,
    env: Mapping[str, str] = os.environ,
    first_in: Path | None = None,
) -> Mpiexec | None:
    """The best launcher, or the best of one flavour. Those after it are not run."""
    launchers = _launchers(env, first_in)
    return next((found for found in launchers if flavour in (None, found.flavour)), None)


def probe_mpi4py(
    env_changes: EnvChanges = MappingProxyType({}), python: str = sys.executable
) -> Mpi4py:
    """What a rank would get from `import mpi4py.MPI`. MPI is not initialised."""
    try:
        answer = probe("mpi_library", env=changed_env(env_changes), python=python)
    except NoAnswerError as error:
        return Mpi4py(problem=f"mpi4py could not be loaded ({error}); reinstall it or its MPI")
    if not answer:
        return Mpi4py(
            problem=f"mpi4py is not installed; {_BRING_MPI}, or 'ringcheck[mpi]' for the site's"
        )
    if "error" in answer:
        return Mpi4py(problem=_explain(answer["error"]), package_version=answer["mpi4py"])
    return Mpi4py(
        flavour=_flavour(answer["banner"]),
        version=version_in(answer["banner"]),
        library=Path(answer["path"]) if answer["path"] else None,
        package_version=answer["mpi4py"],
    )


def mpi4py_for(
    wanted: MpiFlavour | None, env_changes: EnvChanges, python: str = sys.executable
) -> tuple[Mpi4py, dict[str, str]]:
    """As `probe_mpi4py`, with the variables that make it load the wanted MPI, if any do."""
    found = probe_mpi4py(env_changes, python)
    if wanted and found.flavour != wanted and "MPI4PY_LIBMPI" not in changed_env(env_changes):
        matching = {"MPI4PY_LIBMPI": _SONAMES[wanted]}
        if (other := probe_mpi4py({**env_changes, **matching}, python)).flavour == wanted:
            return other, matching
    return found, {}


def _explain(error: str) -> str:
    """mpi4py lists every name that it tried; a file that exists but fails is the news."""
    heading, *attempts = error.splitlines() or [""]
    plain_miss = r"(.*/)?libmpi(_abi)?\.so[.0-9]*: (cannot open shared object|file too short)"
    faults = [line for line in attempts if not re.match(plain_miss, line)]
    if attempts and not faults:
        return f"mpi4py finds no libmpi; put your MPI's on LD_LIBRARY_PATH, or {_BRING_MPI}"
    fault = (faults or [heading])[0]
    return f"mpi4py cannot load its MPI library ({fault}); {REBUILD_MPI4PY}, or {_BRING_MPI}"


def _launchers(env: Mapping[str, str], first_in: Path | None = None) -> Iterator[Mpiexec]:
    seen: set[object] = set()
    for folder in filter(None, (first_in, *program_dirs(env))):
        for name in _LAUNCHER_NAMES:
            path = find_program(name, [folder])
            if path is None or path.resolve() in seen:
                continue
            seen.add(path.resolve())
            # The path stays unresolved: Open MPI acts on the name that it was called by.
            launcher = _identify(path, env)
            # Wheels hold copies where an installation has links.
            if launcher and (same := (folder, launcher.flavour, launcher.version)) not in seen:
                seen.add(same)
                yield launcher


def _identify(path: Path, env: Mapping[str, str]) -> Mpiexec | None:
    answer = run_tool(path, "--version", env=env, timeout=10)
    text = answer.stdout + answer.stderr
    flavour = _flavour(text)
    if answer.problem or flavour is None:
        return None
    version = re.search(r"(?:Version:?|\))[ \t]+v?([0-9][\w.]*)", text)
    return Mpiexec(path, flavour, version[1] if version else None)


def _flavour(text: str) -> MpiFlavour | None:
    return next((flavour for flavour, sign in _SIGNATURES if re.search(sign, text)), None)
