"""Saves what a hung launch looks like, before it is ended."""

import asyncio
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from ringcheck.analysis.setup_findings import ras_findings
from ringcheck.analysis.stacks import group_stacks, odd_ones_out
from ringcheck.formats.ras import RasTextReader
from ringcheck.formats.stream import TextStream
from ringcheck.host.processes import ras
from ringcheck.host.processes.stacks import stack_of
from ringcheck.launch.launchers import Launcher
from ringcheck.library.inject.injection import WITNESS
from ringcheck.model.launch.environment import EnvChanges, changed_env
from ringcheck.model.launch.stacks import Stack, faulthandler_frames
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import name_ranks
from ringcheck.results.layout import STACKS_FILE
from ringcheck.runner.hub import ESCORT

if TYPE_CHECKING:
    from ringcheck.runner.couriers import Couriers

_MARK = "RINGCHECK_LAUNCH"
_RAS_VARIABLE = "NCCL_RAS_ADDR"
_MAX_AT_ONCE = 8


@dataclass(frozen=True)
class HangEvidence:
    stacks_path: Path
    suspects: list[int]  # processes, by their index in the job; empty if the stacks cannot tell
    grounds: str | None
    ras_findings: list[Finding]
    stacks: Sequence[Stack]
    doing: Mapping[int, str]
    ranks_of: Callable[[int], Sequence[int]]

    def save_stacks(self, suspects: Collection[int]) -> None:
        """Writes them with those of the `suspects` first."""
        self.stacks_path.write_text("\n".join(_describe(self, set(suspects))), errors="replace")


class HangProbe:
    """Make one for each launch, and add its `env` to the ranks' environment.

    Native stacks and the RAS report come from a launch's couriers, or else from this machine.
    """

    def __init__(self, launcher: Launcher, env: EnvChanges) -> None:
        """`env` is what the ranks get otherwise."""
        self._launcher = launcher
        self.env = {_MARK: secrets.token_hex(8)}
        self._ras_port = None
        if not changed_env(env).get(_RAS_VARIABLE):  # by default all jobs of a host share one
            self._ras_port = ras.free_port()
            self.env[_RAS_VARIABLE] = f"{ras.ADDRESS}:{self._ras_port}"

    async def examine(
        self,
        folder: Path,
        python_stacks: Mapping[int, str] | None = None,
        doing: Mapping[int, str] | None = None,
        ranks_of: Callable[[int], Sequence[int]] = lambda process: (process,),
        couriers: "Couriers | None" = None,
    ) -> HangEvidence:
        """`python_stacks` are faulthandler's dumps and `doing` the current work, by process."""
        folder.mkdir(exist_ok=True)
        # First, since a debugger pauses a process.
        findings = await self._ask_ras(folder / "ras.txt", couriers)
        native = await (couriers.stacks() if couriers else self._local_stacks())
        dumps, stacks = python_stacks or {}, []
        for index in sorted({*native, *dumps, *(doing or ())}):
            absence = "it has ended" if couriers else "it is not on this machine"
            stack = native.get(index) or Stack(index, problem=absence)
            if not any(frame.is_python for frame in stack.frames):
                frames = (*faulthandler_frames(dumps.get(index, "")), *stack.frames)
                stack = replace(stack, frames=frames)
            stacks.append(stack)
        path = folder / STACKS_FILE
        seen = HangEvidence(path, *odd_ones_out(stacks), findings, stacks, doing or {}, ranks_of)
        seen.save_stacks(seen.suspects)
        return seen

    async def _local_stacks(self) -> dict[int, Stack]:
        turns = asyncio.Semaphore(_MAX_AT_ONCE)

        async def in_turn(index: int, process: psutil.Process) -> Stack:
            async with turns:
                return await stack_of(index, process)

        stacks = await asyncio.gather(*starmap(in_turn, self._find_processes().items()))
        return {stack.process: stack for stack in stacks}

    async def _ask_ras(self, path: Path, couriers: "Couriers | None") -> list[Finding]:
        ask = couriers.ras_report if couriers else ras.ask_status
        report = await ask(self._ras_port) if self._ras_port else None
        if not report:
            return []
        path.write_text(report)
        reader = RasTextReader()
        with path.open("rb") as file:
            for block in TextStream(file, str(path)):
                reader.feed_block(block)
        return [finding for read in reader.finish() for finding in ras_findings(read, str(path))]

    def _find_processes(self) -> dict[int, psutil.Process]:
        """Returns the first process of each rank. The mark keeps debuggers off all others."""
        found: dict[int, psutil.Process] = {}
        launcher = Path(self._launcher.program).name
        for process in sorted(psutil.process_iter(["create_time"]), key=_age):
            with suppress(psutil.Error, KeyError, ValueError):
                env = process.environ()
                if env[_MARK] != self.env[_MARK] or process.name() == launcher:
                    continue
                if not {str(ESCORT), str(WITNESS)} & set(process.cmdline()):  # the rank is a child
                    found.setdefault(int(env[self._launcher.rank_variable]), process)
        return found


def _age(process: psutil.Process) -> tuple[float, int]:
    return process.info["create_time"] or 0, process.pid


def _describe(seen: HangEvidence, suspects: Collection[int]) -> Iterator[str]:
    doing, ranks_of = seen.doing, seen.ranks_of
    for group in group_stacks(seen.stacks, suspects):
        first = group[0]
        yield name_ranks(rank for stack in group for rank in ranks_of(stack.process)) + ":"
        works = dict.fromkeys(doing[stack.process] for stack in group if stack.process in doing)
        notes = [*works, "stopped by a signal" if first.stopped else None, first.problem]
        yield from (f"  ({note})" for note in notes if note)
        yield from (f"  {frame.function}  {frame.place}".rstrip() for frame in first.frames[::-1])
        yield ""
