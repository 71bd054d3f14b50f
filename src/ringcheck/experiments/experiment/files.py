"""Finds the experiment file that the user named."""

from pathlib import Path

from ringcheck.model.errors import UsageError

SHIPPED = ("graph-search",)


def find_experiment(name: str) -> Path:
    """Returns the file of that name, or else the experiment that ships under it."""
    path = Path(name).expanduser()
    if name in SHIPPED and not path.is_file():
        return Path(__file__).with_name(f"{name}.yaml")
    if not path.exists():
        raise UsageError(f"{name}: no such file; give an experiment file, or {', '.join(SHIPPED)}")
    return path
