"""The control groups that limit this process, in version 1 or 2."""

import os
import re
from pathlib import Path, PurePosixPath

_PROC = Path("/proc/self")


def cgroup_dirs(controller: str) -> list[Path]:
    """This process's group and its ancestors. The limit of each one applies."""
    groups: dict[str, PurePosixPath] = {}
    for line in read_text(_PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    version_1 = controller in groups
    group = groups.get(controller if version_1 else "")
    folders: list[Path] = []
    for line in read_text(_PROC / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.split(" ")[0], filesystem.split(" ")[-1].split(",")
        serves = kind == "cgroup" and controller in options if version_1 else kind == "cgroup2"
        if serves and group is not None:
            root, mount_point = map(_unescape, mount.split(" ")[3:5])
            # A container's mount starts at its own group, which its namespace may call "/".
            inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            if ".." not in inside.parts:
                folders += [Path(mount_point, part) for part in (inside, *inside.parents)]
    return folders


def read_text(path: Path) -> str:
    """A kernel file's text, or nothing where this kernel has no such file."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def read_numbers(*paths: Path) -> list[int]:
    """The numbers in these files. No limit is spelt `max` or -1, and yields none."""
    return [int(word) for path in paths for word in read_text(path).split() if word.isdecimal()]


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
