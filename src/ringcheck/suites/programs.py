"""The programs that users name for running their suites."""

import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from ringcheck.model.errors import UsageError

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.S)
_SHELL_SYNTAX = re.compile(r"[|&;<>`$]")


def split_command(text: str, flag: str) -> list[str]:
    """Splits words as a shell does. What else a shell would act on is refused, not passed on."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{flag} {text!r}: {error}; quote as in a shell") from None
    if not (words and words[0]):
        raise UsageError(f"{flag} is empty; give a program and its arguments")
    if syntax := _SHELL_SYNTAX.search(_QUOTED.sub("", text)):
        raise UsageError(
            f"{flag} {text!r} does not run in a shell, so {syntax[0]} would be plain text; "
            "quote it, or use sh -c '...'"
        )
    if re.match(r"\w+=", words[0]):
        raise UsageError(f"{flag} {text!r} begins with a variable; give that with --env")
    return words


def program_path(name: str, base: Path = Path()) -> str:
    """Makes a path absolute, from `base`. A bare name stays, to be looked up on PATH."""
    return str((base / Path(name).expanduser()).absolute()) if "/" in name else name


def choose_python(name: str | None, base: Path = Path()) -> str:
    """Returns the named Python, else the active one, else ours if it has pytest, else PATH's."""
    if name:
        return program_path(name, base)
    if os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or not find_spec("pytest"):
        return shutil.which("python3") or sys.executable
    return sys.executable
