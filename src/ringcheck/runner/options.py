"""The options that every command that launches something shares, and the launcher they choose."""

import os
import shlex
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ringcheck.formats.hostfile import read_hostfile
from ringcheck.host.launchers.mpi import FLAVOUR_NAMES, SRUN_PLUGINS, MpiFlavour, find_mpiexec
from ringcheck.host.launchers.slurm import Slurm, find_slurm
from ringcheck.launch.launchers import Launcher, LauncherName
from ringcheck.library.inject.injection import Method
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges, changed_env, tuning_variables
from ringcheck.model.launch.placement import Host


@dataclass(frozen=True)
class LaunchOptions:
    hosts: tuple[Host, ...] = ()
    launcher: LauncherName | None = None  # None: choose
    launcher_args: tuple[str, ...] = ()
    library: Path | None = None
    inject: Method = "auto"
    env: EnvChanges = field(default_factory=dict)
    partition: str | None = None  # with `nodes`, what srun asks Slurm for
    nodes: int | None = None
    launchers_in: Path | None = None  # where the work's own MPI has its programs

    @property
    def full_env(self) -> dict[str, str]:
        return changed_env(self.env)

    @property
    def flavour(self) -> MpiFlavour | None:
        """The MPI that the launcher's name implies."""
        return self.launcher if self.launcher in ("openmpi", "mpich") else None

    def allocation(self) -> Slurm | None:
        """The Slurm allocation to spread over: one that is more than this very host."""
        slurm = find_slurm(self.full_env) if self.launcher != "local" else None
        if slurm is None or slurm.job_id is None:
            return None
        return None if self.launcher != "srun" and _are_local(slurm.nodes) else slurm

    def target_hosts(self) -> tuple[Host, ...]:
        """The host file's hosts, else the allocation's. Empty: the launcher's default."""
        if self.hosts:
            return self.hosts
        slurm = self.allocation()
        if slurm and len(slurm.nodes) < (self.nodes or 0):
            raise UsageError(
                f"--nodes asks for {self.nodes}, but this allocation has {len(slurm.nodes)}; "
                "lower it, or run outside the allocation"
            )
        return tuple(Host(node) for node in slurm.nodes[: self.nodes]) if slurm else ()

    def leaves_this_host(self) -> bool:
        return self.launcher == "srun" or not _are_local([h.name for h in self.target_hosts()])


def make_launch_options(
    *,
    hostfile: Path | None,
    launcher: LauncherName | Literal["auto"],
    launcher_args: str | None,
    partition: str | None,
    nodes: int | None,
    library: Path | None,
    inject: Method,
    env: EnvChanges,
) -> LaunchOptions:
    """Returns the options for what the user wrote, and refuses what does not go together."""
    try:
        args = tuple(shlex.split(launcher_args or ""))
    except ValueError as error:
        raise UsageError(f"--launcher-args: {error}; quote as in a shell") from None
    name = None if launcher == "auto" else launcher
    if partition or nodes:
        if name not in (None, "srun"):
            raise UsageError(f"--partition and --nodes need --launcher srun, not {launcher}")
        name = "srun"
    if nodes and hostfile:
        raise UsageError("give --nodes or --hostfile, not both")
    return LaunchOptions(
        hosts=read_hostfile(hostfile.expanduser()) if hostfile else (),
        launcher=name,
        launcher_args=args,
        library=library.expanduser() if library else None,
        inject=inject,
        env=env,
        partition=partition,
        nodes=nodes,
    )


def choose_launcher(options: LaunchOptions, mpi: MpiFlavour | None = None) -> Launcher:
    """The launcher for a program that uses the given MPI, or none."""
    name = options.launcher or _default_launcher(options, mpi)
    launcher = Launcher(
        name or "local",
        args=options.launcher_args,
        forward=(*tuning_variables(os.environ), *filter(os.getenv, ("PATH", "PYTHONPATH"))),
        as_root=os.geteuid() == 0,
    )
    if name == "local":
        if options.leaves_this_host():
            raise UsageError("--launcher local cannot reach other hosts; choose another launcher")
        if options.launcher_args:
            raise UsageError("--launcher-args needs --launcher openmpi, mpich or srun")
        return launcher
    if name == "srun":
        slurm = find_slurm(options.full_env)
        if slurm is None:
            raise UsageError("srun is not on PATH; load Slurm or choose another --launcher")
        plugin = SRUN_PLUGINS[mpi] if mpi else None
        launcher = replace(launcher, program=str(slurm.srun), mpi_plugin=plugin)
        if slurm.job_id:
            return launcher
        return replace(launcher, queues=True, partition=options.partition, nodes=options.nodes)
    mpiexec = find_mpiexec(name, options.full_env, options.launchers_in)
    if mpiexec is None:
        raise UsageError(
            f"found no mpiexec of {FLAVOUR_NAMES[name] if name else 'any MPI'} "
            "beside Python or on PATH; "
            "put one on PATH or choose another --launcher"
        )
    return replace(launcher, name=mpiexec.flavour, program=str(mpiexec.path))


def _default_launcher(options: LaunchOptions, mpi: MpiFlavour | None) -> LauncherName | None:
    """None stands for any mpiexec."""
    if options.allocation():
        return "srun"
    return mpi if mpi or options.leaves_this_host() else "local"


def _are_local(names: Sequence[str]) -> bool:
    hostname = socket.gethostname()
    own = {"localhost", "127.0.0.1", hostname, hostname.partition(".")[0]}
    return all(name in own for name in names)
