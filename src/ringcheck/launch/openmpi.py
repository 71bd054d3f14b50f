"""The mpiexec of Open MPI 4 and 5."""

import os
from dataclasses import replace
from pathlib import Path

from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import Placement


class OpenMpi(Launcher):
    rank_variable, size_variable = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
    mpi = "openmpi"
    # Or version 4 takes seconds over a launch whose ranks were ended, and blames the wrong one.
    quick_end_env = (
        ("OMPI_MCA_orte_allowed_exit_without_sync", "1"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    )

    def options(self, placement: Placement, env: EnvChanges) -> list[str]:
        exported = {**dict.fromkeys(self.forward, ""), **env}
        names = [name for name, value in exported.items() if value is not None]
        return [
            *("-n", str(placement.processes), "--oversubscribe", "--tag-output"),
            *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
            *self.unless_given("--bind-to", "none"),  # or all threads of a rank share one core
            *(["--host", placement.host_counts] if placement.hosts else []),
            # By name alone, which keeps values out of the process list.
            *(word for name in names for word in ("-x", name)),
        ]

    def for_shmem(self, openshmem: bool) -> Launcher:
        oshrun = Path(self.program).with_name("oshrun")
        program = str(oshrun) if openshmem and oshrun.exists() else self.program
        by_numa = self.unless_given("--map-by", "numa")
        return replace(self, program=program, args=(*by_numa, *self.args))
