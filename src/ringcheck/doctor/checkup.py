"""Everything that `ringcheck doctor` finds out. Its fields are those of the JSON output."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from ringcheck.host.conf_files import ConfFile, read_conf_files
from ringcheck.host.gpus.inventory import GpuInventory, detect_gpus
from ringcheck.host.interconnect.state import Interconnect, examine_interconnect
from ringcheck.host.limits.cpus import allowed_cpus, cpu_quota
from ringcheck.host.limits.memory import available_memory
from ringcheck.host.limits.shared_memory import SharedMemory, examine_shared_memory
from ringcheck.host.machine import describe_machine
from ringcheck.host.mpi import (
    REBUILD_MPI4PY,
    Mpi4py,
    Mpiexec,
    find_mpiexecs,
    probe_mpi4py,
)
from ringcheck.host.tools import NoAnswerError, find_program, probe, program_dirs
from ringcheck.launch.srun import Slurm, ask_srun, find_slurm, find_slurm_conf
from ringcheck.library.find.installed import LibraryKind, find_installed
from ringcheck.library.find.named import resolve_library
from ringcheck.library.find.versions import cuda_driver_version, nccl_version
from ringcheck.library.inject.mpi_names import probe_mpi4py_on
from ringcheck.library.loader import loader_env
from ringcheck.model.bench.engine_traits import ENGINES, gpu_engines
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import tuning_variables
from ringcheck.model.launch.machine import Vendor
from ringcheck.survey.ask import Survey

SHMEM_BINDINGS = ("rocshmem4py", "nvshmem", "shmem4py")

_PROGRAMS = ("ctest", "git", "ssh")


class Resources(Struct, frozen=True, kw_only=True):
    hostname: str
    system: str
    cpu_model: str | None
    cpus: int  # usable ones
    cpus_in_affinity: int
    cpu_quota: float | None
    memory_available_bytes: int


class CudaDriver(Struct, frozen=True, kw_only=True):
    version: str | None = None
    problem: str | None = None


class FoundLibrary(Struct, frozen=True, kw_only=True):
    kind: LibraryKind
    path: Path
    version: str | None = None
    problem: str | None = None  # why it does not load


class Python(Struct, frozen=True, kw_only=True):
    """The one that runs tests."""

    path: str
    torch: str | None = None  # its version
    torch_uses_gpus: bool | None = None
    shmem_bindings: tuple[str, ...] = ()
    missing_modules: tuple[str, ...] = ()  # of those that tests import
    problem: str | None = None


@dataclass(frozen=True)
class SlurmState(Slurm):
    conf: Path | None
    version: str | None
    mpi_plugins: tuple[str, ...] | None
    problem: str | None


class Checkup(Struct, frozen=True, kw_only=True):
    host: Resources
    shared_memory: SharedMemory
    gpu_inventory: GpuInventory
    cuda_driver: CudaDriver | None  # looked at where the GPUs are NVIDIA's
    interconnect: Interconnect
    libraries: tuple[FoundLibrary, ...]  # best first
    mpi4py: Mpi4py
    launchers: tuple[Mpiexec, ...]
    slurm: SlurmState | None
    python: Python
    programs: dict[str, Path | None]
    environment: dict[str, str]
    conf_files: tuple[ConfFile, ...]
    cluster: Survey | None = None  # of a host file or an allocation

    def library_for(self, vendor: Vendor | None) -> FoundLibrary | None:
        """Returns the one that a run on this vendor's GPUs would take."""
        return next((found for found in self.libraries if found.kind in gpu_engines(vendor)), None)

    def matching_launcher(self) -> Mpiexec | None:
        """Returns the mpiexec of mpi4py's MPI. Any other would start N worlds of one rank."""
        return next((one for one in self.launchers if one.flavour == self.mpi4py.flavour), None)


