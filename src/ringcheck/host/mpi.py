"""The MPI launchers on this machine, and the MPI library that mpi4py loads."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from ringcheck.host.tools import (
    NoAnswerError,
    find_program,
    path_list,
    probe,
    program_dirs,
    run_tool,
    version_in,
)
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges, changed_env

MpiFlavour = Literal["openmpi", "mpich"]


class Flavour(NamedTuple):
    title: str
    soname: str  # makes mpi4py load this MPI where another comes first
    file_name: str  # a pattern for the names of its library
    signature: str  # a pattern for what its launcher and its library say of themselves


# MPICH's relatives share its launcher and its ABI.
FLAVOURS: dict[MpiFlavour, Flavour] = {
    "openmpi": Flavour(
        "Open MPI",
        "libmpi.so.40",
        r"libmpi\.so\.[2-9]0|libmpi_ibm\.so.*",
        r"Open MPI|OpenRTE|Spectrum MPI",
    ),
    "mpich": Flavour(
        "MPICH", "libmpi.so.12", r"libmpi\w*\.so\.12", r"HYDRA|MPICH|MVAPICH|Intel\(R\) MPI"
    ),
}

_LAUNCHER_NAMES = ("mpiexec", "mpirun", "mpiexec.openmpi", "mpiexec.mpich", "mpiexec.hydra")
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


def find_mpiexec(
    flavour: MpiFlavour | None, env: Mapping[str, str] = os.environ, first_in: Path | None = None
) -> Mpiexec | None:
    """Returns the best launcher, or the best of one flavour. Those after it are not run."""
    launchers = find_mpiexecs(env, first_in)
    return next((found for found in launchers if flavour in (None, found.flavour)), None)


def guess_mpiexec(env: Mapping[str, str], python: str | None) -> Mpiexec | None:
    """Returns the launcher to try for work whose MPI is not known, and which may run in `python`.

    The one of ringcheck's `cpu` extra comes last: the user's programs were hardly built with it.
    """
    beside = Path(python).parent if python else None
    extras = Path(sys.executable).parent if any(distributions(name="mpich")) else None
    last_resort = None
    for found in find_mpiexecs(env, None if beside in path_list(env, "PATH") else beside):
        if (found.path.parent, found.flavour) != (extras, "mpich"):
            return found
        last_resort = found
    return last_resort


def require_mpiexec(
    flavour: MpiFlavour | None, env: Mapping[str, str], first_in: Path | None
) -> Mpiexec:
    if found := find_mpiexec(flavour, env, first_in):
        return found
    raise UsageError(
        f"found no mpiexec of {FLAVOURS[flavour].title if flavour else 'any MPI'} "
        "beside Python or on PATH; put one on PATH or choose another --launcher"
    )


def probe_mpi4py(
    env_changes: EnvChanges = MappingProxyType({}), python: str = sys.executable
) -> Mpi4py:
    """Returns what a rank would get from `import mpi4py.MPI`. MPI is not initialised."""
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
        matching = {"MPI4PY_LIBMPI": FLAVOURS[wanted].soname}
        if (other := probe_mpi4py({**env_changes, **matching}, python)).flavour == wanted:
            return other, matching
    return found, {}


def _explain(error: str) -> str:
    """mpi4py lists every name that it tried; a file that exists but fails is the news."""
    heading, *attempts = error.splitlines() or [""]
    plain_miss = r"(.*/)?libmpi(_abi)?\.so[.0-9]*: (cannot open shared object|file too short)"
    faults = [line for line in attempts if not re.match(plain_miss, line)]
    if attempts and not faults:
        return f"mpi4py finds no libmpi; name your MPI's with --library, or {_BRING_MPI}"
    fault = (faults or [heading])[0]
    return f"mpi4py cannot load its MPI library ({fault}); {REBUILD_MPI4PY}, or {_BRING_MPI}"


def find_mpiexecs(env: Mapping[str, str], first_in: Path | None = None) -> Iterator[Mpiexec]:
    """Yields every launcher, best first."""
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
    return next((name for name, each in FLAVOURS.items() if re.search(each.signature, text)), None)
