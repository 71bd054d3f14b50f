"""The screen of `ringcheck doctor`: labelled facts, then the jobs."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from ringcheck.doctor.checkup import Checkup
from ringcheck.doctor.readiness import Readiness
from ringcheck.host.mpi import FLAVOURS
from ringcheck.model.units import counted, format_size, name_ranks
from ringcheck.report.plain import plain

_LABEL_WIDTH = 11
_MAX_COLUMNS = 110
_MAX_NODES_SHOWN = 4


class _Line(NamedTuple):
    text: str
    style: str = ""
    indent: str = ""


def render_checkup(checkup: Checkup, jobs: Sequence[Readiness], width: int) -> Iterator[Text]:
    width = min(width, _MAX_COLUMNS)
    for label, section in _SECTIONS.items():
        yield from _labelled(Text(label.ljust(_LABEL_WIDTH), "bold"), [*section(checkup)], width)
    yield Text()
    for job in jobs:
        word, style = ("ready", "bold green") if job.ready else ("not ready", "bold yellow")
        lines = [_Line(job.title, "bold"), *(_Line(text, indent="- ") for text in job.missing)]
        yield from _labelled(Text(word.ljust(_LABEL_WIDTH), style), lines, width)


def _labelled(label: Text, lines: list[_Line], width: int) -> Iterator[Text]:
    """Wraps at spaces only, so that a path can be copied."""
    for line in lines:
        for part in textwrap.wrap(
            plain(line.text).replace("\n", "\\n"),
            max(width - _LABEL_WIDTH, 30),
            initial_indent=line.indent,
            subsequent_indent=" " * (len(line.indent) or 2),
            break_long_words=False,
            break_on_hyphens=False,
        ):
            yield Text.assemble(label, (part, line.style))
            label = Text(" " * _LABEL_WIDTH)


def _problems(*problems: str | None) -> Iterator[_Line]:
    return (_Line(problem, "yellow", "! ") for problem in problems if problem)


def _listed(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _host(checkup: Checkup) -> Iterator[_Line]:
    yield _Line(_listed(checkup.host.hostname, checkup.host.system))


def _cpus(checkup: Checkup) -> Iterator[_Line]:
    host = checkup.host
    usable = f"{host.cpus} usable"
    if host.cpu_quota is not None:
        usable += f" ({host.cpus_in_affinity} in the affinity mask, quota {host.cpu_quota:g})"
    yield _Line(_listed(usable, host.cpu_model))


def _memory(checkup: Checkup) -> Iterator[_Line]:
    shm = checkup.shared_memory
    text = f"{format_size(checkup.host.memory_available_bytes)} available"
    if shm.free_bytes is not None and shm.total_bytes is not None:
        text += f"; /dev/shm has {format_size(shm.free_bytes)} free"
        text += f" of {format_size(shm.total_bytes)}"
    yield _Line(text)
    yield from _problems(shm.problem)


def _gpus(checkup: Checkup) -> Iterator[_Line]:
    inventory, driver = checkup.gpu_inventory, checkup.cuda_driver
    count = _listed(
        f"{len(inventory.gpus)} visible" if inventory.gpus else "none",
        f"{inventory.hidden} hidden" if inventory.hidden else None,
        inventory.source and f"according to {inventory.source}",
    )
    if driver and driver.version:
        count += f"; the driver supports CUDA {driver.version}"
    yield _Line(count if inventory.known else "unknown")
    alike = defaultdict(list)
    for number, gpu in enumerate(inventory.gpus):
        memory = format_size(gpu.memory_bytes) if gpu.memory_bytes else None
        alike[_listed(gpu.name, gpu.architecture, memory) or "not identified"].append(number)
    for description, numbers in alike.items():
        yield _Line(f"{name_ranks(numbers).partition(' ')[2]}: {description}")
    yield from _problems(*inventory.problems, driver.problem if driver else None)


def _libraries(checkup: Checkup) -> Iterator[_Line]:
    if not checkup.libraries:
        yield _Line("no NCCL or RCCL")
    chosen = checkup.library_for(checkup.gpu_inventory.vendor)
    for library in checkup.libraries:
        name = f"{library.kind.upper()} {library.version or '(version unknown)'}"
        if library is chosen and len(checkup.libraries) > 1:
            name += " (the default)"
        yield _Line(f"{name}  {library.path}", "" if library is chosen else "dim")
        yield from _problems(library.problem and f"it does not load: {library.problem}")


def _mpi4py(checkup: Checkup) -> Iterator[_Line]:
    found = checkup.mpi4py
    if found.problem:
        yield _Line(_listed(found.package_version, "not usable"))
    else:
        yield _Line(f"{found.package_version}, loads {found.version}  {found.library or ''}")


def _launchers(checkup: Checkup) -> Iterator[_Line]:
    if not checkup.launchers:
        yield _Line("none")
    matching = checkup.matching_launcher()
    for launcher in checkup.launchers:
        name = f"{FLAVOURS[launcher.flavour].title} {launcher.version or '(version unknown)'}"
        if launcher is matching:
            name += " (matches mpi4py)"
        yield _Line(f"{name}  {launcher.path}", "dim" if matching not in (None, launcher) else "")


def _slurm(checkup: Checkup) -> Iterator[_Line]:
    slurm = checkup.slurm
    if slurm is None:
        yield _Line("none")
        return
    plugins = f"--mpi offers {', '.join(slurm.mpi_plugins)}" if slurm.mpi_plugins else None
    yield _Line(_listed(slurm.version, str(slurm.srun), plugins if slurm.conf else "no slurm.conf"))
    if slurm.job_id:
        more = ["..."] if len(slurm.nodes) > _MAX_NODES_SHOWN else []
        names = _listed(*slurm.nodes[:_MAX_NODES_SHOWN], *more)
        nodes = f"{counted(len(slurm.nodes), 'node')} ({names})" if slurm.nodes else None
        gpus = f"{counted(slurm.gpus_per_node, 'GPU')} per node" if slurm.gpus_per_node else None
        yield _Line(_listed(f"in job {slurm.job_id}", nodes, gpus))
    yield from _problems(slurm.problem)


def _python(checkup: Checkup) -> Iterator[_Line]:
    python = checkup.python
    torch = python.torch and f"torch {python.torch}"
    yield _Line(_listed(python.path, torch, *python.shmem_bindings))
    yield from _problems(python.problem)


def _variables(checkup: Checkup) -> Iterator[_Line]:
    return (_Line(f"{name}={value}") for name, value in checkup.environment.items())


def _conf_files(checkup: Checkup) -> Iterator[_Line]:
    if not checkup.conf_files:
        yield _Line("no nccl.conf or rccl.conf")
    for file in checkup.conf_files:
        yield _Line(file.path)
        for setting in file.settings:
            text = setting.name
            text += " (value withheld)" if setting.value is None else f"={setting.value}"
            if setting.overridden_by:
                yield _Line(f"{text}  (overridden by {setting.overridden_by})", "dim", "  ")
            else:
                yield _Line(text, indent="  ")
        yield from _problems(*file.problems)


_SECTIONS: dict[str, Callable[[Checkup], Iterator[_Line]]] = {
    "Host": _host,
    "CPUs": _cpus,
    "Memory": _memory,
    "GPUs": _gpus,
    "Libraries": _libraries,
    "mpi4py": _mpi4py,
    "mpiexec": _launchers,
    "Slurm": _slurm,
    "Python": _python,
    "Variables": _variables,
    "Files": _conf_files,
}
