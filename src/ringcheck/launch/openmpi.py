"""The mpiexec of Open MPI 4 and 5."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.host.mpi import MpiFlavour, require_mpiexec
from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import Placement

_MAPPING = re.compile(r"(?:^| )--?map-?by[ =](\S+)")
_MAPPING_VARIABLES = ("OMPI_MCA_rmaps_base_mapping_policy", "PRTE_MCA_rmaps_default_mapping_policy")
_CORES = re.compile(r"[:,]pe=|pe-list=|rankfile|-(cpus-per-(proc|rank)|cpu-(set|list)|rf)\b", re.I)


@dataclass(frozen=True)
class OpenMpi(Launcher):
    rank_variable, size_variable = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
    mpi = "openmpi"
    hostfile_variables = ("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile")
    host_flags = r"--?(H|host)"  # a host file merely has to contain ours
    # Or version 4 takes seconds over a launch whose ranks were ended, and blames the wrong one.
    quick_end_env = (
        ("OMPI_MCA_orte_allowed_exit_without_sync", "1"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    )

    version: str = ""

    def find(self, env: Mapping[str, str], mpi: MpiFlavour | None, beside: Path | None) -> Launcher:
        found = require_mpiexec(self.mpi, env, beside)
        return replace(self, program=str(found.path), version=found.version or "")

    def options(self, placement: Placement, env: EnvChanges) -> list[str]:
        exported = {**dict.fromkeys(self.forward, ""), **env}
        names = [name for name, value in exported.items() if value is not None]
        return [
            *("-n", str(placement.processes)),
            *(["--oversubscribe"] if self._may_oversubscribe(placement) else []),
            "--tag-output",
            *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
            # Or all threads of a rank share one core.
            *([] if self._counts_cores() else self.unless_given("--bind-to", "none")),
            *(["--host", placement.host_counts] if placement.hosts else []),
            *_exports(names),
        ]

    def courier_options(self, names: Iterable[str]) -> list[str]:
        return _exports(names)

    def for_shmem(self, openshmem: bool) -> Launcher:
        oshrun = Path(self.program).with_name("oshrun")
        program = str(oshrun) if openshmem and oshrun.exists() else self.program
        by_numa = [] if self._mapping() else ["--map-by", "numa"]
        return replace(self, program=program, args=(*by_numa, *self.args))

    def _may_oversubscribe(self, placement: Placement) -> bool:
        """Beside a mapping, that has version 5 ignore the slots and fill the first host."""
        return self.version.startswith("4.") or not (placement.hosts[1:] and self._mapping())

    def _mapping(self) -> str | None:
        """Returns the policy that the arguments or the environment set."""
        if given := _MAPPING.search(" ".join(self.args)):
            return given[1]
        return next(filter(None, map(os.environ.get, _MAPPING_VARIABLES)), None)

    def _counts_cores(self) -> bool:
        """Whether the user gives each rank cores of its own, which contradicts no binding."""
        return bool(_CORES.search(" ".join([*self.args, self._mapping() or ""])))


def _exports(names: Iterable[str]) -> list[str]:
    """By name alone, which keeps values out of the process list."""
    return [word for name in names for word in ("-x", name)]