def examine(python: str, modules: Sequence[str], library: Path | None = None) -> Checkup:
    """Looks at this machine, and at the `python` whose tests import `modules`.

    `library` takes the place of the installed ones of its kind.
    """
    env = os.environ
    inventory = detect_gpus(env)
    path, kind = resolve_library(library) if library else (None, None)
    if path and not kind:
        raise UsageError(f"--library: {path} is not NCCL, RCCL or MPI, and links to none of them")
    if path and kind in gpu_engines():
        libraries = [(kind, path)]
    else:
        libraries = [(k, found) for k in gpu_engines() for found in find_installed(k, env)]
    # GPUs that only NUM_GPUS speaks of are taken to be those of the library.
    presumed = inventory.gpus and libraries and ENGINES[libraries[0][0]].vendor
    on_nvidia = (inventory.vendor or presumed) == "nvidia"
    return Checkup(
        host=_resources(),
        shared_memory=examine_shared_memory(),
        gpu_inventory=inventory,
        cuda_driver=_cuda_driver(env) if on_nvidia else None,
        interconnect=examine_interconnect(inventory.vendor, env),
        libraries=tuple(_load(kind, path, env) for kind, path in libraries),
        mpi4py=_mpi4py_on(path, env) if path and kind not in gpu_engines() else probe_mpi4py(),
        launchers=tuple(find_mpiexecs(env)),
        slurm=_slurm(env),
        python=_python(python, modules, env),
        programs={name: find_program(name, program_dirs(env)) for name in _PROGRAMS},
        environment=tuning_variables(env),
        conf_files=tuple(read_conf_files(env)),
    )


def _resources() -> Resources:
    machine = describe_machine(())
    return Resources(
        hostname=machine.hostname,
        system=machine.system,
        cpu_model=machine.cpu_model,
        cpus=machine.cpus,
        cpus_in_affinity=allowed_cpus(),
        cpu_quota=cpu_quota(),
        memory_available_bytes=available_memory(),
    )


def _cuda_driver(env: Mapping[str, str]) -> CudaDriver:
    try:
        version, status = cuda_driver_version(env), probe("cuda_start", env=env)["status"]
    except NoAnswerError as error:
        return CudaDriver(problem=f"libcuda.so.1 does not load: {error}")
    problem = f"CUDA does not start: cuInit returned error {status}" if status else None
    return CudaDriver(version=version, problem=problem)


def _load(kind: LibraryKind, path: Path, env: Mapping[str, str]) -> FoundLibrary:
    try:
        return FoundLibrary(kind=kind, path=path, version=nccl_version(path, env))
    except NoAnswerError as error:
        return FoundLibrary(kind=kind, path=path, problem=str(error))


def _mpi4py_on(library: Path, env: Mapping[str, str]) -> Mpi4py:
    found, _ = probe_mpi4py_on(library, {"MPI4PY_LIBMPI": str(library), **loader_env(library, env)})
    if found.library is None or found.library == library.resolve():
        return found
    problem = f"mpi4py loads {found.library} in place of {library}; {REBUILD_MPI4PY}"
    return replace(found, problem=problem)


def _python(path: str, modules: Sequence[str], env: Mapping[str, str]) -> Python:
    try:
        answer = probe("torch_install", *modules, *SHMEM_BINDINGS, env=env, python=path)
    except NoAnswerError as error:
        return Python(path=path, problem=str(error))
    torch, missing = answer.get("version"), answer["missing"]
    return Python(
        path=path,
        torch=torch,
        torch_uses_gpus=bool(answer["cuda"] or answer["hip"]) if torch else None,
        shmem_bindings=tuple(name for name in SHMEM_BINDINGS if name not in missing),
        missing_modules=tuple(name for name in modules if name in missing),
    )


def _slurm(env: Mapping[str, str]) -> SlurmState | None:
    slurm = find_slurm(env)
    if slurm is None:
        return None
    version = plugins = problem = None
    if conf := find_slurm_conf(slurm.srun, env):
        try:
            version, plugins = ask_srun(slurm.srun, conf, env)
        except NoAnswerError as error:
            problem = str(error)
    return SlurmState(
        **vars(slurm), conf=conf, version=version, mpi_plugins=plugins, problem=problem
    )
