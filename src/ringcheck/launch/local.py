"""ringcheck starts each process itself, on this machine."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ringcheck.host.mpi import MpiFlavour
from ringcheck.launch.launchers import Launcher, names_of_mpi_launchers
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.placement import Placement


class Local(Launcher):
    rank_variable, size_variable = "RINGCHECK_RANK", "RINGCHECK_SIZE"
    starts_each_rank = True

    def find(self, env: Mapping[str, str], mpi: MpiFlavour | None, beside: Path | None) -> Launcher:
        if self.args:
            raise UsageError(f"--launcher-args needs --launcher {names_of_mpi_launchers()}")
        return self

    def wrap(self, command: Command, placement: Placement) -> tuple[Command, ...]:
        env = {**command.env, self.size_variable: str(placement.processes)}
        return tuple(
            replace(command, env={**env, self.rank_variable: str(index)})
            for index in range(placement.processes)
        )
