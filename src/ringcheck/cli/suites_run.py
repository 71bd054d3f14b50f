"""`ringcheck test`: from its options to a plan."""

import os
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import msgspec

from ringcheck.cli.execute import describe_run, execute
from ringcheck.cli.options import LaunchFlags, parse_env
from ringcheck.cli.settings import DEFAULT_FILE
from ringcheck.cli.suites_dry_run import dry_run
from ringcheck.cli.test import SuiteFlags
from ringcheck.formats.profiles import FRAMEWORKS
from ringcheck.host.cpus import usable_cpus
from ringcheck.host.gpus import detect_gpus
from ringcheck.model.errors import UsageError
from ringcheck.model.machine import Gpu
from ringcheck.model.units import counted
from ringcheck.report.suites import SuitesView
from ringcheck.runner.injection import Injection
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.slots import WORKER_CAPS, Slots, default_workers
from ringcheck.suites.multirank.team import shared_hosts, with_teams
from ringcheck.suites.plan import SuitesPlan, injection_for
from ringcheck.suites.repeat import EarlierRun, Settings, recordable_env
from ringcheck.suites.request import Limits, Request, make_suites, parse_ranks
from ringcheck.suites.selection import Selection, Shard, parse_shard
from ringcheck.suites.suite import Suite

_MOST_SEED = 99_999  # gtest folds larger ones
_LAUNCHING = ("hostfile", "launcher", "launcher_args", "partition", "nodes", "grace")


def run_tests(flags: SuiteFlags, typed: Collection[str]) -> NoReturn:
    """`typed` names the options that the command line gave, rather than the settings."""
    if flags.replay and flags.rerun_failed:
        raise UsageError("give --replay or --rerun-failed, not both")
    run = flags.replay or flags.rerun_failed
    earlier = EarlierRun(run) if run else None
    env = parse_env(flags.launch.env)
    env = earlier.env(env) if earlier else env
    gpus = detect_gpus({**os.environ, **env}).gpus
    # An earlier run's tests are one shard already, whatever this machine's variables say.
    shard = parse_shard(flags.shard, {} if earlier else os.environ)
    settings = _settings(flags, typed, earlier, gpus, env, shard)
    suites = make_suites(settings.request, env, len(gpus))
    only = earlier.tests(failed_only=not flags.replay) if earlier else None
    if only is not None:
        for name in only.keys() - {suite.name for suite in suites}:
            raise UsageError(f"{run} has tests of the suite {name}, which is not among those given")
        suites = [suite for suite in suites if suite.name in only]
    launch = _launch_options(settings, env)
    suites = with_teams(suites, launch, settings.grace)
    hosts = shared_hosts(launch) if any(suite.team for suite in suites) else ()
    if hosts and not (flags.jobs or flags.replay):
        settings = msgspec.structs.replace(settings, workers=len(hosts))
    view = SuitesView(_heading(settings, gpus))
    plan = SuitesPlan(
        suites,
        Slots(settings.workers, gpus, settings.jobs_per_gpu, hosts),
        settings.seed,
        Selection(flags.filters or (), flags.excludes or (), only, shard),
        settings.retries,
        earlier.batches() if earlier and flags.replay else (),
        view.echo if flags.verbose else None,
        injection=_injection(settings, suites),
    )
    info = describe_run("test", gpus, env, msgspec.to_builtins(settings))
    if flags.run.dry_run:
        dry_run(plan, info, flags.run)
    execute(plan, info, flags.run, view.attach)


