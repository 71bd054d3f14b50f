"""The screen of `ringcheck doctor`: labelled facts, then the jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from ringcheck.doctor.checkup import Checkup
from ringcheck.doctor.cluster_screen import render_cluster
from ringcheck.doctor.lines import Line, expectation_lines, labelled, problem_lines, trait_lines
from ringcheck.doctor.readiness import Readiness
from ringcheck.host.mpi import FLAVOURS
from ringcheck.model.units import counted, format_size, format_spans
from ringcheck.survey.traits import link_traits, network_traits

_MAX_NODES_SHOWN = 4


def render_checkup(checkup: Checkup, jobs: Sequence[Readiness], width: int) -> Iterator[Text]:
    for label, section in _SECTIONS.items():
        yield from labelled(label, section(checkup), width)
    yield Text()
    for job in jobs:
        word, style = ("ready", "bold green") if job.ready else ("not ready", "bold yellow")
        lines = [Line(job.title, "bold"), *(Line(text, indent="- ") for text in job.missing)]
        yield from labelled(word, lines, width, style)
    if checkup.cluster:
        yield Text()
        yield from render_cluster(checkup.cluster, width)


def _listed(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _host(checkup: Checkup) -> Iterator[Line]:
    yield Line(_listed(checkup.host.hostname, checkup.host.system))


def _cpus(checkup: Checkup) -> Iterator[Line]:
    host = checkup.host
    usable = f"{host.cpus} usable"
    if host.cpu_quota is not None:
        usable += f" ({host.cpus_in_affinity} in the affinity mask, quota {host.cpu_quota:g})"
    yield Line(_listed(usable, host.cpu_model))


def _memory(checkup: Checkup) -> Iterator[Line]:
    shm = checkup.shared_memory
    text = f"{format_size(checkup.host.memory_available_bytes)} available"
    if shm.free_bytes is not None and shm.total_bytes is not None:
        text += f"; /dev/shm has {format_size(shm.free_bytes)} free"
        text += f" of {format_size(shm.total_bytes)}"
    yield Line(text)
    yield from problem_lines(shm.problem)


def _gpus(checkup: Checkup) -> Iterator[Line]:
    inventory, driver = checkup.gpu_inventory, checkup.cuda_driver
    count = _listed(
        f"{len(inventory.gpus)} visible" if inventory.gpus else "none",
        f"{inventory.hidden} hidden" if inventory.hidden else None,
        inventory.source and f"according to {inventory.source}",
    )
    if driver and driver.version:
        count += f"; the driver supports CUDA {driver.version}"
    yield Line(count if inventory.known else "unknown")
    alike = defaultdict(list)
    for number, gpu in enumerate(inventory.gpus):
        memory = format_size(gpu.memory_bytes) if gpu.memory_bytes else None
        alike[_listed(gpu.name, gpu.architecture, memory) or "not identified"].append(number)
    for description, numbers in alike.items():
        yield Line(f"{format_spans(numbers)}: {description}")
    yield from problem_lines(*inventory.problems, driver.problem if driver else None)


def _links(checkup: Checkup) -> Iterator[Line]:
    found = checkup.interconnect
    yield from trait_lines(link_traits(found))
    yield from expectation_lines([found.topology])


def _network(checkup: Checkup) -> Iterator[Line]:
    return trait_lines(network_traits(checkup.interconnect))


def _set_up(checkup: Checkup) -> Iterator[Line]:
    return problem_lines(*checkup.interconnect.problems)


def _libraries(checkup: Checkup) -> Iterator[Line]:
    if not checkup.libraries:
        yield Line("no NCCL or RCCL")
    chosen = checkup.library_for(checkup.gpu_inventory.vendor)
    for library in checkup.libraries:
        name = f"{library.kind.upper()} {library.version or '(version unknown)'}"
        if library is chosen and len(checkup.libraries) > 1:
            name += " (the default)"
        yield Line(f"{name}  {library.path}", "" if library is chosen else "dim")
        yield from problem_lines(library.problem and f"it does not load: {library.problem}")


def _mpi4py(checkup: Checkup) -> Iterator[Line]:
    found = checkup.mpi4py
    if found.problem:
        yield Line(_listed(found.package_version, "not usable"))
    else:
        yield Line(f"{found.package_version}, loads {found.version}  {found.library or ''}")


def _launchers(checkup: Checkup) -> Iterator[Line]:
    if not checkup.launchers:
        yield Line("none")
    matching = checkup.matching_launcher()
    for launcher in checkup.launchers:
        name = f"{FLAVOURS[launcher.flavour].title} {launcher.version or '(version unknown)'}"
        if launcher is matching:
            name += " (matches mpi4py)"
        yield Line(f"{name}  {launcher.path}", "dim" if matching not in (None, launcher) else "")


def _slurm(checkup: Checkup) -> Iterator[Line]:
    slurm = checkup.slurm
    if slurm is None:
        yield Line("none")
        return
    plugins = f"--mpi offers {', '.join(slurm.mpi_plugins)}" if slurm.mpi_plugins else None
    yield Line(_listed(slurm.version, str(slurm.srun), plugins if slurm.conf else "no slurm.conf"))
    if slurm.job_id:
        more = ["..."] if len(slurm.nodes) > _MAX_NODES_SHOWN else []
        names = _listed(*slurm.nodes[:_MAX_NODES_SHOWN], *more)
        nodes = f"{counted(len(slurm.nodes), 'node')} ({names})" if slurm.nodes else None
        gpus = f"{counted(slurm.gpus_per_node, 'GPU')} per node" if slurm.gpus_per_node else None
        yield Line(_listed(f"in job {slurm.job_id}", nodes, gpus))
    yield from problem_lines(slurm.problem)


def _python(checkup: Checkup) -> Iterator[Line]:
    python = checkup.python
    torch = python.torch and f"torch {python.torch}"
    yield Line(_listed(python.path, torch, *python.shmem_bindings))
    yield from problem_lines(python.problem)


def _variables(checkup: Checkup) -> Iterator[Line]:
    return (Line(f"{name}={value}") for name, value in checkup.environment.items())


def _conf_files(checkup: Checkup) -> Iterator[Line]:
    if not checkup.conf_files:
        yield Line("no nccl.conf or rccl.conf")
    for file in checkup.conf_files:
        yield Line(file.path)
        for setting in file.settings:
            text = setting.name
            text += " (value withheld)" if setting.value is None else f"={setting.value}"
            if setting.overridden_by:
                yield Line(f"{text}  (overridden by {setting.overridden_by})", "dim", "  ")
            else:
                yield Line(text, indent="  ")
        yield from problem_lines(*file.problems)


_SECTIONS: dict[str, Callable[[Checkup], Iterator[Line]]] = {
    "Host": _host,
    "CPUs": _cpus,
    "Memory": _memory,
    "GPUs": _gpus,
    "Links": _links,
    "Network": _network,
    "Set-up": _set_up,
    "Libraries": _libraries,
    "mpi4py": _mpi4py,
    "mpiexec": _launchers,
    "Slurm": _slurm,
    "Python": _python,
    "Variables": _variables,
    "Files": _conf_files,
}
