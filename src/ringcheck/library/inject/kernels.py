"""Makes a build's own `.kpack` archives the ones that its GPU kernels come from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.launch.kpack import (
    PATH,
    PATH_PREFIX,
    KernelSource,
    listed,
    read_kernel_source,
)


@dataclass(frozen=True)
class Kernels:
    source: KernelSource
    archives: Sequence[Path]  # the build's
    are_beside: bool  # so the runtime finds them by itself

    def env(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables to set, so that the runtime searches no other build's archives.

        They hold for every library of a process, so they get an archive only where they must.
        """
        before = {name: listed(inherited, name) for name in (PATH, PATH_PREFIX)}
        after = {n: [p for p in paths if not self.source.is_in(p)] for n, paths in before.items()}
        if after[PATH] or not self.are_beside:
            if odd := [path for path in self.archives if ":" in str(path)]:
                raise UsageError(
                    f"--library: {PATH} cannot list {odd[0]}, which has a colon; unset that "
                    f"variable, and keep the archives at {self.source.search_paths[0]}"
                )
            after[PATH if after[PATH] else PATH_PREFIX] += self.archives
        return {n: ":".join(map(str, paths)) for n, paths in after.items() if paths != before[n]}


def find_kernels(library: Path, named: Path, env: Mapping[str, str]) -> Kernels | None:
    """Returns the archives beside the library, or else those in the folder that was `named`."""
    if (source := read_kernel_source(library.resolve())) is None:
        return None
    if beside := source.beside(library.resolve().parent):
        return Kernels(source, beside, are_beside=True)
    found: dict[str, Path] = {}
    for path in sorted(Path(os.path.expanduser(named)).absolute().rglob("*.kpack")):  # noqa: PTH111
        if source.is_in(path) and not found.setdefault(path.name, path).samefile(path):
            raise UsageError(
                f"--library: both {found[path.name]} and {path} hold kernels for {library}; "
                "name a folder with only the right one"
            )
    if not found and (others := source.searched(library.resolve(), env)):
        raise UsageError(
            f"--library: {library} would take its GPU kernels from {others[0]}, which may be of "
            f"another build; put its own at {source.search_paths[0]}, or name a folder with both"
        )
    return Kernels(source, list(found.values()), are_beside=False)
