"""What a launcher is. Each has a file here, and a row in `model/launch/launchers.py`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple

from ringcheck.formats.hostlist import expand_hostlist
from ringcheck.host.mpi import MpiFlavour, require_mpiexec
from ringcheck.library.find.linking import Linking
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.launchers import LAUNCHERS
from ringcheck.model.launch.placement import Placement

# These choose the library under test, so they must reach the ranks and not the launcher.
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")


class Allocation(NamedTuple):
    """The nodes that a scheduler has given to the job in which ringcheck runs."""

    launcher: str
    nodes: tuple[str, ...]


class Refusal(NamedTuple):
    reason: str
    busy: bool  # the hosts are sound, but another job has them
    is_final: bool = False  # it gave up before it tried any host


@dataclass(frozen=True)
class Launcher:
    """Turns the command of one process into those of a whole job. The defaults suit an mpiexec."""

    rank_variable: ClassVar[str]  # tells a process its index in the job
    size_variable: ClassVar[str]  # tells it how many were really started
    node_variable: ClassVar[str | None] = None  # holds a scheduler's own name for its host
    mpi: ClassVar[MpiFlavour | None] = None  # the MPI that it belongs to
    starts_each_rank: ClassVar[bool] = False  # as a child of ringcheck, with no MPI to join them
    is_scheduler: ClassVar[bool] = False  # it obtains hosts, and so takes --partition and --nodes
    quick_end_env: ClassVar[tuple[tuple[str, str], ...]] = ()  # where ringcheck may end the ranks
    hostfile_variables: ClassVar[tuple[str, ...]] = ()  # name the host file that it uses unasked
    host_flags: ClassVar[str] = "(?!)"  # a pattern for the arguments that overrule our hosts
    # The cure for separate jobs of one rank.
    mpi_advice: ClassVar[str] = "use the launcher of the ranks' own MPI (see `ringcheck doctor`)"

    name: str
    program: str = ""
    args: tuple[str, ...] = ()  # the user's own; they win over ours
    forward: tuple[str, ...] = ()  # inherited variables that remote ranks need too
    withhold: tuple[str, ...] = ()  # inherited variables that remote ranks must not get
    queues: bool = False  # it may wait for an allocation before any rank starts
    is_a_guess: bool = False  # nothing showed which MPI the work uses
    partition: str | None = None  # of the allocation that it obtains
    nodes: int | None = None

    def find(
        self, env: Mapping[str, str], mpi: MpiFlavour | None, beside: Path | None
    ) -> "Launcher":
        """Returns itself with its program, for work whose MPI has its own programs in `beside`."""
        return replace(self, program=str(require_mpiexec(self.mpi, env, beside).path))

    def options(self, placement: Placement, env: EnvChanges) -> list[str]:
        """Returns the arguments that start these processes and pass these variables on."""
        raise NotImplementedError

    def wrap(self, command: Command, placement: Placement) -> tuple[Command, ...]:
        env = {name: value for name, value in command.env.items() if name not in _LOADER_VARIABLES}
        loader = [f"{name}={command.env[name] or ''}" for name in sorted(command.env.keys() - env)]
        if loader and "=" in command.argv[0]:  # env would take the program for a variable
            loader += ["sh", "-c", 'exec "$@"', "sh"]
        argv = (self.program, *self.options(placement, env), *self.args)
        argv += ("env", *loader) if loader else ()
        launch = Command((*argv, *command.argv), env, command.cwd, len(argv) + command.program_at)
        return (launch.without_inherited(self.withhold),)

    def courier_options(self, names: Iterable[str]) -> list[str]:
        """Returns arguments that pass on more variables, and need no working directory there."""
        return []

    def from_anywhere(self) -> "Launcher":
        """Returns itself set to start processes on hosts that lack the working directory."""
        return replace(self, args=(*self.courier_options(()), *self.args))

    def allocation(self, env: Mapping[str, str]) -> Allocation | None:
        return None

    def gpus_by_node(self, env: Mapping[str, str]) -> Mapping[str, int]:
        """Returns the GPUs of its allocation, where the scheduler states them. It may block."""
        return {}

    def with_all_gpus(self) -> "Launcher":
        """Returns itself set to show each process all the GPUs that the job has on its host."""
        return self

    def can_start(self, mpi: MpiFlavour, linking: Linking, variables: Collection[str]) -> bool:
        """Whether a program's MPI may know the protocol that a rank's `variables` offer."""
        if "PMIX_RANK" in variables and (mpi == "openmpi" or linking.find(r"libpmix\..*")):
            return True
        return mpi == "mpich" and any(name.startswith("PMI_") for name in variables)

    def side_by_side(self, max_wait: int | None = None, overcommit: bool = False) -> "Launcher":
        """Returns itself set not to wait for other launches, nor over `max_wait` s for hosts."""
        return self

    def for_shmem(self, openshmem: bool) -> "Launcher":
        """Returns itself set to start the processes of a SHMEM library."""
        return self

    def read_refusal(self, log: Path) -> Refusal | None:
        """Returns why it started no rank, if the launch's log says so."""
        return None

    def insist_on_hosts(self, source: str, names: Collection[str] = ()) -> None:
        """Refuses arguments that choose hosts, unless they only repeat the `names` of `source`."""
        for argument, following in pairwise((*self.args, "")):
            flag, _, value = argument.partition("=")
            if re.fullmatch(self.host_flags, flag) and not _lists(value or following, names):
                raise UsageError(
                    f"{flag} in --launcher-args would overrule the hosts of {source}; "
                    "name the hosts in a --hostfile alone"
                )

    def unless_given(self, option: str, *values: str, aliases: tuple[str, ...] = ()) -> list[str]:
        """Returns our default for an option, or nothing where the user's arguments set it."""
        given = {arg.partition("=")[0].lstrip("-") for arg in self.args if arg.startswith("-")}
        names = {name.lstrip("-") for name in (option, *aliases)}
        return [] if given & names else [option, *values]


def _lists(text: str, names: Collection[str]) -> bool:
    """Whether a list such as `n[1-2]` or `a:4,b:4` has just these hosts."""
    try:
        return bool(names) and set(expand_hostlist(re.sub(r":\d+", "", text))) == set(names)
    except ValueError:
        return False


def loader_words(launch: Command) -> list[str]:
    """Returns the words such as `LD_PRELOAD=FILE` that a launcher's command has for its ranks."""
    starts = tuple(f"{name}=" for name in _LOADER_VARIABLES)
    return [word for word in launch.argv[: launch.program_at] if word.startswith(starts)]


def launcher_named(name: str) -> Launcher:
    """Returns the launcher without its program, which `find` adds."""
    subclass: type[Launcher] = resolve_name(f"ringcheck.launch.{LAUNCHERS[name].subclass}")
    return subclass(name)


def all_launchers() -> list[Launcher]:
    return [launcher_named(name) for name in LAUNCHERS]


def rank_variables() -> list[str]:
    """Returns those of all launchers. A scheduler's come last, since the others inherit them."""
    return [each.rank_variable for each in sorted(all_launchers(), key=lambda x: x.is_scheduler)]


def names_of_mpi_launchers() -> str:
    """Returns `openmpi, mpich or srun`."""
    *others, last = (each.name for each in all_launchers() if not each.starts_each_rank)
    return f"{', '.join(others)} or {last}"
