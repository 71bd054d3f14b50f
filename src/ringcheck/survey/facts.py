"""What one host says about itself."""

import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from ringcheck.host.conf_files import read_conf_files
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.host.interconnect.state import Interconnect, examine_interconnect
from ringcheck.host.limits.shared_memory import SharedMemory, examine_shared_memory
from ringcheck.host.machine import describe_machine
from ringcheck.host.mpi import probe_mpi4py
from ringcheck.host.tools import NoAnswerError, without
from ringcheck.library.find.installed import find_installed
from ringcheck.library.find.named import resolve_library
from ringcheck.library.find.versions import nccl_version
from ringcheck.model.bench.engine_traits import gpu_engines
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import tuning_variables
from ringcheck.model.launch.kpack import searched_archives
from ringcheck.model.launch.machine import Library, Machine, Vendor, hash_archives

# Launchers and schedulers set other variables, and differently for each host.
_COMPARED_VARIABLES = ("NCCL_", "RCCL_", "HSA_")


class HostFacts(Struct, frozen=True, kw_only=True):
    node: str  # the scheduler's name for it, or else its host name
    machine: Machine
    libraries: dict[str, Library]  # by kind: those that a benchmark would take
    shared_memory: SharedMemory
    interconnect: Interconnect
    settings: dict[str, str]  # from the environment, nccl.conf and rccl.conf
    problems: tuple[str, ...]  # all of them, also those of the parts


def gather_facts(node_variable: str, library: Path | None) -> HostFacts:
    """`library` takes the place of the installed ones."""
    env = without(os.environ, "NUM_GPUS")  # a count that the user gave is no fact
    inventory = detect_gpus(env)
    interconnect, shared_memory = (
        examine_interconnect(inventory.vendor, env),
        examine_shared_memory(),
    )
    problems = [*inventory.problems, *interconnect.problems, *filter(None, [shared_memory.problem])]
    found = _named(library, problems) if library else _installed(inventory.vendor, env, problems)
    libraries = {kind: _identify(kind, path, env, problems) for kind, path in found}
    return HostFacts(
        node=env.get(node_variable) or socket.gethostname(),
        machine=describe_machine(inventory.gpus),
        libraries=libraries,
        shared_memory=shared_memory,
        interconnect=interconnect,
        settings=_settings(env),
        problems=tuple(problems),
    )


def _named(library: Path, problems: list[str]) -> Iterator[tuple[str, Path]]:
    if not library.exists():
        problems.append(f"{library} is not there; copy it, or mount its folder")
        return
    try:
        path, kind = resolve_library(library)
    except UsageError as error:
        problems.append(str(error))
    else:
        yield kind or "library", path


def _installed(
    vendor: Vendor | None, env: Mapping[str, str], problems: list[str]
) -> Iterator[tuple[str, Path]]:
    for kind in gpu_engines(vendor):
        if found := find_installed(kind, env):
            yield kind, found[0]
        elif vendor:
            problems.append(f"no {kind.upper()} was found; install it, or name a --library")
    if mpi := probe_mpi4py().library:
        yield "mpi", mpi


def _identify(kind: str, path: Path, env: Mapping[str, str], problems: list[str]) -> Library:
    version = None
    if kind in gpu_engines():
        try:
            version = nccl_version(path, env)
        except NoAnswerError as error:
            problems.append(f"{path.name} does not load: {error}")
    kernels = hash_archives(searched_archives(path, env)) if kind in gpu_engines("amd") else ()
    return Library(path=str(path), sha256=file_sha256(path), version=version, kernels=kernels)


def _settings(env: Mapping[str, str]) -> dict[str, str]:
    in_files = {
        setting.name: setting.value
        for file in read_conf_files(env)
        for setting in file.settings
        if setting.value is not None and not setting.overridden_by
    }
    settings = sorted((in_files | tuning_variables(env)).items())
    return {name: value for name, value in settings if name.startswith(_COMPARED_VARIABLES)}
