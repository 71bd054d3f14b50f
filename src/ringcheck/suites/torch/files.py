"""Finds the files that --file names in a PyTorch tree."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from ringcheck.model.errors import UsageError

TEST_FOLDER = Path("test")
_DISTRIBUTED = TEST_FOLDER / "distributed"


def find_files(root: Path, names: Sequence[str]) -> dict[str, Path]:
    """Returns each file once, under the name of its suite."""
    files = (_find(root, name) for name in names)
    return {_suite_name(file): root / file for file in files}


def _find(root: Path, name: str) -> Path:
    """Returns the path from the root. PyTorch's own run_test.py leaves `.py` out, too."""
    file = Path(name if name.endswith(".py") else f"{name}.py").expanduser()
    for base in (root / _DISTRIBUTED, root / TEST_FOLDER, root, Path.cwd()):
        inside = Path(os.path.relpath(base / file, root))
        if inside.parts[0] != os.pardir and os.path.isfile(root / inside):  # noqa: PTH113 (never raises)
            return inside
    known = [_suite_name(p.relative_to(root)) for p in (root / _DISTRIBUTED).rglob("test_*.py")]
    nearest = ", ".join(get_close_matches(name.removesuffix(".py"), known, cutoff=0)) or "none"
    raise UsageError(f"--file: {root} has no test file {name}; the nearest are: {nearest}")


def _suite_name(file: Path) -> str:
    own = file.relative_to(_DISTRIBUTED) if file.is_relative_to(_DISTRIBUTED) else file
    return str(own.with_suffix(""))
