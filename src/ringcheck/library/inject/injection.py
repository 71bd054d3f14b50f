"""Decides how the library that --library names is put in force, and applies that to commands."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ringcheck.host.tools import NoAnswerError, ask
from ringcheck.library.elf import read_shared_object
from ringcheck.library.find.linking import read_linking
from ringcheck.library.find.named import resolve_library
from ringcheck.library.find.versions import library_version
from ringcheck.library.inject.alias import alias_object, names_of_copies
from ringcheck.library.inject.kernels import Kernels, find_kernels
from ringcheck.library.inject.mpi_names import usual_names
from ringcheck.library.inject.overlay import build_overlay, find_replacements, replace_archives
from ringcheck.library.interfaces import INTERFACES, Interface
from ringcheck.library.loader import dependency_dirs, loader_env, preload_env
from ringcheck.library.symbols import exported_functions
from ringcheck.model.bench.engine_traits import gpu_engines
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.machine import Library, hash_archives

Method = Literal["auto", "preload", "overlay", "none"]

_RANKS = Path(__file__).parents[2] / "ranks"
PYTHON_STARTUP, WITNESS = _RANKS / "startup", _RANKS / "witness"
ALIAS_FILE = "alias{}.so"
_PRINT_PATH = "import sys; print(*sys.path, sep='\\n')"


@dataclass(frozen=True, eq=False)
class Injection:
    """A library and the way to inject it. `Runner.launch` applies it to any job."""

    path: Path  # as named, so that $ORIGIN is what the user expects
    kind: str  # a key of INTERFACES
    library: Library
    method: Method
    env: Mapping[str, str]  # the whole environment in which it was examined
    functions: frozenset[str]
    dependencies: frozenset[str]  # real paths; a wrapper leaves calls to one of them
    aliases: tuple[str, ...] = ()  # the names and paths of other copies
    overlays: Mapping[Path, Mapping[Path, Path]] = field(default_factory=dict)  # by site-packages
    kernels: Kernels | None = None  # None: the library has no kernels outside its own file

    @property
    def interface(self) -> Interface:
        return INTERFACES[self.kind]

    def install(self, folder: Path, rank_variables: Sequence[str]) -> None:
        """Writes the aliases, the overlays and the witness's orders, which every rank reads.

        The orders name what is in the folder by relative paths, so a host can work from a copy.
        """
        folder.mkdir()
        preload = [self.path] if self.method == "preload" else []
        for number, name in enumerate(self.aliases):
            preload.append(Path(ALIAS_FILE.format(number)))
            (folder / preload[-1]).write_bytes(alias_object(name, self.path))
        python_path = [] if self.method == "none" else [PYTHON_STARTUP]
        for number, (packages, replacements) in enumerate(self.overlays.items()):
            python_path.append(Path("overlay", str(number)))
            build_overlay(packages, replacements, folder / python_path[-1])
        redirect = {
            "RINGCHECK_CTYPES_LIBRARY": str(self.path),
            "RINGCHECK_CTYPES_NAME": self.interface.file_name,
            **self._kernel_env(),
        }
        orders = {
            "prefixes": self.interface.prefixes,
            "file_name": self.interface.file_name,
            "rank_variables": rank_variables,
            "kernels": self.kernels and self.kernels.source,
            "set": {} if self.method == "none" else redirect,
            "prepend": {
                "LD_PRELOAD": preload,
                "LD_LIBRARY_PATH": [] if self.method == "none" else dependency_dirs(self.path),
                "PYTHONPATH": python_path,
            },
            "options": {"ASAN_OPTIONS": ["verify_asan_link_order=0"] if preload else []},
        }
        (folder / "orders.json").write_text(json.dumps(orders, default=str))

    def uninstall(self, folder: Path) -> None:
        """Removes the overlays, since a tool that archives the run might follow their links."""
        shutil.rmtree(folder / "overlay", ignore_errors=True)

    def apply(self, command: Command, folder: Path, reports: Path) -> Command:
        """Returns the command with the witness between the launcher and the rank's program."""
        python = (sys.executable, "-I", "-S", "-B")
        witness = (*python, *map(str, (WITNESS, folder / "orders.json", reports)))
        argv, at = command.argv, command.program_at
        return replace(command, argv=(*argv[:at], *witness, *argv[at:]))

    def by_hand(self) -> dict[str, str]:
        """Returns the variables that come nearest to this injection in a shell."""
        if self.method == "none":
            return {}
        return preload_env(self.path, self.env) | self._kernel_env()

    def _kernel_env(self) -> dict[str, str]:
        return self.kernels.env(self.env) if self.kernels and self.method != "none" else {}


