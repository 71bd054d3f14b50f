"""Makes the plan of `ringcheck test`: finds the suites that the options name, and their workers."""

import os
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ringcheck.formats.profiles import SuiteEntry, read_known_failures, read_profile
from ringcheck.host.gpus.inventory import GpuInventory, detect_gpus
from ringcheck.host.limits.cpus import usable_cpus
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.launch.environment import EnvChanges, is_recordable
from ringcheck.runner.plan import Description
from ringcheck.runner.slots import Slots, default_workers
from ringcheck.suites.batches.run import Echo
from ringcheck.suites.frameworks.table import FRAMEWORKS, framework_named
from ringcheck.suites.multirank.team import shared_hosts, with_teams
from ringcheck.suites.plan import SuitesPlan, injection_for
from ringcheck.suites.programs import choose_python
from ringcheck.suites.selection import Selection, parse_shard
from ringcheck.suites.suite import DEFAULT_TIMEOUT, Suite
from ringcheck.suites.test.options import (
    Limits,
    Request,
    TestOptions,
    parse_gpus,
    parse_worker_caps,
)
from ringcheck.suites.test.repeat import EarlierRun

_MAX_RANDOM_SEED = 99_999  # every framework takes these as they are


def make_plan(options: TestOptions, echo: Echo | None = None) -> SuitesPlan:
    """Returns the plan. It asks this machine's tools, so it blocks."""
    if options.replay and options.rerun_failed:
        raise UsageError("give --replay or --rerun-failed, not both")
    earlier = None
    if repeated := options.replay or options.rerun_failed:
        earlier = EarlierRun(repeated, replay=bool(options.replay))
        options = earlier.complete(options)
    launch = options.launch_options()
    shard, inventory = parse_shard(options.shard, os.environ), detect_gpus(launch.full_env)
    gpus = inventory.gpus
    suites = _named_suites(options.request, launch.env, len(gpus))
    suites = with_teams(earlier.narrow(suites) if earlier else suites, launch, options.grace)
    hosts = shared_hosts(launch) if any(suite.team for suite in suites) else ()
    caps = parse_worker_caps(options.worker_caps)
    workers = options.workers or len(hosts) or default_workers(usable_cpus(), gpus, caps)
    seed = random.randint(1, _MAX_RANDOM_SEED) if options.seed is None else options.seed
    chosen = structs.replace(options, seed=seed, workers=workers, shard=str(shard))
    return SuitesPlan(
        Description("test", chosen.for_record(), gpus, launch.env),
        suites,
        Slots(workers, gpus, options.jobs_per_gpu, hosts),
        seed,
        Selection(options.filters, options.excludes, earlier.tests if earlier else None, shard),
        options.retries,
        earlier.batches if earlier else (),
        echo,
        injection_for(suites, launch),
        inventory=GpuInventory() if launch.leaves_this_host() else inventory,
    )


def _named_suites(request: Request, env: EnvChanges, gpu_count: int) -> list[Suite]:
    """Returns the suites, with unique names and with what the options add to each."""
    if request.profile is None and not request.programs:
        *flags, last = (f"--{name}" for name in FRAMEWORKS)
        raise UsageError(f"name a profile, or give {', '.join(flags)} or {last}")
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
    if request.profile is None:
        return
    if request.config is None:
        raise UsageError(
            f"there is no ringcheck.yaml here to look up the profile {request.profile!r}; "
            "name the file with --config"
        )
    folder = Path(request.folder)
    config, build = folder / request.config, folder / Path(request.build_dir).expanduser()
    invocation = ("ringcheck", "test", request.profile, str(build), "--config", str(config))
    entries = read_profile(config, request.profile)
    for place, entry in entries.items():
        _check_entry(entry, place)
    for place, entry in entries.items():
        base = config.parent if framework_named(entry.framework).in_python else build
        if not base.is_dir():
            raise UsageError(f"there is no build directory {build}; name it after the profile")
        for suite in _of_entry(request, entry, base, place, gpu_count):
            if all(map(is_recordable, entry.env)):
                yield suite
            else:  # a command line that is written down cannot show these variables' values
                ranks = (f"--ranks={suite.ranks}",) if request.flags.ranks else ()
                yield replace(suite, invocation=(*invocation, *ranks))


def _check_entry(entry: SuiteEntry, place: str) -> None:
    if entry.framework not in FRAMEWORKS:
        raise UsageError(
            f"{place}.framework: {unknown_name('framework', entry.framework, FRAMEWORKS)}"
        )
    cure = 'expected a list of patterns; put quotes around a tag, like ["[gpu]"]'
    if example := framework_named(entry.framework).selector_arguments:
        cure = f"{entry.framework} takes lists of arguments, like {example}"
    for key, items in (("include", entry.include), ("exclude", entry.exclude)):
        if any(isinstance(item, tuple) != bool(example) for item in items):
            raise UsageError(f"{place}.{key}: {cure}")
    for name in entry.env:
        if not (name.isidentifier() and name.isascii()):
            raise UsageError(
                f"{place}.env: {name!r} cannot be the name of a variable; write 'NAME: value'"
            )
        if name.endswith("_VISIBLE_DEVICES"):
            raise UsageError(f"{place}.env: ringcheck sets {name} for each job; use the key 'gpus'")


def _of_flags(request: Request, gpu_count: int) -> Iterator[Suite]:
    folder = Path(request.folder)
    for framework, path in dict.fromkeys(request.programs):
        name = Path(os.path.abspath(folder / path)).name  # noqa: PTH100 (a link keeps its name)
        entry = SuiteEntry(str(folder / path), framework, name=name)
        _check_entry(entry, name)  # a repeated run may come from a release with more frameworks
        yield from _of_entry(request, entry, folder, f"--{framework} {path}", gpu_count)


def _of_entry(
    request: Request, entry: SuiteEntry, base: Path, place: str, gpu_count: int
) -> Iterator[Suite]:
    """Yields a suite for each count of ranks."""
    python = request.python or choose_python(entry.python, base)
    path, program = framework_named(entry.framework).locate(entry.executable, base, python)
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


def _flatten(items: tuple[str | tuple[str, ...], ...]) -> tuple[str, ...]:
    return tuple(word for item in items for word in ((item,) if isinstance(item, str) else item))
