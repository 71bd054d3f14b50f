"""Finds out which hosts kept a launch from starting, and what each of them lacks."""

import asyncio
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.placement import Placement
from ringcheck.process.capture import capture_async
from ringcheck.runner.hub import Hub

_PROGRAM = Path(__file__).parents[1] / "ranks" / "readiness.py"
# A shell, since Python may be the very thing that is missing.
_SCRIPT = """
answer() { printf '\\n<<%s %s>>\\n' "${node:-$(uname -n)}" "$1"; exit; }
node=$(printenv "${RINGCHECK_NODE_VARIABLE:-.}")
[ -e "$1" ] || answer "lacks $1, the Python that runs ringcheck"
[ -e "$2" ] || answer "lacks ringcheck at ${2%/ranks/*}"
said=$("$@" 2>&1) && answer ""
answer "$(printf %s "${said:-cannot run $1}" | tail -n 1)"
"""
_ANSWER = re.compile(r"<<(\S+) (.*)>>$", re.M)
_ENGINE_NEEDS = ("msgspec", "numpy")
_SECONDS, _QUEUE_SECONDS = 30, 10
_MAX_AT_ONCE = 16
_MAX_NAMED = 8
_MAX_QUOTED = 200


async def ask_hosts(
    launcher: Launcher, placement: Placement, *, only_certain: bool = False
) -> dict[str, str]:
    """Returns the hosts that cannot run a rank, each with words such as `lacks /usr/bin/python3`.

    Each gets a launch of its own, since a launcher gives up on all hosts when one is dead.
    With `only_certain`, as for a launch that may yet succeed, it returns only what stops any rank.
    """
    launcher = launcher.side_by_side(_QUEUE_SECONDS if launcher.queues else None).from_anywhere()
    turns = asyncio.Semaphore(_MAX_AT_ONCE)

    async def ask(host: str | None) -> dict[str, str]:
        own = Placement(1, ((host, 1),)) if host else placement
        program = (sys.executable, str(_PROGRAM), *(() if only_certain else _ENGINE_NEEDS))
        shell = Command(("/bin/sh", "-c", _SCRIPT, "sh", *program), hub.env)
        async with turns:
            said = await capture_async(launcher.wrap(shell, own)[0], _SECONDS)
        if answers := _ANSWER.findall(said.stdout):
            return {host or name: problem for name, problem in answers if problem}
        if only_certain:
            return {}
        why = _first_error(f"{said.stderr}\n{said.stdout}") or said.problem or "no answer"
        return {host: f"cannot be reached by {launcher.name}: {why}"} if host else {}

    async with Hub().listen(launcher, remote=True) as hub:
        hosts: list[str | None] = [host for host, _ in placement.hosts]
        found = await asyncio.gather(*map(ask, hosts or [None]))
    return {host: problem for each in found for host, problem in each.items()}


def _first_error(output: str) -> str:
    """ssh and the launchers may warn of something harmless before they say why they fail."""
    lines = filter(None, (line.strip("-= \0") for line in output.splitlines()))
    return min(lines, key=lambda line: "warning" in line.lower(), default="")[:_MAX_QUOTED]


def describe_problems(problems: Mapping[str, str]) -> str:
    """Returns `h2 lacks A; each of h3, h4 lacks B`."""
    alike: dict[str, list[str]] = defaultdict(list)
    for host, problem in sorted(problems.items()):
        alike[problem].append(host)
    parts = [
        f"{'each of ' if hosts[1:] else ''}{_first_few(hosts, ', ')} {problem}"
        for problem, hosts in alike.items()
    ]
    return _first_few(parts, "; ")


def _first_few(items: list[str], separator: str) -> str:
    rest = f" and {len(items) - _MAX_NAMED:,} more" if items[_MAX_NAMED:] else ""
    return separator.join(items[:_MAX_NAMED]) + rest
