"""Where RCCL's test_runner finds things on this machine, and how it expands variables."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ringcheck.formats.fields import convert
from ringcheck.formats.rccl_ci.runner_file import Build, Entry, File, Paths, Variables
from ringcheck.formats.rccl_ci.source import Choice, Source

_CONFIGS = ("tools", "scripts", "test_runner", "configs")  # below RCCL's root
_MAX_NESTING = 10
# A default may hold `${NAME}`. One with a default of its own is replaced in an earlier round.
_REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-((?:[^{}]|\{\w+\})*))?\})", re.A)

# A file may name paths of other machines, for which those of `Path` raise an error.
is_file, is_folder = os.path.isfile, os.path.isdir


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replaces `$NAME`, `${NAME}` and `${NAME:-default}`. One that is not set stays as it is."""

    def value(match: re.Match[str]) -> str:
        return env.get(match[1] or match[2], match[0] if match[3] is None else match[3])

    for _ in range(_MAX_NESTING):
        if (expanded := _REFERENCE.sub(value, text)) == text:
            break
        text = expanded
    return text


class Site:
    def __init__(self, source: Source, file: File, entries: Sequence[Entry], choice: Choice):
        configs = source.path.resolve().parent
        in_checkout = configs.parts[-len(_CONFIGS) :] == _CONFIGS
        root = configs.parents[len(_CONFIGS) - 1] if in_checkout else choice.folder
        self._folder, self._count_hosts = choice.folder, choice.count_hosts
        self._prefers_allocation = file.auto_detect_hosts
        self.env = {
            "WORKDIR": str(root),
            "RCCL_TESTS_DIR": str(root.parent / "rccl-tests"),
            **choice.env,
            "PWD": str(choice.folder),
        }
        # test_runner exports these, and scripts among its tests read them.
        self.exported = {name: self.env[name] for name in ("WORKDIR", "RCCL_TESTS_DIR")}
        paths = source.read(file.paths, Paths, "paths")
        self.workdir = self.path(paths.workdir or "")
        build_type = _build_type(source, file, entries, self.workdir / "build")
        self.env["RCCL_BUILD_TYPE"] = build_type
        self.rocm = self.path(paths.rocm_path or "${ROCM_PATH:-/opt/rocm}")
        mpi = expand(paths.mpi_path or "", self.env)  # often just ${MPI_PATH}
        self.mpi = self.path(mpi) if mpi and not _REFERENCE.search(mpi) else None
        custom = self.env.get("RCCL_LIB_PATH") or self.env.get("RCCL_BUILD_DIR")
        usual = self.path(custom) if custom else self.workdir / "build" / build_type
        self.build = choice.build_dir or usual
        self.binaries = self.build / "test"
        if paths.test_binary_dir:
            self.binaries = self.path(paths.test_binary_dir)
        self.gpus = len(choice.gpus)  # of each node
        if re.fullmatch(r"\s*[1-9][0-9]{0,5}\s*", self.env.get("RCCL_TEST_GPUS_PER_NODE", "")):
            self.gpus = int(self.env["RCCL_TEST_GPUS_PER_NODE"])

    def path(self, text: str | None, base: Path | None = None) -> Path:
        expanded = os.path.expanduser(expand(text or "", self.env))  # noqa: PTH111 (never raises)
        return (base or self._folder) / expanded

    def hostfile(self) -> Path | None:
        named = (self.env.get("RCCL_TEST_MPI_HOSTFILE"), "~/.mpi_hostfile")
        return next((self.path(name) for name in named if name and is_file(self.path(name))), None)

    @cached_property
    def nodes(self) -> int:
        return self._count_hosts(self.hostfile(), self._prefers_allocation)

    def variables(self, stated: Variables) -> Variables:
        """Returns them expanded, with the build first on the loader's path."""
        variables = {name: expand(value, self.env) for name, value in stated.items()}
        folders = (
            *(self.build, variables.get("LD_LIBRARY_PATH"), self.env.get("LD_LIBRARY_PATH")),
            *(self.rocm / "lib", self.mpi and self.mpi / "lib"),
        )
        return variables | {"LD_LIBRARY_PATH": ":".join(map(str, filter(None, folders)))}


def _build_type(source: Source, file: File, entries: Sequence[Entry], builds: Path) -> str:
    stated = {key: file.build_configuration.get(key) for key in Build.__struct_fields__}
    build = convert(stated, Build, source.path, "build_configuration")
    has_debug_flag = not {"--debug", "--debug-fast"}.isdisjoint(build.install_flags)
    runs_gtest = any(entry.suite.enabled and entry.test.is_gtest is not False for entry in entries)
    # For benchmarks alone, some versions of test_runner ignore that flag and others do not.
    only_debug_is_built = is_folder(builds / "debug") and not is_folder(builds / "release")
    is_debug = has_debug_flag and (runs_gtest or only_debug_is_built)
    return build.build_type or ("debug" if is_debug else "release")
