"""The control groups that limit this process, in version 1 or 2."""

import re
from pathlib import Path, PurePosixPath

from ringcheck.host.system_files import text_if_any

_PROC = Path("/proc/self")


def cgroup_dirs(controller: str) -> list[Path]:
    """This process's group and its ancestors. The limit of each one applies."""
    groups: dict[str, PurePosixPath] = {}
    for line in text_if_any(_PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    version_1 = controller in groups
    group = groups.get(controller if version_1 else "")
    folders: list[Path] = []
    for line in text_if_any(_PROC / "mountinfo").splitlines():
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


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
