"""Starts one process on each host. Each is a launch of its own, so a dead host stops no other."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from msgspec import Struct

from ringcheck.launch.complaints import find_complaint
from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import Placement
from ringcheck.process.capture import capture_async
from ringcheck.survey.answer import decode_answer
from ringcheck.survey.compare import Difference, find_differences
from ringcheck.survey.facts import HostFacts

MAX_SECONDS = 60  # Python and the library may come from a slow network file system

_MAX_AT_ONCE = 64


class Survey(Struct, frozen=True, kw_only=True):
    hosts: dict[str, HostFacts]  # those that answered
    silent: dict[str, str]  # the others, with the reason
    differences: tuple[Difference, ...]


@dataclass(frozen=True)
class Surveyor:
    launcher: Launcher  # set to run side by side with others
    library: Path | None
    env: EnvChanges
    seconds: float = MAX_SECONDS  # for each host

    async def survey(self, names: Sequence[str]) -> Survey:
        turns = asyncio.Semaphore(_MAX_AT_ONCE)

        async def ask(name: str) -> HostFacts | str:
            async with turns:
                return await self._ask(name)

        answers = dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))
        hosts = {name: facts for name, facts in answers.items() if isinstance(facts, HostFacts)}
        silent = {name: why for name, why in answers.items() if isinstance(why, str)}
        # Two names of one host, or arguments of the user's that overrule where a process goes.
        times = Counter(facts.node for facts in hosts.values())
        for name, facts in list(hosts.items()):
            if times[facts.node] > 1 and name.partition(".")[0] != facts.node.partition(".")[0]:
                silent[name] = f"{hosts.pop(name).node} answered for it, and for another name too"
        return Survey(hosts=hosts, silent=silent, differences=find_differences(hosts))

    async def _ask(self, name: str) -> HostFacts | str:
        """Returns the host's facts, or why there are none."""
        # By path, since `-m` would let files in the working directory shadow modules.
        program = (sys.executable, str(files("ringcheck") / "survey"))
        argv = (*program, self.launcher.node_variable or "-", str(self.library or "-"))
        launcher = self.launcher.with_all_gpus().from_anywhere()
        (command,) = launcher.wrap(Command(argv, self.env), Placement(1, ((name, 1),)))
        captured = await capture_async(command, self.seconds)
        if facts := decode_answer(captured.stdout):
            return facts
        why = captured.problem or "the launch ended without a whole answer"
        said = find_complaint(captured.stderr)  # the other stream may hold a part of the answer
        return f"{why}: {said}" if said else why
