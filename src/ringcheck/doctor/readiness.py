"""What each job needs of a machine, and the cure for whatever is missing."""

import shlex
from collections.abc import Callable

from msgspec import Struct

from ringcheck.doctor.checkup import SHMEM_BINDINGS, Checkup
from ringcheck.host.mpi import FLAVOURS
from ringcheck.launch.srun import MPI_PLUGINS
from ringcheck.model.bench.engine_traits import ENGINES, OLDEST_NCCL, gpu_engines
from ringcheck.model.units import counted, first_few


class Readiness(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    ready: bool
    missing: tuple[str, ...]  # each with its cure


Need = Callable[[Checkup], str | None]  # says what is missing, if anything is

_SHMEM_RANKS = 2  # without --ranks


def _gpu(checkup: Checkup) -> str | None:
    inventory = checkup.gpu_inventory
    if inventory.missing:
        return f"{'; '.join(inventory.missing)}; repair that, or set NUM_GPUS to the number to use"
    if inventory.unseen:
        return f"NUM_GPUS counts {counted(inventory.unseen, 'GPU')} too many; correct or unset it"
    if inventory.gpus:
        return None
    if not inventory.known:
        return "the GPUs could not be counted; repair the driver's tools, or set NUM_GPUS"
    if inventory.source == "NUM_GPUS":
        return "NUM_GPUS is 0; unset it to use GPUs"
    if inventory.hidden:
        return f"*_VISIBLE_DEVICES hides {counted(inventory.hidden, 'GPU')}; correct or unset it"
    return "no GPU was found; install its driver, or pass it into the container"


def _cuda_driver(checkup: Checkup) -> str | None:
    driver = checkup.cuda_driver
    if not (driver and driver.problem):
        return None
    if driver.version:
        return f"{driver.problem}; see `nvidia-smi`, and with NVSwitch the Fabric Manager's state"
    return (
        f"{driver.problem}; install the driver's compute libraries "
        "(in a container: NVIDIA_DRIVER_CAPABILITIES=compute,utility)"
    )


def _gpu_library(checkup: Checkup) -> str | None:
    vendor = checkup.gpu_inventory.vendor
    library = checkup.library_for(vendor)
    if library is None:
        engines = gpu_engines(vendor)
        name = " or ".join(engine.upper() for engine in engines)
        cure = ENGINES[engines[0]].how_to_install if vendor else "install the one for your GPUs"
        return f"no {name} was found; {cure}, or name a build with --library"
    if library.problem:
        return (
            f"{library.path.name} does not load ({library.problem}); put what it needs on "
            "LD_LIBRARY_PATH, or name another build with --library"
        )
    if library.version and tuple(map(int, library.version.split("."))) < OLDEST_NCCL:
        return f"{library.path.name} is {library.version}, which is too old; name a newer --library"
    return None


def _mpi4py(checkup: Checkup) -> str | None:
    return checkup.mpi4py.problem


def _matching_launcher(checkup: Checkup) -> str | None:
    flavour = checkup.mpi4py.flavour
    if checkup.mpi4py.problem or checkup.matching_launcher():
        return None
    if _slurm_can_launch(checkup, in_allocation=True) and flavour:
        plugins = checkup.slurm.mpi_plugins if checkup.slurm else None
        if any(name.startswith(MPI_PLUGINS[flavour]) for name in plugins or ()):
            return None
    if flavour is None:
        return f"mpi4py loads {checkup.mpi4py.version}; use a relative of Open MPI or MPICH"
    return (
        f"mpi4py loads {checkup.mpi4py.version}, but no mpiexec of {FLAVOURS[flavour].title} "
        "was found; put that MPI's bin folder on PATH"
    )


def _remote_launcher(checkup: Checkup) -> str | None:
    if _slurm_can_launch(checkup, in_allocation=False):
        return None
    if not checkup.launchers:
        return "there is no mpiexec and no working Slurm; install Open MPI or MPICH on every host"
    if not checkup.programs["ssh"]:
        return "mpiexec reaches other hosts through ssh, which is missing; install openssh-client"
    return None


def _answers(checkup: Checkup) -> str | None:
    if not (checkup.cluster and checkup.cluster.silent):
        return None
    return f"{first_few(checkup.cluster.silent)} did not answer; repair that, or leave them out"


def _slurm_can_launch(checkup: Checkup, *, in_allocation: bool) -> bool:
    slurm = checkup.slurm
    if slurm is None or slurm.problem:
        return False
    return bool(slurm.job_id or (slurm.conf and not in_allocation))


def _any_launcher(checkup: Checkup) -> str | None:
    if checkup.launchers or _slurm_can_launch(checkup, in_allocation=False):
        return None
    return "there is no mpiexec and no working Slurm; install the MPI that your library uses"


def _gpus_for_shmem(checkup: Checkup) -> str | None:
    if (found := len(checkup.gpu_inventory.gpus)) >= _SHMEM_RANKS:
        return None
    return (
        f"it needs {_SHMEM_RANKS} GPUs, and this machine shows {found}; "
        "give a host file, or set NUM_GPUS if the library needs none"
    )


def _python(checkup: Checkup) -> str | None:
    python = checkup.python
    return python.problem and f"{python.problem}; repair it, or name another --python"


def _modules(*only: str) -> Need:
    def need(checkup: Checkup) -> str | None:
        python = checkup.python
        missing = [name for name in python.missing_modules if name in only or not only]
        command = shlex.join([python.path, "-m", "pip", "install", *missing])
        return f"the tests need {', '.join(missing)}; run: {command}" if missing else None

    return need


def _torch(checkup: Checkup) -> str | None:
    python = checkup.python
    if python.problem or python.torch_uses_gpus:
        return None
    found = f"torch {python.torch} is built for the CPU" if python.torch else "no PyTorch was found"
    return f"{found}; install a build for CUDA or ROCm, or name another --python"


def _shmem_bindings(checkup: Checkup) -> str | None:
    if checkup.python.problem or checkup.python.shmem_bindings:
        return None
    return f"none of {', '.join(SHMEM_BINDINGS)} was found; add --install, or name another --python"


def _program(name: str, cure: str) -> Need:
    return lambda checkup: None if checkup.programs[name] else f"{name} was not found; {cure}"


_JOBS: tuple[tuple[str, str, tuple[Need, ...]], ...] = (
    ("bench_gpu", "bench on GPUs", (_gpu, _cuda_driver, _gpu_library)),
    ("bench_mpi", "bench on MPI", (_mpi4py, _matching_launcher)),
    ("several_hosts", "several hosts", (_remote_launcher, _answers)),
    ("test_ctest", "test with CTest", (_program("ctest", "install CMake"),)),
    ("test_pytest", "test with pytest", (_python, _modules("pytest"))),
    (
        "torch",
        "torch on GPUs",
        (_gpu, _cuda_driver, _python, _torch, _modules(), _program("git", "install it")),
    ),
    (
        "shmem",
        "shmem",
        (_gpus_for_shmem, _python, _shmem_bindings, _modules("pytest"), _any_launcher),
    ),
)


def judge_jobs(checkup: Checkup) -> list[Readiness]:
    jobs = []
    for job_id, title, needs in _JOBS:
        missing = tuple(filter(None, (need(checkup) for need in needs)))
        jobs.append(Readiness(id=job_id, title=title, ready=not missing, missing=missing))
    return jobs
