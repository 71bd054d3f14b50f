"""What both translations start from, and what they give."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from ringcheck.formats.fields import convert, letters
from ringcheck.formats.profiles import INHERIT_GPUS, SuiteEntry
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Gpu

NO_TIME_LIMIT = 1e8

_Part = TypeVar("_Part", bound=Struct)


@dataclass(frozen=True)
class Labels:
    """As in CTest, each is a regular expression that a part of some label must match."""

    wanted: tuple[str, ...] = ()  # all of these
    unwanted: tuple[str, ...] = ()  # none of these

    def __post_init__(self) -> None:
        for pattern in (*self.wanted, *self.unwanted):
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(
                    f"the label {pattern!r} is no regular expression ({error})"
                ) from None

    def __bool__(self) -> bool:
        return bool(self.wanted or self.unwanted)

    def admit(self, labels: Collection[str]) -> bool:
        def occurs(pattern: str) -> bool:
            return any(re.search(pattern, label) for label in labels)

        return all(map(occurs, self.wanted)) and not any(map(occurs, self.unwanted))


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What the command line and this machine say."""

    folder: Path  # the working directory
    env: Mapping[str, str]
    gpus: tuple[Gpu, ...] = ()
    name: str | None = None  # of a suite, a label or a category
    labels: Labels = Labels()
    system: str | None = None
    build_dir: Path | None = None
    launcher_is_mpirun: bool = True
    # The hosts that ranks can have, given a `Translation`'s `hostfile` and `prefers_allocation`.
    count_hosts: Callable[[Path | None, bool], int] = lambda _hostfile, _prefers_allocation: 1


@dataclass(frozen=True)
class Translation:
    name: str  # as a `Choice.name`, it chooses the same again
    entries: dict[str, SuiteEntry]  # each under its place in the file
    arguments: dict[str, tuple[str, ...]]  # of `ringcheck test`, to run each entry again
    warnings: list[str]
    uses_mpirun: bool = False  # for several ranks, while a single one stays on this machine
    hostfile: Path | None = None
    prefers_allocation: bool = False  # to the host file


@dataclass(frozen=True)
class Source:
    """A file that others keep, and whose keys change often, so that unknown ones only warn."""

    path: Path
    document: dict[str, Any]
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, path: Path) -> "Source":
        from ringcheck.formats.yaml_file import read_with_repeats  # slow, and many runs need none

        return cls(path, *read_with_repeats(path))

    def read(self, data: object, kind: type[_Part], key: str = "") -> _Part:
        known = {letters(name) for name in kind.__struct_fields__}
        mapping = convert({} if data is None else data, dict[str, Any], self.path, key)
        for name in mapping:
            if letters(name) not in known and not name.startswith(("_", "$")):  # not a remark
                nearest = get_close_matches(name, kind.__struct_fields__, n=1, cutoff=0.8)
                hint = f"; did you mean {nearest[0]!r}?" if nearest else " is ignored"
                self.warn(key, f"unknown key {name!r}{hint}")
        kept = {name: value for name, value in mapping.items() if letters(name) in known}
        return convert(kept, kind, self.path, key)

    def warn(self, key: str, problem: str) -> None:
        if (warning := self.place(key, problem)) not in self.warnings[-1:]:
            self.warnings.append(warning)

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(self.place(key, problem))

    def place(self, *parts: str) -> str:
        return ": ".join(filter(None, (str(self.path), *parts)))


def in_one_process(executable: str, framework: str, **more: Any) -> SuiteEntry:
    """Returns a suite that runs as RCCL's do: in one process, in order, with every GPU in view."""
    return SuiteEntry(
        executable,
        framework,
        gpus=INHERIT_GPUS,
        order="declared",
        batch="suite",
        optional=True,
        **more,
    )


def split_gtest_filter(text: str) -> dict[str, tuple[str, ...]]:
    """Returns `include` and `exclude`. For gtest, all that follows the first dash excludes."""
    wanted, _, unwanted = text.partition("-")
    return {
        "include": () if wanted in ("", "*") else (wanted,),
        "exclude": (unwanted,) if unwanted else (),
    }
