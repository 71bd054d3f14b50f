"""How a run records the variables of `--env`, and how a later run gets them back."""

import os
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges, is_recordable


def env_for_record(env: EnvChanges) -> dict[str, str | None]:
    """Keeps only the name of a variable that may hold a secret."""
    return {name: value if is_recordable(name) else None for name, value in env.items()}


def restore_env(run: Path, recorded: EnvChanges, given: EnvChanges) -> dict[str, str | None]:
    """Takes the values that were withheld from our own environment. Those `given` win."""
    env = {
        name: os.environ.get(name) if value is None else value for name, value in recorded.items()
    } | dict(given)
    if lacking := [name for name, value in env.items() if value is None]:
        raise UsageError(f"{run} does not record the value of {lacking[0]}; give it with --env")
    return env
