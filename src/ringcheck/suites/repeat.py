"""What `--replay` and `--rerun-failed` take from an earlier run."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ringcheck.formats.record import load_run
from ringcheck.model.errors import UsageError
from ringcheck.model.run.cases import FAILING_THE_RUN, Case
from ringcheck.runner.directory import DEFAULT_PARENT
from ringcheck.suites.backlog import Recorded
from ringcheck.suites.listing import UNLISTED
from ringcheck.suites.request import Settings
from ringcheck.suites.suite import Suite

_LAUNCHING = ("hostfile", "launcher", "launcher_args", "partition", "nodes", "grace")
_SCHEDULING = ("seed", "workers", "jobs_per_gpu", "retries")


class EarlierRun:
    def __init__(self, run: Path, *, replay: bool) -> None:
        """`run` is a run directory, or the id of a run in the default place."""
        run = run.expanduser()
        if not run.exists() and (DEFAULT_PARENT / run).is_dir():
            run = DEFAULT_PARENT / run
        result = load_run(run)
        try:
            self._settings = msgspec.convert(result.run.settings, Settings)
        except msgspec.ValidationError:
            raise UsageError(f"{run} is not a run of 'ringcheck test'; name one that is") from None
        self._path, self._replay = run, replay
        self.tests = _tests(result.cases, failed_only=not replay)
        self.batches: Recorded = [
            (job.suite, job.cases) for job in result.jobs if replay and job.suite and job.cases
        ]

    def env(self, given: Mapping[str, str]) -> dict[str, str]:
        """The earlier run's `--env`, under what is given now."""
        env = {}
        for name, recorded in self._settings.env.items():
            value = given.get(name, os.environ.get(name) if recorded is None else recorded)
            if value is None:
                raise UsageError(
                    f"{self._path} does not record the value of {name}; give it with --env"
                )
            env[name] = value
        return {**env, **given}

    def settings(self, now: Settings, typed: Collection[str], *, same_suites: bool) -> Settings:
        """The earlier run's, under the options that the command line gives now."""
        before, kept = self._settings, [*_LAUNCHING, *(_SCHEDULING if self._replay else ())]
        if before.library and "library" not in typed:
            kept += ("library", "inject")
        request = now.request
        if same_suites:
            request = replace(
                before.request,
                flags=request.flags.over(before.request.flags),
                python=request.python or before.request.python,
                known_failures=request.known_failures or before.request.known_failures,
            )
        replaced = {*typed, *_ruled_out(now, typed)}
        inherited = {name: getattr(before, name) for name in kept if name not in replaced}
        return replace(now, request=request, **inherited)

    def narrow(self, suites: Sequence[Suite]) -> list[Suite]:
        """Those that have tests to repeat."""
        if absent := self.tests.keys() - {suite.name for suite in suites}:
            raise UsageError(
                f"{self._path} has tests of the suite {min(absent)}, which is not among those "
                "given; name it too, or name no suite"
            )
        return [suite for suite in suites if suite.name in self.tests]


def _ruled_out(now: Settings, typed: Collection[str]) -> Iterator[str]:
    """Options that would be refused beside the typed ones, though the user cannot unsay them."""
    if "launcher" in typed and now.launcher not in ("auto", "srun"):
        yield from ("partition", "nodes")
    if "hostfile" in typed:
        yield "nodes"
    if "nodes" in typed:
        yield "hostfile"
    if "nodes" in typed or "partition" in typed:
        yield "launcher"


def _tests(cases: Iterable[Case], *, failed_only: bool) -> dict[str, Collection[str] | None]:
    """By suite. None stands for all tests of a suite that could not be listed."""
    tests: dict[str, set[str]] = {}
    unlisted = []
    for case in cases:
        if case.id == case.suite and (case.reason or "").startswith(UNLISTED):
            unlisted.append(case.suite)
        elif not failed_only or case.status in FAILING_THE_RUN:
            tests.setdefault(case.suite, set()).add(case.id)
    return {**tests, **dict.fromkeys(unlisted)}
