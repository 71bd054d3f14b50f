"""Hydra, the mpiexec of MPICH, MVAPICH and Intel MPI."""

import socket
from collections.abc import Iterable
from dataclasses import replace

from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import LOOPBACK_NAMES, Placement


class Mpich(Launcher):
    rank_variable, size_variable = "PMI_RANK", "PMI_SIZE"
    mpi = "mpich"
    hostfile_variables = ("HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE")
    host_flags = r"--?(f|host|hosts|hostlist|hostfile|machinefile)"

    def options(self, placement: Placement, env: EnvChanges) -> list[str]:
        return [
            *("-n", str(placement.processes), "-prepend-rank"),
            *self.unless_given("-genvall", aliases=("-genvnone", "-genvlist")),
            *(["-hosts", _without_loopback(placement).host_counts] if placement.hosts else []),
        ]

    def courier_options(self, names: Iterable[str]) -> list[str]:
        # Where a host lacks the working directory, Hydra fails with an assertion.
        return self.unless_given("-wdir", "/")

    def for_shmem(self, openshmem: bool) -> Launcher:
        by_numa = self.unless_given("-bind-to", "numa", aliases=("--map-by",))
        return replace(self, args=(*by_numa, *self.args))


def _without_loopback(placement: Placement) -> Placement:
    """Hydra tells other hosts to call back the name that this machine has in the list."""
    if all(name in LOOPBACK_NAMES for name, _ in placement.hosts):
        return placement
    own = socket.gethostname()
    hosts = ((own if name in LOOPBACK_NAMES else name, count) for name, count in placement.hosts)
    return replace(placement, hosts=tuple(hosts))
