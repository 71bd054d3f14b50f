"""Finds out which hosts kept a launch from starting, and what each of them lacks."""

import asyncio
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ringcheck.launch.complaints import find_complaint
from ringcheck.launch.launchers import Launcher
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.placement import Placement
from ringcheck.model.units import first_few
from ringcheck.process.capture import capture_async
from ringcheck.runner.hub import Hub

ANY_HOST = ""  # stands for those that the launcher chooses

_PROGRAM = Path(__file__).parents[1] / "ranks" / "readiness.py"
# A shell, since Python may be the very thing that is missing. Of the loader's variables it asks
# only whether their files are there: a library that crashes as it loads is no fault of the host.
_SCRIPT = """
answer() { printf '\\n<<%s %s>>\\n' "${node:-$(uname -n)}" "$1"; exit; }
node=$(printenv "${RINGCHECK_NODE_VARIABLE:-.}")
python=$1 program=$2 modules=$3
shift 3
[ -e "$python" ] || answer "lacks $python, the Python that runs ringcheck"
[ -e "$program" ] || answer "lacks ringcheck at ${program%/ranks/*}"
if [ $# != 0 ]; then
    said=$(export "$@"; "$python" -S -c "" 2>&1)
    case $said in *"shared libraries: "*": cannot open"*)
        said=${said#*shared libraries: }
        answer "lacks ${said%%: cannot open*}"
    esac
fi
said=$("$python" "$program" $modules 2>&1) && answer ""
answer "$(printf %s "${said:-cannot run $python}" | tail -n 1)"
"""
_ANSWER = re.compile(r"<<(\S+) (.*)>>$", re.M)
_ENGINE_NEEDS = "msgspec numpy"
_SECONDS, _QUEUE_SECONDS = 30, 10
_MAX_AT_ONCE = 16
_MAX_NAMED = 8


class Replies(NamedTuple):
    lacks: dict[str, str]  # by host, in words such as `lacks /usr/bin/python3`
    silent: dict[str, str]  # the hosts on which nothing started, with the launcher's complaint

    def problems(self, launcher: Launcher) -> dict[str, str]:
        """Returns the hosts that cannot run a rank, each with the words to follow its name."""
        named = {host: why for host, why in self.silent.items() if host != ANY_HOST}
        start = f"cannot be reached by {launcher.name}"
        return self.lacks | {host: f"{start}: {why}" for host, why in named.items()}


async def ask_hosts(
    launcher: Launcher,
    placement: Placement,
    loader: Sequence[str] = (),
    *,
    only_certain: bool = False,
) -> Replies:
    """Gives each host a launch of its own, since a launcher gives up on all when one is dead.

    `loader` has the ranks' words such as `LD_PRELOAD=FILE`. With `only_certain`, as for a launch
    that may yet succeed, `lacks` has only what stops any rank.
    """
    launcher = launcher.side_by_side(_QUEUE_SECONDS if launcher.queues else None).from_anywhere()
    arguments = (sys.executable, str(_PROGRAM), "" if only_certain else _ENGINE_NEEDS, *loader)
    turns, replies = asyncio.Semaphore(_MAX_AT_ONCE), Replies({}, {})

    async def ask(host: str) -> None:
        own = placement if host == ANY_HOST else Placement(1, ((host, 1),))
        shell = Command(("/bin/sh", "-c", _SCRIPT, "sh", *arguments), hub.env)
        async with turns:
            said = await capture_async(launcher.wrap(shell, own)[0], _SECONDS)
        if answers := _ANSWER.findall(said.stdout):
            replies.lacks.update({host or name: problem for name, problem in answers if problem})
        else:
            why = find_complaint(said.stderr, said.stdout)
            replies.silent[host] = why or said.problem or "no answer"

    async with Hub().listen(launcher, remote=True) as hub:
        await asyncio.gather(*map(ask, [host for host, _ in placement.hosts] or [ANY_HOST]))
    return replies


def describe_problems(problems: Mapping[str, str]) -> str:
    """Returns `h2 lacks A; each of h3, h4 lacks B`."""
    alike: dict[str, list[str]] = defaultdict(list)
    for host, problem in sorted(problems.items()):
        alike[problem].append(host)
    parts = [
        f"{'each of ' if hosts[1:] else ''}{first_few(hosts, _MAX_NAMED)} {problem}"
        for problem, hosts in alike.items()
    ]
    return first_few(parts, _MAX_NAMED, "; ")
