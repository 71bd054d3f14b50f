"""One run of the work on one build, and what it showed."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from ringcheck.bisection.builds.source import Build
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.run.cases import FAILING, PASSING, Case, Status
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import RunResult
from ringcheck.runner.runner import Runner
from ringcheck.suites.listing import stands_for_suite

# After these, neither a pass nor a failure says anything of the build.
_NOT_THE_BUILD = ("wrong_library", "library_unused", "mixed_libraries")
# The exit statuses of a script for `git bisect run`, and of a shell or loader that lacks a file.
_COULD_NOT_TEST = (125, 126, 127)

# A case's suite and id; or no suite, and a name for what failed outside the cases.
Key = tuple[str, str]


class Symptom(Struct, frozen=True):
    """One way in which the work fails."""

    key: Key
    reason: str
    replay: str | None = None  # the saved program of a fault that `check` found
    status: Status = "failed"

    @property
    def way(self) -> tuple[Key, Status]:
        """A case that crashes or hangs has another fault than one that gets a wrong value."""
        return self.key, self.status

    @property
    def is_a_case(self) -> bool:
        return bool(self.key[0])


class Trial(Struct, frozen=True, kw_only=True):
    failures: tuple[Symptom, ...] = ()
    passes: tuple[Key, ...] = ()  # of the symptoms that were looked for
    comparison: Comparison | None = None
    reason: str = ""  # of its verdict, or why it could not run
    ran: bool = True
    is_refused: bool = False  # as bad usage
    unproven: Finding | None = None  # why the build's library cannot be said to have served
    seconds: float = 0
    log: str | None = None


class Work(Protocol):
    """Its methods raise UsageError for a build that it cannot run on."""

    @property
    def name(self) -> str: ...

    @property
    def env(self) -> EnvChanges: ...

    @property
    def needs_library(self) -> bool:
        """If not, the programs that it runs may themselves be what was built."""

    @property
    def symptoms_at_once(self) -> int:
        """How many one run can look for without taking longer for each."""

    async def survey(self, runner: Runner, build: Build, attempt: int) -> Trial:
        """Runs all of the work, to see what fails. The first survey is of the bad end."""

    async def look_for(
        self, runner: Runner, build: Build, symptoms: Sequence[Symptom], *, narrow: bool
    ) -> Trial:
        """With `narrow`, runs no more of the work than it takes to show these."""


def read_trial(result: RunResult, build: Build, sought: Sequence[Symptom] = ()) -> Trial:
    untested = {job.id for job in result.jobs if job.exit_status in _COULD_NOT_TEST}
    failures = [
        Symptom(
            _key(case),
            _about(case.id, case.reason or case.status),
            status="not_run" if case.job in untested else case.status,
        )
        for case in result.cases
        if case.status in FAILING
    ]
    errors = [finding for finding in result.findings if finding.severity == "error"]
    passed = {(case.suite, case.id) for case in result.cases if case.status in PASSING}
    unproven = next((error for error in errors if error.code in _NOT_THE_BUILD), None)
    served = any(rank.libraries for job in result.jobs for rank in job.ranks)
    if build.library and passed and not (served or unproven):
        unproven = Finding.of("library_unused", f"nothing shows that {build.library} was used")
    keys = {symptom.key for symptom in sought}
    if not failures or not all(symptom.is_a_case for symptom in sought):  # as at start-up or exit
        failures += (Symptom(("", error.code), error.message) for error in errors)
    if passed and not errors:
        passed |= {each.key for each in sought if not each.is_a_case} - {f.key for f in failures}
    failed_jobs = {case.job for case in result.cases if case.status in FAILING}
    jobs = [job for job in result.jobs if job.id in failed_jobs][:1] or result.jobs[-1:]
    return Trial(
        failures=() if unproven else tuple(failures),
        passes=() if unproven else tuple(sorted(passed & keys)),
        comparison=None if unproven else next(iter(result.comparisons), None),
        reason=unproven.message if unproven else result.reason,
        ran=unproven is None,
        unproven=unproven,
        log=jobs[0].log if jobs else None,
    )


def _key(case: Case) -> Key:
    """A program that is missing or cannot list its tests has not failed the test of its name."""
    return ("", f"listing {case.suite}") if stands_for_suite(case) else (case.suite, case.id)


def _about(id: str, reason: str) -> str:
    line = reason.partition("\n")[0]
    return line if id in line else f"{id}: {line}"
