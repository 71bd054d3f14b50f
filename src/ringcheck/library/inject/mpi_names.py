"""Lets mpi4py use an MPI that has another name than it asks for, such as Debian's libmpich."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ringcheck.host.mpi import FLAVOURS, Mpi4py, probe_mpi4py
from ringcheck.host.tools import NoAnswerError
from ringcheck.library.elf import read_shared_object
from ringcheck.library.find.versions import library_version
from ringcheck.library.inject.alias import alias_object
from ringcheck.model.launch.environment import EnvChanges, changed_env


def probe_mpi4py_on(library: Path, env: EnvChanges) -> tuple[Mpi4py, bool]:
    """Returns what mpi4py makes of the library that `env` selects, and whether it needs aliases."""
    if not (found := probe_mpi4py(env)).problem:
        return found, False
    # Only now: aliases would hide the real MPI from a library that merely wraps it.
    with TemporaryDirectory() as folder:
        aliased = probe_mpi4py({**env, **write_aliases(library, Path(folder), env)})
    if not aliased.problem:
        return aliased, True
    try:
        library_version(library, "mpi", changed_env({**env, "LD_PRELOAD": None}))
    except NoAnswerError as error:
        problem = f"{library} does not load ({error}); put what it needs on LD_LIBRARY_PATH"
        return replace(found, problem=problem), False
    return found, False


def usual_names(library: Path) -> list[str]:
    """Returns the name under which programs ask for this MPI, if it has another."""
    is_renamed = read_shared_object(library).soname == "libmpich.so.12"
    return [FLAVOURS["mpich"].soname] if is_renamed else []


def write_aliases(library: Path, folder: Path, env: EnvChanges) -> dict[str, str]:
    """Makes the usual names stand for the library. Returns the change to `env` that shows them."""
    for flavour in FLAVOURS.values():
        (folder / flavour.soname).write_bytes(alias_object(flavour.soname, library))
    folders = (changed_env(env).get("LD_LIBRARY_PATH"), str(folder.absolute()))
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
