"""An injection as it is installed in one run directory."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path

from ringcheck.library.inject.injection import Injection
from ringcheck.library.prove.proof import Examiner, Proof
from ringcheck.model.launch.command import Command


class Installation:
    """Puts the library in force for each job, and reads afterwards what served the job's calls."""

    def __init__(self, injection: Injection, folder: Path, rank_variables: Sequence[str]) -> None:
        self._injection = injection
        self.path = injection.path
        self.folder = folder
        self._examiner = Examiner(injection)
        injection.install(folder, rank_variables)
        self.files = tuple(folder.iterdir())  # what every rank reads

    def apply(self, commands: Iterable[Command], job: int) -> list[Command]:
        return [self._injection.apply(c, self.folder, self.reports(job)) for c in commands]

    async def examine(self, job: int) -> Proof:
        return await asyncio.to_thread(self._examiner.examine, self.reports(job))

    def close(self) -> None:
        self._injection.uninstall(self.folder)

    def reports(self, job: int) -> Path:
        return self.folder / f"job{job}"
