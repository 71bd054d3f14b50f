"""The test frameworks. `ringcheck test --help` reads this table, so it imports no adapter."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple, cast

if TYPE_CHECKING:
    from ringcheck.suites.frameworks.base import Framework


class Row(NamedTuple):
    adapter: str  # its module in this folder, and its class
    metavar: str  # of its flag
    help: str


# A row's name is the flag of `ringcheck test`, and the value of `framework` in a profile.
FRAMEWORKS = {
    "gtest": Row("gtest:Gtest", "FILE", "A GoogleTest executable."),
    "catch2": Row("catch2:Catch2", "FILE", "A Catch2 executable."),
    "ctest": Row("ctest:Ctest", "DIR", "A CMake build directory."),
    "pytest": Row("pytest:Pytest", "FILE_OR_DIR", "Python tests for pytest."),
    "command": Row("command:PlainProgram", "'PROGRAM ARGS'", "A program that passes by exiting 0."),
}


def framework_named(name: str) -> type["Framework"]:
    return cast(type["Framework"], resolve_name(f"{__package__}.{FRAMEWORKS[name].adapter}"))
