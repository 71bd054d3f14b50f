"""The table of launchers. `--help` and the readers of logs use it without importing any of them."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class Row(NamedTuple):
    subclass: str  # of `Launcher`, as `file:class` in the package `launch`
    rank_prefix: str | None = None  # of a rank's lines; a pattern whose one group is the rank


LAUNCHERS = {
    "local": Row("local:Local"),
    "openmpi": Row("openmpi:OpenMpi", r"\[[^\]\s]*,(\d+)\](?:\[[^\]\s]*\])?<std(?:out|err)>:"),
    "mpich": Row("mpich:Mpich", r"\[(\d+)\](?:<std(?:out|err)>:| |$)"),
    "srun": Row("srun:Srun", r"(\d+):(?: |$)"),
}

if TYPE_CHECKING:
    LauncherChoice = str
else:
    LauncherChoice = Literal[("auto", *LAUNCHERS)]
