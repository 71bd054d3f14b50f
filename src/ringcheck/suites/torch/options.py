"""The options of `ringcheck torch`, and what `--rerun-failed` takes from an earlier run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from ringcheck.model.errors import UsageError
from ringcheck.model.run.cases import FAILING_THE_RUN
from ringcheck.runner.options import LaunchOptions, LaunchSettings
from ringcheck.suites.listing import stands_for_suite
from ringcheck.suites.recorded_env import env_for_record, restore_env
from ringcheck.suites.torch.scopes import ScopeName

Failed = dict[str, Collection[str] | None]  # by suite; None for one that could not be listed


class Setup(Struct, frozen=True, kw_only=True):
    """What a rerun keeps. Fields have the names of their options, and paths are absolute."""

    test_scope: ScopeName | None = None
    file: tuple[str, ...] = ()
    python: str | None = None
    library: str | None = None
    inject: str = "auto"
    env: dict[str, str | None] = {}  # in a record, None stands for a value that may be a secret
    pytorch_src: str | None = None
    ranks: int | None = None
    share_gpu: bool = False
    gpus: int | None = None  # for each test; None for all
    timeout: float | None = None
    known_failures: str | None = None


class TorchOptions(Setup, frozen=True, kw_only=True):
    names: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    shard: str | None = None
    min_tests: int | None = None
    mirror: str | None = None
    retries: int = 0
    failed: Failed | None = None  # of the run that this one reruns
    dry_run: bool = False  # then a failed set-up has no run to be recorded in

    @property
    def scope(self) -> ScopeName:
        return self.test_scope or ("all" if self.file else "smoke")

    def launch_options(self) -> LaunchOptions:
        """The library and the variables; the tests start their own ranks."""
        values: dict[str, Any] = {"library": self.library, "inject": self.inject, "env": self.env}
        return LaunchSettings(**values).launch_options()

    def for_record(self) -> dict[str, Any]:
        setup = {name: getattr(self, name) for name in Setup.__struct_fields__}
        return setup | {"env": env_for_record(self.env)}


def as_rerun(now: TorchOptions, run: Path, typed: Collection[str]) -> TorchOptions:
    """Returns the options that rerun the failures of a run. Those that were `typed` win."""
    from ringcheck.results.combine import load_result  # slow to import

    result = load_result(run).result
    settings = result.run.settings
    try:  # the first release recorded only these two
        known = {"test_scope": settings["scope"], "library": settings.get("library")}
        before = msgspec.convert(settings.get("setup", known), Setup)
    except (KeyError, msgspec.ValidationError):
        raise UsageError(f"{run} is not a run of 'ringcheck torch'; name one that is") from None
    if not result.cases and result.verdict != "passed" and result.run.shard[1] == 1:
        raise UsageError(f"{run} ended before its tests were listed; run them all again")
    failed: dict[str, set[str]] = {}
    for case in result.cases:
        if case.status in FAILING_THE_RUN:
            failed.setdefault(case.suite, set()).add(case.id)
    unlisted = dict.fromkeys(case.suite for case in result.cases if stands_for_suite(case))
    kept = {name: value for name, value in asdict(before).items() if name not in typed and value}
    return replace(
        now,
        **{**kept, "env": restore_env(run, before.env, now.env)},
        failed={**failed, **unlisted},
        # The settings' choice of tests is for whole runs, and these are one shard already.
        names=now.names if "test" in typed else (),
        min_tests=now.min_tests if "min_tests" in typed else None,
        shard=now.shard if "shard" in typed else None,
    )
