"""Lets pytest files that were named one by one share processes, as the files of a folder do."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from ringcheck.suites.frameworks.table import framework_named
from ringcheck.suites.suite import Suite

# These decide pytest's root, options and plugins for the files below them.
_GOVERNING = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg", "setup.py"),
)
_SAME_FIELDS = [f.name for f in fields(Suite) if f.name not in ("name", "path", "place")]


def join_files(suites: Sequence[Suite]) -> list[Suite]:
    """Returns the suites, with those that can run as one made the `parts` of one."""
    governing, modules = cache(_governing_files), cache(_modules)

    def belongs(suite: Suite, group: list[Suite]) -> bool:
        first, folder = group[0], suite.path.parent
        return (
            _can_join(first)
            and all(getattr(suite, name) == getattr(first, name) for name in _SAME_FIELDS)
            and governing(folder) == governing(first.path.parent)
            and all(suite.path.name != other.path.name for other in group)
            and all(
                # pytest's root, and so the tests' names, must stay; so must what `import` finds.
                _are_below(suite.cwd, folder, other) and modules(folder).isdisjoint(modules(other))
                for other in {other.path.parent for other in group} - {folder}
            )
        )

    groups: list[list[Suite]] = []
    for suite in suites:
        homes = (
            (group for group in groups if belongs(suite, group)) if _can_join(suite) else iter(())
        )
        if home := next(homes, None):
            home.append(suite)
        else:
            groups.append([suite])
    return [_joined(group) if group[1:] else group[0] for group in groups]


def _can_join(suite: Suite) -> bool:
    is_plain = suite.batch == "balanced" and not (suite.include or suite.exclude or suite.skip)
    return is_plain and framework_named(suite.framework).in_python and suite.path.is_file()


def _joined(parts: list[Suite]) -> Suite:
    return replace(
        parts[0],
        name=f"{parts[0].name} and {len(parts) - 1} more",
        path=Path(os.path.commonpath([part.path for part in parts])),
        parts=tuple(parts),
    )


def _governing_files(folder: Path) -> list[Path]:
    folder = folder.resolve()
    files = (each / name for each in (folder, *folder.parents) for name in _GOVERNING)
    return list(filter(os.path.exists, files))


def _modules(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*.py")} - {"__init__.py"}


def _are_below(root: Path, *folders: Path) -> bool:
    return all(folder.resolve().is_relative_to(root.resolve()) for folder in folders)
