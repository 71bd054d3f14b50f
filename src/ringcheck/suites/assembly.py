"""From the settings of `ringcheck test` to a plan. Asks this machine's tools, so call it first."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ringcheck.formats.profiles import SuiteEntry, read_known_failures, read_profile
from ringcheck.host.limits.cpus import usable_cpus
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges, is_recordable
from ringcheck.model.launch.machine import Gpu
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.slots import Slots, default_workers
from ringcheck.suites.multirank.team import shared_hosts, with_teams
from ringcheck.suites.plan import SuitesPlan, injection_for
from ringcheck.suites.programs import choose_python, program_path
from ringcheck.suites.repeat import EarlierRun
from ringcheck.suites.request import Limits, Request, Settings, parse_gpus
from ringcheck.suites.selection import Selection
from ringcheck.suites.suite import DEFAULT_TIMEOUT, Suite


def make_plan(
    settings: Settings,
    launch: LaunchOptions,
    gpus: Sequence[Gpu],
    selection: Selection,
    worker_caps: Mapping[str, int],
    earlier: EarlierRun | None,
) -> SuitesPlan:
    suites = _named_suites(settings.request, launch.env, len(gpus))
    if earlier:
        suites, selection = earlier.narrow(suites), replace(selection, only=earlier.tests)
    suites = with_teams(suites, launch, settings.grace)
    hosts = shared_hosts(launch) if any(suite.team for suite in suites) else ()
    workers = settings.workers or len(hosts) or default_workers(usable_cpus(), gpus, worker_caps)
    library = settings.library
    return SuitesPlan(
        suites,
        Slots(workers, gpus, settings.jobs_per_gpu, hosts),
        settings.seed,
        selection,
        settings.retries,
        earlier.batches if earlier else (),
        injection=injection_for(suites, Path(library), settings.inject) if library else None,
    )


def _named_suites(request: Request, env: EnvChanges, gpu_count: int) -> list[Suite]:
    """With unique names, and with what the options add to every suite."""
    folder = Path(request.folder)
    known = read_known_failures(folder / request.known_failures) if request.known_failures else ()
    stated = tuple(f"--env={name}={value}" for name, value in env.items() if is_recordable(name))
    names: Counter[str] = Counter()
    suites = []
    for suite in (*_of_profile(request, gpu_count), *_of_flags(request, gpu_count)):
        names[suite.name] += 1
        suites.append(
            replace(
                suite,
                name=f"{suite.name} ({names[suite.name]})" if names[suite.name] > 1 else suite.name,
                env={**suite.env, **env},
                known_failures=(*suite.known_failures, *known),
                invocation=suite.invocation and (*suite.invocation, *stated),
            )
        )
    return suites


def _of_profile(request: Request, gpu_count: int) -> Iterator[Suite]:
    if request.profile is None or request.config is None:
        return
    folder = Path(request.folder)
    config, build = folder / request.config, folder / Path(request.build_dir).expanduser()
    entries = read_profile(config, request.profile)
    if not build.is_dir() and any(entry.framework != "pytest" for entry in entries.values()):
        raise UsageError(f"there is no build directory {build}; name it after the profile")
    invocation = ("ringcheck", "test", request.profile, str(build), "--config", str(config))
    for place, entry in entries.items():
        base = config.parent if entry.framework == "pytest" else build
        for suite in _of_entry(request, entry, base, place, gpu_count):
            if all(map(is_recordable, entry.env)):
                yield suite
            else:  # a command line that is written down cannot show these variables' values
                ranks = (f"--ranks={suite.ranks}",) if request.flags.ranks else ()
                yield replace(suite, invocation=(*invocation, *ranks))


def _of_flags(request: Request, gpu_count: int) -> Iterator[Suite]:
    folder = Path(request.folder)
    for framework, path in dict.fromkeys(request.programs):
        name = Path(os.path.abspath(folder / path)).name  # noqa: PTH100 (a link keeps its name)
        entry = SuiteEntry(str(folder / path), framework, name=name)
        yield from _of_entry(request, entry, folder, f"--{framework} {path}", gpu_count)


def _of_entry(
    request: Request, entry: SuiteEntry, base: Path, place: str, gpu_count: int
) -> Iterator[Suite]:
    """One for each count of ranks."""
    for name in entry.env:
        if name.endswith("_VISIBLE_DEVICES"):
            raise UsageError(f"{place}.env: ringcheck sets {name} for each job; use the key 'gpus'")
    path, program = _path_and_program(request, entry, base)
    own = Limits(entry.timeout, entry.gpus, (entry.ranks,) if entry.ranks else ())
    limits = request.flags.over(own).over(request.defaults)
    gpus_place = f"{place}.gpus" if entry.gpus and not request.flags.gpus else "--gpus"
    gpus = None if limits.gpus is None else parse_gpus(limits.gpus, gpu_count, gpus_place)
    name = entry.name or entry.executable
    for ranks in limits.ranks or (1,):
        yield Suite(
            name=f"{name} on {ranks} ranks" if ranks > 1 else name,
            framework=entry.framework,
            path=path,
            cwd=base,
            place=place,
            include=_flatten(entry.include),
            exclude=_flatten(entry.exclude),
            args=entry.args,
            env=entry.env,
            gpus=(min(ranks, gpu_count) or None) if gpus is None else gpus,
            timeout=limits.timeout or DEFAULT_TIMEOUT,
            program=program,
            known_failures=entry.known_failures,
            ranks=ranks,
        )


def _path_and_program(request: Request, entry: SuiteEntry, base: Path) -> tuple[Path, str]:
    path = base / Path(entry.executable).expanduser()
    if entry.framework == "pytest":
        return path, request.python or choose_python(entry.python, base)
    if entry.framework != "ctest":
        return path, ""
    if path.name == "ctest" and not path.is_dir():  # rocRoller means the build directory by it
        return base, program_path(entry.executable, base)
    return path, "ctest"


def _flatten(items: tuple[str | tuple[str, ...], ...]) -> tuple[str, ...]:
    return tuple(word for item in items for word in ((item,) if isinstance(item, str) else item))
