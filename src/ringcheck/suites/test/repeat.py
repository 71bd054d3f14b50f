"""What `--replay` and `--rerun-failed` take from an earlier run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ringcheck.launch.launchers import launcher_named
from ringcheck.model.errors import UsageError
from ringcheck.model.run.cases import FAILING_THE_RUN, Case
from ringcheck.suites.batches.backlog import Recorded
from ringcheck.suites.frameworks.table import FRAMEWORKS
from ringcheck.suites.listing import stands_for_suite
from ringcheck.suites.recorded_env import restore_env
from ringcheck.suites.suite import Suite
from ringcheck.suites.test.options import Settings, TestOptions

_LAUNCHING = ("hostfile", "launcher", "launcher_args", "partition", "nodes", "grace")
_SCHEDULING = ("seed", "workers", "jobs_per_gpu", "retries")


class EarlierRun:
    def __init__(self, run: Path, *, replay: bool) -> None:
        from ringcheck.results.combine import load_result  # slow to import

        result = load_result(run).result
        try:
            self._settings = msgspec.convert(result.run.settings, Settings)
        except msgspec.ValidationError:
            raise UsageError(f"{run} is not a run of 'ringcheck test'; name one that is") from None
        if result.verdict != "failed" and {*map(stands_for_suite, result.cases)} == {True}:
            raise UsageError(f"{run} ended before its tests were listed; run the suites again")
        self._path, self._replay = run, replay
        self.tests = _tests(result.cases, failed_only=not replay)
        self.batches: Recorded = [
            (job.suite, job.cases) for job in result.jobs if replay and job.suite and job.cases
        ]

    def complete(self, now: TestOptions) -> TestOptions:
        """Returns the options with the earlier run's in place of those that are not explicit."""
        before, kept = self._settings, [*_LAUNCHING, *(_SCHEDULING if self._replay else ())]
        if before.library and "library" not in now.explicit:
            kept += ("library", "inject")
        request = now.request
        if now.explicit.isdisjoint(("profile", *FRAMEWORKS)):
            if not now.explicit.isdisjoint(("labels", "excluded_labels")):
                raise UsageError("a repeated run keeps its labels; narrow it with --filter")
            request = replace(
                before.request,
                flags=request.flags.over(before.request.flags),
                python=request.python or before.request.python,
                system=request.system or before.request.system,
                known_failures=request.known_failures or before.request.known_failures,
            )
        replaced = {*now.explicit, *_ruled_out(now)}
        inherited = {name: getattr(before, name) for name in kept if name not in replaced}
        # Its tests are one shard already, whatever this machine's variables say.
        shard = "1/1" if now.shard is None else now.shard
        return replace(
            now,
            request=request,
            env=restore_env(self._path, self._settings.env, now.env),
            shard=shard,
            **inherited,
        )

    def narrow(self, suites: Sequence[Suite]) -> list[Suite]:
        """Returns the suites that have tests to repeat."""
        if absent := self.tests.keys() - {suite.name for suite in suites}:
            raise UsageError(
                f"{self._path} has tests of the suite {min(absent)}, which is not among those "
                "given; name it too, or name no suite"
            )
        return [suite for suite in suites if suite.name in self.tests]


def _ruled_out(now: TestOptions) -> Iterator[str]:
    """Yields the options that clash with the explicit ones, since the user cannot unsay them."""
    names_launcher = "launcher" in now.explicit and now.launcher != "auto"
    if names_launcher and not launcher_named(now.launcher).is_scheduler:
        yield from ("partition", "nodes")
    if "hostfile" in now.explicit:
        yield "nodes"
    if "nodes" in now.explicit:
        yield "hostfile"
    if "nodes" in now.explicit or "partition" in now.explicit:
        yield "launcher"


def _tests(cases: Iterable[Case], *, failed_only: bool) -> dict[str, Collection[str] | None]:
    """Returns the tests by suite. None stands for all of a suite that could not be listed."""
    tests: dict[str, set[str]] = {}
    unlisted = []
    for case in cases:
        if stands_for_suite(case):
            unlisted.append(case.suite)
        elif not failed_only or case.status in FAILING_THE_RUN:
            tests.setdefault(case.suite, set()).add(case.id)
    return {**tests, **dict.fromkeys(unlisted)}
