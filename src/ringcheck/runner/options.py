"""The options that every command that launches something shares, and the launcher they choose."""

import os
import shlex
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import Struct

from ringcheck.formats.hostfile import read_hostfile
from ringcheck.host.mpi import MpiFlavour, require_mpiexec
from ringcheck.launch.known_hosts import DefaultHosts, default_hosts, names_hosts, take_hosts
from ringcheck.launch.launchers import Allocation, Launcher, all_launchers, launcher_named
from ringcheck.library.inject.injection import Method
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import (
    EnvChanges,
    changed_env,
    device_choices,
    forwarded_names,
)
from ringcheck.model.launch.launchers import LauncherChoice
from ringcheck.model.launch.placement import LOOPBACK_NAMES, Host


@dataclass(frozen=True)
class LaunchOptions:
    hosts: tuple[Host, ...] = ()
    launcher: str | None = None  # None: choose
    launcher_args: tuple[str, ...] = ()
    library: Path | None = None
    inject: Method = "auto"
    env: EnvChanges = field(default_factory=dict)
    partition: str | None = None  # with `nodes`, what to ask a scheduler for
    nodes: int | None = None

    @property
    def full_env(self) -> dict[str, str]:
        return changed_env(self.env)

    @property
    def named_launcher(self) -> Launcher | None:
        return launcher_named(self.launcher) if self.launcher else None

    @property
    def flavour(self) -> MpiFlavour | None:
        """The MPI that the named launcher belongs to."""
        return named.mpi if (named := self.named_launcher) else None

    def allocation(self) -> Allocation | None:
        """Returns the allocation to spread over: one that is more than this very host."""
        if (named := self.named_launcher) and named.starts_each_rank:
            return None
        for found in filter(None, (each.allocation(self.full_env) for each in all_launchers())):
            if found.launcher == self.launcher or not _are_local(found.nodes):
                return found
        return None

    def allocated_gpus(self) -> Mapping[str, int]:
        """Returns the GPUs of each node of the allocation, where its scheduler states them."""
        allocation = self.allocation()
        return launcher_named(allocation.launcher).gpus_by_node(self.full_env) if allocation else {}

    def default_hosts(self) -> DefaultHosts | None:
        """Returns the hosts that the environment names to an mpiexec, if more than this one."""
        named = self.named_launcher
        if self.hosts or (named and not named.mpi) or names_hosts(self.launcher_args):
            return None
        found = default_hosts(self.full_env, named)
        return None if found and found.hosts and _are_local(_names(found.hosts)) else found

    def target_hosts(self) -> tuple[Host, ...]:
        """Returns the user's hosts, else the environment's. Empty: the launcher chooses."""
        if self.hosts:
            return self.hosts
        if not (allocation := self.allocation()):
            return found.hosts if (found := self.default_hosts()) else ()
        if len(allocation.nodes) < (self.nodes or 0):
            raise UsageError(
                f"--nodes asks for {self.nodes}, but this allocation has {len(allocation.nodes)}; "
                "lower it, or run outside the allocation"
            )
        return tuple(Host(node) for node in allocation.nodes[: self.nodes])

    def leaves_this_host(self) -> bool:
        if (named := self.named_launcher) and named.is_scheduler:
            return True
        if hosts := self.target_hosts():
            return not _are_local(_names(hosts))
        return names_hosts(self.launcher_args) or self.default_hosts() is not None


class LaunchSettings(Struct, frozen=True, kw_only=True):
    """The options as the user wrote them, which is how a run that can be repeated records them."""

    library: str | None = None
    inject: Method = "auto"
    hostfile: str | None = None
    launcher: LauncherChoice = "auto"
    launcher_args: str | None = None
    partition: str | None = None
    nodes: int | None = None
    env: dict[str, str | None] = {}  # a record has None for a value that may be a secret

    def launch_options(self) -> LaunchOptions:
        """Reads the host file and the arguments, and refuses what does not go together."""
        try:
            args = tuple(shlex.split(self.launcher_args or ""))
        except ValueError as error:
            raise UsageError(f"--launcher-args: {error}; quote as in a shell") from None
        name = None if self.launcher == "auto" else self.launcher
        if self.partition or self.nodes:
            schedulers = [each.name for each in all_launchers() if each.is_scheduler]
            if (name := name or schedulers[0]) not in schedulers:
                choices = " or ".join(schedulers)
                raise UsageError(f"--partition and --nodes need --launcher {choices}, not {name}")
        if self.nodes and self.hostfile:
            raise UsageError("give --nodes or --hostfile, not both")
        hosts = read_hostfile(Path(self.hostfile).expanduser()) if self.hostfile else ()
        if not hosts and (name is None or launcher_named(name).mpi):
            hosts, args = take_hosts(args)
        library = Path(self.library).expanduser() if self.library else None
        return LaunchOptions(
            hosts, name, args, library, self.inject, self.env, self.partition, self.nodes
        )


def choose_launcher(
    options: LaunchOptions, mpi: MpiFlavour | None = None, beside: Path | None = None
) -> Launcher:
    """Returns the launcher for work that uses this MPI, or none. `beside` holds its programs."""
    launcher = options.named_launcher or _default_launcher(options, mpi, beside)
    if launcher.starts_each_rank and options.leaves_this_host():
        raise UsageError(
            f"--launcher {launcher.name} cannot reach other hosts; choose another launcher"
        )
    launcher = replace(
        launcher,
        args=options.launcher_args,
        forward=forwarded_names(os.environ),
        withhold=tuple(device_choices(os.environ)) if options.leaves_this_host() else (),
        partition=options.partition,
        nodes=options.nodes,
    )
    if options.hosts:
        launcher.insist_on_hosts("the host file", _names(options.hosts))
    return launcher.find(options.full_env, mpi, beside)


def _default_launcher(
    options: LaunchOptions, mpi: MpiFlavour | None, beside: Path | None
) -> Launcher:
    if allocation := options.allocation():
        return launcher_named(allocation.launcher)
    if mpi is None and (found := options.default_hosts()) and found.launcher:
        return launcher_named(found.launcher)
    if mpi is None and options.leaves_this_host():  # any mpiexec reaches other hosts
        mpi = require_mpiexec(None, options.full_env, beside).flavour
    return next(
        each for each in all_launchers() if (each.mpi == mpi if mpi else each.starts_each_rank)
    )


def _names(hosts: Sequence[Host]) -> list[str]:
    return [host.name for host in hosts]


def _are_local(names: Sequence[str]) -> bool:
    hostname = socket.gethostname()
    own = {*LOOPBACK_NAMES, hostname, hostname.partition(".")[0]}
    # PBS gives a host its domain, which the host itself may leave out.
    return all(name in own or name.partition(".")[0] == hostname for name in names)
