"""`ringcheck test`: from its options to a plan."""

import os
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import msgspec

from ringcheck.cli.execute import execute
from ringcheck.cli.options import LaunchFlags, parse_env
from ringcheck.cli.settings import DEFAULT_FILE
from ringcheck.cli.test import SuiteFlags
from ringcheck.formats.fields import located
from ringcheck.formats.profiles import FRAMEWORKS
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import is_recordable
from ringcheck.model.units import counted
from ringcheck.report.suites import SuitesView
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description
from ringcheck.suites.assembly import make_plan
from ringcheck.suites.gtest import MAX_SEED
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.programs import program_path
from ringcheck.suites.repeat import EarlierRun
from ringcheck.suites.request import (
    Limits,
    Request,
    Settings,
    parse_gpus,
    parse_ranks,
    parse_worker_caps,
)
from ringcheck.suites.selection import Selection, Shard, parse_shard


def run(flags: SuiteFlags, typed: Collection[str]) -> NoReturn:
    """`typed` names the options that the command line gave, rather than the settings."""
    if flags.replay and flags.rerun_failed:
        raise UsageError("give --replay or --rerun-failed, not both")
    _check_section(flags, typed)
    repeated = flags.replay or flags.rerun_failed
    earlier = EarlierRun(repeated, replay=bool(flags.replay)) if repeated else None
    env = parse_env(flags.launch.env)
    env = earlier.env(env) if earlier else env
    # An earlier run's tests are one shard already, whatever this machine's variables say.
    shard = parse_shard(flags.shard, {} if earlier else os.environ)
    names_suites = any(name in typed for name in ("profile", *FRAMEWORKS))
    settings = _settings(flags, _request(flags, typed, names_suites), env, shard)
    if earlier:
        settings = earlier.settings(settings, typed, same_suites=not names_suites)
    _check_suites(settings.request)
    gpus = detect_gpus({**os.environ, **env}).gpus
    selection = Selection(flags.filters or (), flags.excludes or (), shard=shard)
    caps = parse_worker_caps(flags.worker_caps or ())
    plan = make_plan(settings, _launch_options(settings, env), gpus, selection, caps, earlier)
    settings = msgspec.structs.replace(settings, workers=plan.slots.workers)
    plan = replace(plan, description=Description("test", msgspec.to_builtins(settings), gpus, env))
    view = SuitesView(_heading(plan))
    execute(replace(plan, echo=view.echo) if flags.verbose else plan, flags.run, view.attach)


def _check_section(flags: SuiteFlags, typed: Collection[str]) -> None:
    """Reads ahead what only the settings gave, so that a mistake names that file."""
    checks: dict[str, tuple[str, Callable[[], object]]] = {
        "ranks": ("ranks", lambda: parse_ranks(flags.ranks)),
        "gpus": ("gpus", lambda: flags.gpus and parse_gpus(flags.gpus, 1, "--gpus")),
        "shard": ("shard", lambda: parse_shard(flags.shard, {})),
        "worker_caps": ("worker-cap", lambda: parse_worker_caps(flags.worker_caps or ())),
    }
    for name, (key, check) in checks.items():
        if flags.config and name not in typed:
            with located(flags.config, f"test.{key}"):
                check()


def _settings(
    flags: SuiteFlags, request: Request, env: Mapping[str, str], shard: Shard
) -> Settings:
    return Settings(
        request=request,
        seed=random.randint(1, MAX_SEED) if flags.seed is None else flags.seed,
        workers=flags.workers,
        jobs_per_gpu=flags.jobs_per_gpu,
        retries=flags.retries,
        shard=str(shard),
        env={name: value if is_recordable(name) else None for name, value in env.items()},
        library=_file(flags.launch.library),
        inject=flags.launch.inject,
        hostfile=_file(flags.launch.hostfile),
        launcher=flags.launch.launcher,
        launcher_args=flags.launch.launcher_args,
        partition=flags.launch.partition,
        nodes=flags.launch.nodes,
        grace=flags.grace,
    )


def _request(flags: SuiteFlags, typed: Collection[str], names_suites: bool) -> Request:
    """Suites on the command line replace those of the settings."""
    ranks = parse_ranks(flags.ranks)
    return Request(
        folder=str(Path.cwd()),
        config=_file(flags.config),
        profile=flags.profile if "profile" in typed or not names_suites else None,
        build_dir=flags.build_dir,
        programs=tuple(
            (framework, str(path.expanduser()))
            for framework in FRAMEWORKS
            if framework in typed or not names_suites
            for path in getattr(flags, framework) or ()
        ),
        python=flags.python and program_path(flags.python),
        known_failures=_file(flags.known_failures),
        flags=Limits(
            flags.timeout if "timeout" in typed else None,
            flags.gpus if "gpus" in typed else None,
            ranks if "ranks" in typed else (),
        ),
        defaults=Limits(flags.timeout, flags.gpus, ranks),
    )


def _check_suites(request: Request) -> None:
    if request.profile is None and not request.programs:
        raise UsageError("name a profile, or give --gtest, --catch2, --ctest or --pytest")
    if request.profile is not None and request.config is None:
        raise UsageError(
            f"there is no {DEFAULT_FILE} here to look up the profile {request.profile!r}; "
            "name the file with --config"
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


def _file(path: Path | None) -> str | None:
    return str(path.expanduser().absolute()) if path else None


def _heading(plan: SuitesPlan) -> str:
    gpus, shard = plan.slots.gpus, plan.selection.shard
    parts = [f"seed {plan.seed}", counted(plan.slots.workers, "worker")]
    parts += [counted(len(gpus), "GPU")] if gpus else []
    parts += [f"shard {shard}"] if shard.count > 1 else []
    return ", ".join(parts)
