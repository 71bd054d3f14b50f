"""The JSON of RCCL's test_runner: its keys, and what each test inherits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ringcheck.formats.rccl_ci.source import NO_TIME_LIMIT, Source
from ringcheck.model.errors import unknown_name

MAX_ENTRIES = 50_000

Variables = dict[str, str]
MpiArgs = str | tuple[str, ...]  # an item may hold several words
_Name = Annotated[str, Meta(min_length=1)]


class Inherited(Struct, frozen=True, kw_only=True):
    """A test takes these from its suite, and else from its configuration. None is not stated."""

    is_gtest: bool | None = None
    binary: _Name | None = None
    num_ranks: str | None = None  # each of these three is a number or "auto"
    num_nodes: str | None = None
    num_gpus: str | None = None  # of each node
    timeout: Annotated[float, Meta(ge=0, le=NO_TIME_LIMIT)] | None = None
    is_pytest: bool | None = None
    test_dir: str | None = None
    python_bin: str | None = None
    setup_venv: bool | None = None
    venv_dir: str | None = None
    requirements: str | None = None


class _Level(Inherited, frozen=True, kw_only=True):
    description: Any = None
    env_variables: Variables | None = None
    mpi_args: MpiArgs | None = None


class Test(_Level, frozen=True, kw_only=True):
    name: _Name
    test_filter: str | None = None
    command_args: str | None = None
    test_binary_dir: str | None = None
    rerun_env_variables: Variables | None = None


class Configuration(_Level, frozen=True, kw_only=True):
    extends: str | tuple[str, ...] = ()
    args: Any = None  # test_runner passes these to nothing
    command_args: str | None = None
    rerun_env_variables: Variables | None = None
    skip_if_missing: bool | None = None
    tests: tuple[Any, ...] | None = None  # each a `Test`, once it has been read

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.extends,) if isinstance(self.extends, str) else self.extends


class Suite(_Level, frozen=True, kw_only=True):
    name: _Name
    config: _Name
    enabled: bool = True
    smoke: bool = False


class Paths(Struct, frozen=True):
    workdir: str | None = None
    rocm_path: str | None = None
    mpi_path: str | None = None
    test_binary_dir: str | None = None


class Build(Struct, frozen=True):
    """Only what tells where the build is."""

    build_type: Literal["debug", "release"] | None = None
    install_flags: tuple[str, ...] = ()


class File(Struct, frozen=True):
    test_configurations: dict[str, Any]
    test_suites: Annotated[tuple[Any, ...], Meta(min_length=1)]
    system_configurations: Any = None
    paths: Any = None
    env_variables: Variables = {}
    system_env_variables: dict[str, Variables] = {}
    mpi_args: MpiArgs | dict[str, MpiArgs] = ()
    auto_detect_hosts: bool = False
    build_configuration: dict[str, Any] = {}
    rccl_tests_build_configuration: Any = None


@dataclass(frozen=True)
class Entry:
    """A test in one suite, with all that it inherits."""

    key: str  # its place in the file
    suite: Suite
    configuration: Configuration
    test: Test

    @property
    def name(self) -> str:
        return f"{self.suite.name}/{self.test.name}"

    @property
    def levels(self) -> tuple[_Level, ...]:
        """The weakest first."""
        return self.configuration, self.suite, self.test


_Child = TypeVar("_Child", bound=Inherited)


def read_entries(source: Source, file: File) -> Iterator[Entry]:
    configurations = _read_configurations(source, file)
    count = 0
    for index, data in enumerate(file.test_suites):
        key = f"test_suites[{index}]"
        suite = source.read(data, Suite, key)
        if (configuration := configurations.get(suite.config)) is None:
            raise source.error(key, unknown_name("configuration", suite.config, configurations))
        if suite.enabled and not configuration.tests:
            source.warn(key, f"the suite {suite.name!r} has no tests")
        if (count := count + len(configuration.tests or ())) > MAX_ENTRIES:
            raise source.error("", f"its suites have more than the limit of {MAX_ENTRIES:,} tests")
        defaults = _filled(suite, configuration, Inherited.__struct_fields__)
        for number, test in enumerate(configuration.tests or ()):
            complete = _filled(test, defaults, Inherited.__struct_fields__)
            yield Entry(f"{key}.tests[{number}] ({test.name})", suite, configuration, complete)


def _read_configurations(source: Source, file: File) -> dict[str, Configuration]:
    found = {}
    for name, data in file.test_configurations.items():
        key = f"test_configurations.{name}"
        own = source.read(data, Configuration, key)
        for parent in own.parents:
            if parent not in file.test_configurations:
                problem = unknown_name("configuration", parent, file.test_configurations)
                raise source.error(f"{key}.extends", problem)
        tests = (
            source.read({"name": test} if isinstance(test, str) else test, Test, place)
            for index, test in enumerate(own.tests or ())
            for place in [f"{key}.tests[{index}]"]
        )
        found[name] = replace(own, tests=own.tests and tuple(tests))
    try:
        order = list(TopologicalSorter({n: own.parents for n, own in found.items()}).static_order())
    except CycleError as error:
        circle = " extends ".join(reversed(error.args[1]))
        raise source.error("test_configurations", f"{circle}; break the circle") from None
    for name in order:
        for parent in found[name].parents:  # what the first one fills in, the others cannot
            found[name] = _extended(found[name], found[parent])
    return found


def _extended(child: Configuration, parent: Configuration) -> Configuration:
    mpi_args = child.mpi_args
    if isinstance(parent.mpi_args, tuple):  # test_runner hands down a list, but never a string
        own = child.mpi_args if isinstance(child.mpi_args, tuple) else ()
        mpi_args = tuple(dict.fromkeys((*parent.mpi_args, *own)))
    return replace(
        _filled(child, parent, Configuration.__struct_fields__),
        env_variables=(parent.env_variables or {}) | (child.env_variables or {}),
        mpi_args=mpi_args,
        tests=child.tests if parent.tests is None else _merged(parent.tests, child.tests or ()),
    )


def _merged(inherited: Iterable[Test], own: Iterable[Test]) -> tuple[Test, ...]:
    tests = {test.name: test for test in inherited}
    for test in own:
        tests[test.name] = _filled(test, tests.get(test.name, test), Test.__struct_fields__)
    return tuple(tests.values())


def _filled(child: _Child, parent: Inherited, keys: Iterable[str]) -> _Child:
    """Returns the child with the parent's values for those of the keys that it does not state."""
    stated = asdict(child)
    return replace(child, **{key: getattr(parent, key) for key in keys if stated[key] is None})