def prepare_injection(
    file_or_dir: Path,
    method: Method,
    env: Mapping[str, str],
    *,
    programs: Iterable[Path] = (),
    pythons: Iterable[str] = (),
    remote: bool = False,
    named: Path | None = None,
) -> Injection:
    """Finds and examines the library, and chooses how to inject it. This runs tools and blocks.

    `env` is the whole environment of the work; `programs` and `pythons` are those of it that are
    known. With `remote`, the library need not load on this machine. `named` is what the user
    gave, if the caller has already found the file in it.
    """
    path, known = resolve_library(file_or_dir)
    kind = known or _kind_by_functions(path)
    interface = INTERFACES[kind]
    try:
        version = library_version(path, kind, env)
    except NoAnswerError as error:
        if not remote:
            raise UsageError(
                f"--library: {path} cannot be loaded: {error}; "
                "put what it needs on LD_LIBRARY_PATH, or build it for this machine"
            ) from None
        version = None
    needed = read_linking(path, {**env, **loader_env(path, env)}).libraries
    dependencies = frozenset(str(file.resolve()) for file in needed.values() if file)
    packages = _python_paths(pythons, env)
    kernels = find_kernels(path, named or file_or_dir, env)
    overlays = _overlays(path, kind, method, packages, kernels)
    if method == "auto":
        method = "overlay" if overlays else "preload"
    aliases = []
    if method == "preload" and known and known in gpu_engines():  # whose copies share one ABI
        taken = {*needed, read_shared_object(path).soname}
        spared = {*dependencies, str(path.resolve())}
        python_path = ":".join([*map(str, packages), env.get("PYTHONPATH", "")])
        copies = names_of_copies(known, {**env, "PYTHONPATH": python_path}, programs, spared)
        aliases = [name for name in copies if name not in taken]
    elif method == "preload" and known == "mpi":
        aliases = usual_names(path)
    return Injection(
        path=path,
        kind=kind,
        library=Library(
            path=str(path.resolve()),
            sha256=file_sha256(path),
            version=version,
            kernels=hash_archives(kernels.archives if kernels else ()),
        ),
        method=method,
        env=env,
        functions=exported_functions(path, interface.prefixes),
        dependencies=dependencies,
        aliases=tuple(aliases),
        overlays=overlays,
        kernels=kernels,
    )


def _kind_by_functions(path: Path) -> str:
    for kind, interface in INTERFACES.items():
        if exported_functions(path, interface.prefixes):
            return kind
    raise UsageError(f"--library: {path} is none of NCCL, RCCL, MPI and SHMEM, and links to none")


def _python_paths(pythons: Iterable[str], env: Mapping[str, str]) -> list[Path]:
    entries: list[str] = []
    for python in dict.fromkeys(pythons):
        with suppress(NoAnswerError):  # its tests will say what is wrong with it
            entries += ask(Path(python), "-c", _PRINT_PATH, env=env).splitlines()
    return [Path(entry).absolute() for entry in entries if entry]


def _overlays(
    path: Path, kind: str, method: Method, python_path: Iterable[Path], kernels: Kernels | None
) -> dict[Path, Mapping[Path, Path]]:
    """Returns the files to replace in each site-packages folder that needs an overlay.

    With `auto`, only ROCm's SDK wheels do: their LLVM clashes with that of a preloaded RCCL.
    """
    if method != "overlay" and (method, kind) != ("auto", "rccl"):
        return {}
    overlays: dict[Path, Mapping[Path, Path]] = {}
    for packages in python_path:
        found = find_replacements(packages, path, INTERFACES[kind].file_name, dependency_dirs(path))
        if found and (method == "overlay" or any(packages.glob("_rocm_sdk_*"))):
            overlays[packages] = found | (replace_archives(found, kernels) if kernels else {})
    if method == "overlay" and not overlays:
        raise UsageError(
            "--inject overlay replaces the library inside Python wheels, but the work has no "
            "Python with such a wheel; use --inject preload"
        )
    return overlays
