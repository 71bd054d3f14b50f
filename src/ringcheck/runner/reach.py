"""What is known of a job whose processes may run on other hosts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.placement import Placement


@dataclass(frozen=True)
class Reach:
    launcher: Launcher
    placement: Placement
    needs: Sequence[Path | str]  # files, folders and programs that each host must have
