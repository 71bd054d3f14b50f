"""The launchers. Each turns the command of one process into the commands of a whole job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ringcheck.model.launch.command import Command
from ringcheck.model.launch.placement import Placement

LauncherName = Literal["local", "openmpi", "mpich", "srun"]

# These choose the library under test, so they must reach the ranks and not the launcher.
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")


@dataclass(frozen=True)
class Launcher:
    name: LauncherName
    program: str = ""
    args: tuple[str, ...] = ()  # the user's own; they win over ours
    forward: tuple[str, ...] = ()  # inherited variables that remote ranks need too
    as_root: bool = False
    mpi_plugin: str | None = None  # srun's --mpi
    queues: bool = False  # it may wait for an allocation before any rank starts
    partition: str | None = None  # of the allocation that srun obtains
    nodes: int | None = None  # how many of them it asks for

    @property
    def rank_variable(self) -> str:
        """The variable that tells a process its index in the job."""
        return _KINDS[self.name].rank_variable

    @property
    def size_variable(self) -> str:
        """The variable that tells a process how many the launcher really started."""
        return _KINDS[self.name].size_variable

    @property
    def node_variable(self) -> str | None:
        """The variable that holds a scheduler's own name for the host of a process."""
        return "SLURMD_NODENAME" if self.name == "srun" else None

    @property
    def starts_each_rank(self) -> bool:
        return self.name == "local"

    @property
    def mpi_advice(self) -> str:
        return (
            "use the launcher of the MPI that the ranks load (see `ringcheck doctor`); "
            "with srun, MPICH needs --mpi=pmi2 and Open MPI --mpi=pmix"
        )

    def wrap(self, command: Command, placement: Placement) -> tuple[Command, ...]:
        return _KINDS[self.name].wrap(self, command, placement)

    def unless_given(self, option: str, *values: str, aliases: tuple[str, ...] = ()) -> list[str]:
        """Our default for an option, or nothing where the user's arguments set it."""
        given = {arg.partition("=")[0].lstrip("-") for arg in self.args if arg.startswith("-")}
        names = {name.lstrip("-") for name in (option, *aliases)}
        return [] if given & names else [option, *values]


def _local(launcher: Launcher, command: Command, placement: Placement) -> tuple[Command, ...]:
    env = {**command.env, launcher.size_variable: str(placement.processes)}
    return tuple(
        replace(command, env={**env, launcher.rank_variable: str(index)})
        for index in range(placement.processes)
    )


def _openmpi(launcher: Launcher, command: Command, placement: Placement) -> tuple[Command, ...]:
    exported = dict.fromkeys(launcher.forward, "") | _without_loader_variables(command)
    options = [
        *("-n", str(placement.processes), "--oversubscribe", "--tag-output"),
        *(["--allow-run-as-root"] if launcher.as_root else []),
        *launcher.unless_given("--bind-to", "none"),  # or all threads of a rank share one core
        *(["--host", _host_counts(placement)] if placement.hosts else []),
        # By name alone, which keeps values out of the process list.
        *(word for name, value in exported.items() if value is not None for word in ("-x", name)),
    ]
    return _through(launcher, options, command)


def _mpich(launcher: Launcher, command: Command, placement: Placement) -> tuple[Command, ...]:
    options = [
        *("-n", str(placement.processes), "-prepend-rank"),
        *launcher.unless_given("-genvall", aliases=("-genvnone", "-genvlist")),
        *(["-hosts", _host_counts(placement)] if placement.hosts else []),
    ]
    return _through(launcher, options, command)


def _srun(launcher: Launcher, command: Command, placement: Placement) -> tuple[Command, ...]:
    options = [
        *("--ntasks", str(placement.processes), "--label", "--unbuffered"),
        *("--export=ALL", "--kill-on-bad-exit=1"),
        *(launcher.unless_given("--mpi", launcher.mpi_plugin) if launcher.mpi_plugin else []),
    ]
    options += ["--partition", launcher.partition] if launcher.partition else []
    counts = {count for _, count in placement.hosts}
    if launcher.nodes and not counts:
        nodes = min(launcher.nodes, placement.processes)
        options += ["--nodes", str(nodes)]
        if placement.processes % nodes == 0:  # or Slurm fills the first node
            options += launcher.unless_given("--ntasks-per-node", str(placement.processes // nodes))
    elif len(counts) == 1:
        names = [name for name, _ in placement.hosts]
        options += ["--nodes", str(len(names)), "--nodelist", ",".join(names)]
        options += ["--ntasks-per-node", str(*counts)]
    elif counts:
        tasks = (name for name, count in placement.hosts for _ in range(count))
        options += ["--distribution=arbitrary", "--nodelist", ",".join(tasks)]
    return _through(launcher, options, command)


def _through(launcher: Launcher, options: list[str], command: Command) -> tuple[Command, ...]:
    loader = [
        f"{name}={command.env[name] or ''}" for name in _LOADER_VARIABLES if name in command.env
    ]
    if loader and "=" in command.argv[0]:  # env would take the program for a variable
        loader += ["sh", "-c", 'exec "$@"', "sh"]
    argv = (launcher.program, *options, *launcher.args, *(["env", *loader] if loader else []))
    env = _without_loader_variables(command)
    return (Command((*argv, *command.argv), env, command.cwd, len(argv) + command.program_at),)


def _without_loader_variables(command: Command) -> dict[str, str | None]:
    return {name: value for name, value in command.env.items() if name not in _LOADER_VARIABLES}


def _host_counts(placement: Placement) -> str:
    return ",".join(f"{name}:{count}" for name, count in placement.hosts)


@dataclass(frozen=True)
class _Kind:
    wrap: Callable[[Launcher, Command, Placement], tuple[Command, ...]]
    rank_variable: str
    size_variable: str


_KINDS: dict[LauncherName, _Kind] = {
    "local": _Kind(_local, "RINGCHECK_RANK", "RINGCHECK_SIZE"),
    "openmpi": _Kind(_openmpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "mpich": _Kind(_mpich, "PMI_RANK", "PMI_SIZE"),
    "srun": _Kind(_srun, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
}
