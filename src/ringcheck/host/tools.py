"""Finds programs, and asks them questions in a child process."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ringcheck.model.launch.command import Command
from ringcheck.process.capture import Captured, capture

_RUN_PROBE = Path(__file__).with_name("probes") / "run.py"


class NoAnswerError(Exception):
    """A tool or a probe failed. The message says how."""


def path_list(env: Mapping[str, str], variable: str) -> list[Path]:
    """The folders of a variable such as PATH."""
    return [Path(entry).absolute() for entry in env.get(variable, "").split(":") if entry]


def program_dirs(env: Mapping[str, str]) -> list[Path]:
    """Beside the interpreter first: pipx and `uv tool` keep that folder off PATH."""
    beside = Path(sys.executable).parent
    on_path = path_list(env, "PATH")
    # A system interpreter's /usr/bin must not jump ahead of what `module load` put on PATH.
    is_system = sys.prefix == sys.base_prefix and beside in on_path
    return list(dict.fromkeys(on_path if is_system else [beside, *on_path]))


def find_program(name: str, folders: Iterable[Path]) -> Path | None:
    found = shutil.which(name, path=":".join(map(str, folders)))
    return Path(found) if found else None


def rocm_roots(env: Mapping[str, str]) -> list[Path]:
    """Where ROCm may be installed: the named one, the default one, then the newest."""
    versions = sorted(Path("/opt").glob("rocm-*"), key=version_order, reverse=True)
    return [
        *path_list(env, "ROCM_PATH"),
        *path_list(env, "ROCM_HOME"),
        Path("/opt/rocm"),
        *versions,
    ]


def version_order(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", path.name)]


def version_in(banner: str) -> str | None:
    """`MPICH 4.3.0`, of the many lines that such a library says of itself."""
    first = re.split(r"[,\n]", banner.strip("\0 \n"))[0]
    return " ".join(first.replace("Version:", "").split()) or None


def without(env: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in names}


def run_tool(program: Path, *args: str, env: Mapping[str, str], timeout: float = 20) -> Captured:
    """Runs the program in exactly this environment."""
    changes = {**dict.fromkeys(os.environ), **env}
    return capture(Command((str(program), *args), changes), timeout)


def ask(program: Path, *args: str, env: Mapping[str, str], timeout: float = 20) -> str:
    """What the program printed. Raises NoAnswerError if it failed."""
    answer = run_tool(program, *args, env=env, timeout=timeout)
    if answer.problem:
        last_line = (answer.stderr.strip() or answer.stdout.strip()).rpartition("\n")[2]
        plain = re.sub(r"\x1b\[[0-9;]*m", "", last_line).strip()[:300]
        raise NoAnswerError(f"{answer.problem}: {plain}" if plain else answer.problem)
    return answer.stdout


def probe(
    name: str, *args: str, env: Mapping[str, str], python: str = sys.executable
) -> dict[str, Any]:
    """Runs a module of probes/, which may load what ringcheck's own process must not."""
    output = ask(Path(python), str(_RUN_PROBE), name, *args, env=env, timeout=60)
    for line in output.splitlines():
        if line.startswith('{"probe": '):  # libraries print too
            answer: dict[str, Any] = json.loads(line)["probe"]
            return answer
    raise NoAnswerError("the process that loaded it ended without an answer")
