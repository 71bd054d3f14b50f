"""`ringcheck test`: from its options to a plan."""

import json
import os
import random
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import msgspec
import typer

from ringcheck.cli.execute import describe_run, execute
from ringcheck.cli.options import RunFlags
from ringcheck.cli.settings import DEFAULT_FILE
from ringcheck.host.cpus import usable_cpus
from ringcheck.host.gpus import detect_gpus
from ringcheck.model.errors import UsageError
from ringcheck.model.events import FORMAT, RunInfo
from ringcheck.model.machine import Gpu
from ringcheck.model.result import Verdict
from ringcheck.model.units import counted
from ringcheck.model.verdict import exit_status
from ringcheck.report.suites import SuitesView
from ringcheck.report.terminal import make_console, plain
from ringcheck.runner.directory import RunDirectory
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import WORKER_CAPS, Slots, default_workers
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.repeat import EarlierRun, Settings, recordable_env
from ringcheck.suites.request import Limits, Request, make_suites
from ringcheck.suites.selection import Selection, Shard, parse_shard

_MOST_SEED = 99_999  # gtest folds larger ones


@dataclass(frozen=True)
class TestOptions:
    typed: Collection[str]  # the options that the command line gave, rather than the settings
    config: Path | None
    profile: str | None
    build_dir: str
    programs: Mapping[str, Sequence[Path]]  # by framework
    python: str | None
    filters: tuple[str, ...]
    excludes: tuple[str, ...]
    jobs: int | None
    worker_caps: Sequence[str]
    gpus: str | None
    jobs_per_gpu: int | None
    timeout: float | None
    retries: int | None
    known_failures: Path | None
    seed: int | None
    shard: str | None
    replay: Path | None
    rerun_failed: Path | None
    verbose: bool
    env: Mapping[str, str]
    run: RunFlags


def run_tests(options: TestOptions) -> NoReturn:
    if options.replay and options.rerun_failed:
        raise UsageError("give --replay or --rerun-failed, not both")
    run = options.replay or options.rerun_failed
    earlier = EarlierRun(run) if run else None
    env = earlier.env(options.env) if earlier else options.env
    gpus = detect_gpus({**os.environ, **env}).gpus
    # An earlier run's tests are one shard already, whatever this machine's variables say.
    shard = parse_shard(options.shard, {} if earlier else os.environ)
    settings = _settings(options, earlier, gpus, env, shard)
    suites = make_suites(settings.request, env, len(gpus))
    only = earlier.tests(failed_only=not options.replay) if earlier else None
    if only is not None:
        for name in only.keys() - {suite.name for suite in suites}:
            raise UsageError(f"{run} has tests of the suite {name}, which is not among those given")
        suites = [suite for suite in suites if suite.name in only]
    view = SuitesView(_heading(settings, gpus))
    plan = SuitesPlan(
        suites,
        Slots(settings.workers, gpus, settings.jobs_per_gpu),
        settings.seed,
        Selection(options.filters, options.excludes, only, shard),
        settings.retries,
        earlier.batches() if earlier and options.replay else (),
        view.echo if options.verbose else None,
    )
    info = describe_run("test", gpus, env, msgspec.to_builtins(settings))
    if options.run.dry_run:
        _dry_run(plan, info, options)
    execute(plan, info, options.run, view.attach)


def _settings(
    options: TestOptions,
    earlier: EarlierRun | None,
    gpus: Sequence[Gpu],
    env: Mapping[str, str],
    shard: Shard,
) -> Settings:
    caps = _parse_caps(options.worker_caps)
    settings = Settings(
        request=_request(options, earlier),
        seed=random.randint(1, _MOST_SEED) if options.seed is None else options.seed,
        workers=options.jobs or default_workers(usable_cpus(), gpus, caps),
        jobs_per_gpu=options.jobs_per_gpu,
        retries=options.retries or 0,
        shard=f"{shard.index}/{shard.count}",
        env=recordable_env(env),
    )
    if earlier is None or not options.replay:
        return settings
    fields = {
        "seed": "seed",
        "jobs": "workers",
        "jobs_per_gpu": "jobs_per_gpu",
        "retries": "retries",
    }
    kept = {f: getattr(earlier.settings, f) for o, f in fields.items() if o not in options.typed}
    return msgspec.structs.replace(settings, **kept)


def _request(options: TestOptions, earlier: EarlierRun | None) -> Request:
    """Suites on the command line replace those of an earlier run and those of the settings."""
    typed = options.typed
    flags = Limits(
        options.timeout if "timeout" in typed else None, options.gpus if "gpus" in typed else None
    )
    if any(name in typed for name in ("profile", *options.programs)):
        options = replace(
            options,
            profile=options.profile if "profile" in typed else None,
            programs={name: paths for name, paths in options.programs.items() if name in typed},
        )
    elif earlier:
        return earlier.settings.request.overridden(
            flags, _program(options.python), _file(options.known_failures)
        )
    if options.profile is None and not options.programs:
        raise UsageError("name a profile, or give --gtest, --catch2, --ctest or --pytest")
    if options.profile is not None and options.config is None:
        raise UsageError(
            f"there is no {DEFAULT_FILE} here to look up the profile {options.profile!r}; "
            "name the file with --config"
        )
    return Request(
        folder=str(Path.cwd()),
        config=_file(options.config),
        profile=options.profile,
        build_dir=options.build_dir,
        programs=tuple(
            (framework, str(path.expanduser()))
            for framework, paths in options.programs.items()
            for path in paths
        ),
        python=_program(options.python),
        known_failures=_file(options.known_failures),
        flags=flags,
        defaults=Limits(options.timeout, options.gpus),
    )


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


def _dry_run(plan: SuitesPlan, info: RunInfo, options: TestOptions) -> NoReturn:
    """Lists in a scratch run directory, which stays only if its logs explain a failure."""
    tests: list[tuple[str, str]] = []
    errors = make_console(stderr=True)

    async def list_only(runner: Runner) -> None:
        for framework, selected in (await plan.select(runner)).items():
            suite = framework.suite.name
            for test in selected:
                if test.outcome is None:
                    tests.append((suite, test.id))
                else:
                    errors.print(plain(f"would not run {test.id} ({suite}): {test.outcome.reason}"))
                    failures.extend([test.id] if test.outcome.status != "skipped" else [])

    failures: list[str] = []
    scratch = Path(tempfile.mkdtemp(prefix="ringcheck-"))
    result = None
    try:
        result = Runner(RunDirectory(scratch), info).run(list_only)
    finally:
        if not (result and result.cases):
            shutil.rmtree(scratch)
    for case in result.cases:
        errors.print(plain(f"{case.reason}; the log is in {scratch / 'logs'}"))
    if options.run.as_json:
        listed = [{"suite": suite, "id": id} for suite, id in tests]
        print(json.dumps({"format": FORMAT, "tests": listed}, indent=1))
    else:
        lines = "".join(f"{plain(suite)}\t{plain(id)}\n" for suite, id in tests)
        make_console().file.write(lines)
    verdict: Verdict = "failed" if failures or result.cases else "passed" if tests else "no_verdict"
    raise typer.Exit(
        exit_status(verdict, signal=result.signal, allow_empty=options.run.allow_empty)
    )
