"""What `--replay` and `--rerun-failed` take from an earlier run."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from ringcheck.formats.record import load_run
from ringcheck.launch.launchers import LauncherName
from ringcheck.model.cases import FAILING, Case
from ringcheck.model.environment import is_recordable
from ringcheck.model.errors import UsageError
from ringcheck.runner.directory import DEFAULT_PARENT
from ringcheck.runner.injection import Method
from ringcheck.suites.backlog import Recorded
from ringcheck.suites.listing import UNLISTED
from ringcheck.suites.request import Request


class Settings(Struct, frozen=True, kw_only=True):
    """The `settings` in the record of a `test` run."""

    request: Request
    seed: int
    workers: int
    jobs_per_gpu: int | None = None
    retries: int = 0
    shard: str = "1/1"
    library: str | None = None
    inject: Method = "auto"
    hostfile: str | None = None
    launcher: LauncherName | Literal["auto"] = "auto"
    launcher_args: str | None = None
    partition: str | None = None
    nodes: int | None = None
    grace: float | None = None
    env: dict[str, str | None] = {}  # of --env; None for a value that may be a secret


def recordable_env(env: Mapping[str, str]) -> dict[str, str | None]:
    return {name: value if is_recordable(name) else None for name, value in env.items()}


class EarlierRun:
    def __init__(self, run: Path) -> None:
        """`run` is a run directory, or the id of a run in the default place."""
        run = run.expanduser()
        if not run.exists() and (DEFAULT_PARENT / run).is_dir():
            run = DEFAULT_PARENT / run
        self._path = run
        self._result = load_run(run)
        try:
            self.settings = msgspec.convert(self._result.run.settings, Settings)
        except msgspec.ValidationError:
            raise UsageError(f"{run} is not a run of 'ringcheck test'") from None

    def env(self, given: Mapping[str, str]) -> dict[str, str]:
        """The earlier run's `--env`, under what is given now."""
        env = {}
        for name, recorded in self.settings.env.items():
            value = given.get(name, os.environ.get(name) if recorded is None else recorded)
            if value is None:
                raise UsageError(
                    f"{self._path} does not record the value of {name}; give it with --env"
                )
            env[name] = value
        return {**env, **given}

    def batches(self) -> Recorded:
        return [(job.suite, job.cases) for job in self._result.jobs if job.suite and job.cases]

    def tests(self, *, failed_only: bool) -> dict[str, Collection[str] | None]:
        """By suite. None stands for all tests of a suite that could not be listed."""
        tests: dict[str, set[str]] = {}
        unlisted = []
        for case in self._result.cases:
            if _is_unlisted_suite(case):
                unlisted.append(case.suite)
            elif not failed_only or case.status in FAILING or case.status == "not_run":
                tests.setdefault(case.suite, set()).add(case.id)
        return {**tests, **dict.fromkeys(unlisted)}


def _is_unlisted_suite(case: Case) -> bool:
    return case.id == case.suite and (case.reason or "").startswith(UNLISTED)
