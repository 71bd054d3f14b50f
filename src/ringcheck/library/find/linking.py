"""The libraries that the dynamic loader would give a program."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ringcheck.host.mpi import FLAVOURS, MpiFlavour
from ringcheck.host.tools import run_tool

_LINE = re.compile(r"^\s*(\S.*?)(?: => (?:not found|(.*?)))?(?: \(0x[0-9a-f]+\))?$", re.M)


@dataclass(frozen=True)
class Linking:
    libraries: dict[str, Path | None]  # by file name, in search order; None if not found

    def find(self, pattern: str) -> tuple[str, Path | None] | None:
        return next(
            (item for item in self.libraries.items() if re.fullmatch(pattern, item[0])), None
        )

    @property
    def mpis(self) -> list[MpiFlavour]:
        return [name for name, each in FLAVOURS.items() if self.find(each.file_name)]

    @property
    def mpi(self) -> MpiFlavour | None:
        return next(iter(self.mpis), None)

    @property
    def mpi_programs(self) -> Path | None:
        """The folder of the launcher that was installed with its MPI."""
        found = self.find(FLAVOURS[self.mpi].file_name) if self.mpi else None
        folder = found[1].parent.parent / "bin" if found and found[1] else None
        return folder if folder and (folder / "mpiexec").exists() else None


def read_linking(program: Path, env: Mapping[str, str]) -> Linking:
    """Empty for a script or a static program."""
    answer = run_tool(Path("ldd"), str(program), env={**env, "LC_ALL": "C"})
    libraries: dict[str, Path | None] = {}
    for name, found in _LINE.findall("" if answer.problem else answer.stdout):
        path = found or (name if name.startswith("/") else None)  # preloaded ones have no arrow
        libraries[Path(name).name] = Path(path) if path else None
    return Linking(libraries)
