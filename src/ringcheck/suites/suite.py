"""A suite as the user described it, and its tests as its framework lists them."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import Struct

from ringcheck.formats.profiles import KnownFailure
from ringcheck.host.gpus.inventory import visibility_env
from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import EnvChanges, changed_env
from ringcheck.model.launch.placement import Host, Placement, place
from ringcheck.model.run.batching import Batching, Order
from ringcheck.model.run.cases import Status
from ringcheck.runner.slots import Lease, Needs

DEFAULT_TIMEOUT = 600.0
MIN_SET_UP_SECONDS = 60.0  # a short --timeout is about tests, not about starting a device
_DEFAULTS = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
_AMD_DEFAULTS = {"AMD_COMGR_REDIRECT_LOGS": "stdout"}


class World(Struct, frozen=True):
    """What shows whether a rank has joined the others."""

    size: int | None = None  # of MPI_COMM_WORLD
    libraries: tuple[str, ...] = ()  # by file name
    pid: int | None = None  # of a Python that dumps its stack when asked


@dataclass(frozen=True)
class Team:
    """How the ranks of a suite are started."""

    launcher: Launcher
    hosts: tuple[Host, ...]
    remote: bool
    grace: float  # how long the other ranks may go on after one has gone astray
    world: World  # as far as it is known before they run

    def shell_line(self, command: Command, placement: Placement) -> str:
        lines = [rank.shell_line() for rank in self.launcher.wrap(command, placement)]
        return lines[0] if len(lines) == 1 else "".join(f"({line}) & " for line in lines) + "wait"


@dataclass(frozen=True, eq=False)
class Suite:
    name: str  # unique within a run
    framework: str  # a name in `frameworks/table.py`
    path: Path  # the executable, CTest's build directory or what pytest collects; absolute
    cwd: Path
    place: str  # where it was asked for, for messages
    include: tuple[str, ...] = ()  # in the framework's own terms
    exclude: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: EnvChanges = field(default_factory=dict)
    gpus: int | None = None  # for each process; None leaves their visibility alone
    timeout: float = DEFAULT_TIMEOUT
    program: str = ""  # the Python that runs pytest, or ctest
    known_failures: tuple[KnownFailure, ...] = ()
    invocation: tuple[str, ...] = ()  # a ringcheck command, where only that can set `env` again
    ranks: int = 1
    team: Team | None = None  # None for plain processes on this machine
    order: Order = "shuffled"
    batch: Batching = "balanced"
    repeat: int = 1  # how often each test must pass
    wrapper: tuple[str, ...] = ()  # such as valgrind, around the tests' own process on each rank
    rerun_env: EnvChanges = field(default_factory=dict)  # added when a failure is tried again
    launcher_args: tuple[str, ...] = ()  # before the user's --launcher-args
    nodes: int | None = None  # the hosts to spread over; None for as many as there are
    parts: tuple["Suite", ...] = ()  # the suites that it stands for, where they share processes
    skip: str | None = None  # why it cannot run here; it is then not even listed
    optional: bool = False  # having no test to run earns a warning, and does not fail the run

    @property
    def needs(self) -> Needs:
        """What one job needs. On other hosts, a worker stands for a host."""
        if self.team and self.team.remote and self.team.hosts:
            hosts = min(self.ranks, len(self.team.hosts))
            return Needs(workers=hosts, hosts=hosts)
        return Needs(workers=self.ranks, gpus=self.gpus)

    def shell_line(self, command: Command) -> str:
        """Returns the line that runs a command as the suite's are run, but without ringcheck."""
        if self.team is None:
            return command.shell_line()
        return self.team.shell_line(command, place(self.ranks, self.team.hosts))

    @property
    def full_env(self) -> dict[str, str]:
        return changed_env(self.env)

    @property
    def set_up_timeout(self) -> float:
        """The limit on any stretch of a process in which no test runs."""
        return max(self.timeout, MIN_SET_UP_SECONDS)


def for_worker(command: Command, suite: Suite, lease: Lease) -> Command:
    """Adds the defaults that the user has not set, the suite's variables and the leased GPUs."""
    defaults = _DEFAULTS | (_AMD_DEFAULTS if lease.vendor == "amd" else {})
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    devices = {} if lease.needs.gpus is None else visibility_env(lease.gpus, suite.full_env)
    return replace(command, env={**unset, **suite.env, **devices, **command.env})


class Outcome(Struct, frozen=True):
    status: Status
    reason: str | None = None
    seconds: float | None = None
    output: str | None = None
    began: bool = True  # False where something else kept the test from running


GONE = Outcome("not_run", "the suite no longer has this test", began=False)


class Test(Struct, frozen=True):
    id: str
    outcome: Outcome | None = None  # where listing settles it: disabled, or fails to import
    needs: Needs = Needs()
    timeout: float | None = None  # wins over the suite's
    after: tuple[str, ...] = ()  # these end first, if they run at all
    requires: tuple[str, ...] = ()  # those of `after` that must not fail
    brings: tuple[str, ...] = ()  # these run whenever it does
    lingers: bool = False  # the processes that it leaves serve later tests
    suite: str | None = None  # its own, where the suite that runs it has `parts`

    @property
    def hides_tests(self) -> bool:
        """Whether it stands for tests that could not be listed, and which any name may mean."""
        outcome = self.outcome
        return outcome is not None and outcome.status == "failed" and not outcome.began
