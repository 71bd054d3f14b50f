"""Keeps the library under test in force for the jobs of a run, and collects the proof."""

import asyncio
from dataclasses import replace
from pathlib import Path

from ringcheck.library.inject.injection import Injection
from ringcheck.library.prove.proof import Examiner, Proof
from ringcheck.runner.job import Job


class Custody:
    """One injection in one run directory."""

    def __init__(self, injection: Injection, folder: Path) -> None:
        self.total = Proof()  # of the jobs so far, without their processes
        self._injection = injection
        self._folder = folder
        self._examiner = Examiner(injection)
        injection.install(folder)

    def apply(self, job: Job, id: int) -> Job:
        reports = self._reports(id)
        commands = [self._injection.apply(c, self._folder, reports) for c in job.commands]
        return replace(job, commands=commands)

    async def examine(self, id: int) -> Proof:
        proof = await asyncio.to_thread(self._examiner.examine, self._reports(id))
        self.total.findings = proof.findings | self.total.findings
        self.total.watched |= proof.watched
        self.total.served |= proof.served
        return proof

    def close(self) -> None:
        self._injection.uninstall(self._folder)

    def _reports(self, id: int) -> Path:
        return self._folder / f"job{id}"
