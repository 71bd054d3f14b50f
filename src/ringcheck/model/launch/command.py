"""A command to run, and how it ended."""

import shlex
import signal
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ringcheck.model.launch.environment import EnvChanges, is_recordable

_LIMITS: dict[int, str] = {
    signal.SIGXFSZ: " (the limit of `ulimit -f`)",
    signal.SIGXCPU: " (the limit of `ulimit -t`)",
}


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: EnvChanges = field(default_factory=dict)
    cwd: Path | None = None
    program_at: int = 0  # where in `argv` a launcher's words end and a rank's begin

    def without_inherited(self, names: Iterable[str]) -> "Command":
        return replace(self, env={**dict.fromkeys(names), **self.env})

    def shell_line(self) -> str:
        """The command for a shell. Values that may be secret are left to that shell."""
        unset = [f"-u {shlex.quote(name)}" for name, value in self.env.items() if value is None]
        assigned = [
            f"{name}={shlex.quote(value)}" if is_recordable(name) else f'{name}="${name}"'
            for name, value in self.env.items()
            if value is not None
        ]
        line = " ".join([*(["env", *unset] if unset else []), *assigned, shlex.join(self.argv)])
        return f"cd {shlex.quote(str(self.cwd))} && {line}" if self.cwd else line


def describe_exit(status: int) -> str:
    """Returns words for an exit status, which is negative for a signal."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by {signal_name(-status)}{_LIMITS.get(-status, '')}"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