def _settings(
    flags: SuiteFlags,
    typed: Collection[str],
    earlier: EarlierRun | None,
    gpus: Sequence[Gpu],
    env: Mapping[str, str],
    shard: Shard,
) -> Settings:
    caps = _parse_caps(flags.worker_caps or ())
    settings = Settings(
        request=_request(flags, typed, earlier),
        seed=random.randint(1, _MOST_SEED) if flags.seed is None else flags.seed,
        workers=flags.jobs or default_workers(usable_cpus(), gpus, caps),
        jobs_per_gpu=flags.jobs_per_gpu,
        retries=flags.retries or 0,
        shard=f"{shard.index}/{shard.count}",
        env=recordable_env(env),
        library=_file(flags.launch.library),
        inject=flags.launch.inject,
        hostfile=_file(flags.launch.hostfile),
        launcher=flags.launch.launcher,
        launcher_args=flags.launch.launcher_args,
        partition=flags.launch.partition,
        nodes=flags.launch.nodes,
        grace=flags.grace,
    )
    if earlier and "library" not in typed and earlier.settings.library:
        inject = settings.inject if "inject" in typed else earlier.settings.inject
        settings = msgspec.structs.replace(
            settings, library=earlier.settings.library, inject=inject
        )
    if earlier:
        same = {name: getattr(earlier.settings, name) for name in _LAUNCHING if name not in typed}
        settings = msgspec.structs.replace(settings, **same)
    if earlier is None or not flags.replay:
        return settings
    fields = {
        "seed": "seed",
        "jobs": "workers",
        "jobs_per_gpu": "jobs_per_gpu",
        "retries": "retries",
    }
    kept = {f: getattr(earlier.settings, f) for o, f in fields.items() if o not in typed}
    return msgspec.structs.replace(settings, **kept)


def _request(flags: SuiteFlags, typed: Collection[str], earlier: EarlierRun | None) -> Request:
    """Suites on the command line replace those of an earlier run and those of the settings."""
    limits = Limits(
        flags.timeout if "timeout" in typed else None,
        flags.gpus if "gpus" in typed else None,
        parse_ranks(flags.ranks) if "ranks" in typed else (),
    )
    profile = flags.profile
    programs = {name: getattr(flags, name) or () for name in FRAMEWORKS}
    if any(name in typed for name in ("profile", *programs)):
        profile = profile if "profile" in typed else None
        programs = {name: paths for name, paths in programs.items() if name in typed}
    elif earlier:
        return earlier.settings.request.overridden(
            limits, _program(flags.python), _file(flags.known_failures)
        )
    if profile is None and not any(programs.values()):
        raise UsageError("name a profile, or give --gtest, --catch2, --ctest or --pytest")
    if profile is not None and flags.config is None:
        raise UsageError(
            f"there is no {DEFAULT_FILE} here to look up the profile {profile!r}; "
            "name the file with --config"
        )
    return Request(
        folder=str(Path.cwd()),
        config=_file(flags.config),
        profile=profile,
        build_dir=flags.build_dir,
        programs=tuple(
            (framework, str(path.expanduser()))
            for framework, paths in programs.items()
            for path in paths
        ),
        python=_program(flags.python),
        known_failures=_file(flags.known_failures),
        flags=limits,
        defaults=Limits(flags.timeout, flags.gpus, parse_ranks(flags.ranks)),
    )


def _launch_options(settings: Settings, env: Mapping[str, str]) -> LaunchOptions:
    flags = LaunchFlags(
        hostfile=Path(settings.hostfile) if settings.hostfile else None,
        launcher=settings.launcher,
        launcher_args=settings.launcher_args,
        partition=settings.partition,
        nodes=settings.nodes,
    )
    return replace(flags.resolve(), env=env)


def _injection(settings: Settings, suites: Sequence[Suite]) -> Injection | None:
    if settings.library is None:
        return None
    return injection_for(suites, Path(settings.library), settings.inject)


def _file(path: Path | None) -> str | None:
    return str(path.expanduser().absolute()) if path else None


def _program(name: str | None) -> str | None:
    return _file(Path(name)) if name and "/" in name else name


def _parse_caps(assignments: Sequence[str]) -> dict[str, int]:
    caps = dict(WORKER_CAPS)
    for assignment in assignments:
        name, _, count = assignment.partition("=")
        if not (name and count.isdecimal() and len(count) < 9 and int(count)):
            raise UsageError(f"--worker-cap takes ARCH=N, like gfx1201=4, not {assignment!r}")
        caps[name] = int(count)
    return caps


def _heading(settings: Settings, gpus: Sequence[Gpu]) -> str:
    parts = [f"seed {settings.seed}", counted(settings.workers, "worker")]
    parts += [counted(len(gpus), "GPU")] if gpus else []
    parts += [f"shard {settings.shard}"] if settings.shard != "1/1" else []
    return ", ".join(parts)
