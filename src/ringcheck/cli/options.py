"""Options that mean the same in every command."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ringcheck.cli.completion import after_the_last_comma
from ringcheck.cli.publish_options import PublishFlags
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.launchers import LauncherChoice
from ringcheck.model.units import parse_size

if TYPE_CHECKING:
    from ringcheck.runner.options import LaunchOptions

_MAX_COUNT = 2**31 - 1  # nccl-tests reads a larger one as another number
_MAX_GIT_NAME = 255

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would run, and stop.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Print every table and list in full.")
]
AllowEmpty = Annotated[
    bool, typer.Option("--allow-empty", help="Exit with status 0 where there is no verdict.")
]
Library = Annotated[
    Path | None,
    typer.Option(metavar="FILE_OR_DIR", help="The library to test, or a build tree that holds it."),
]
Inject = Annotated[
    Literal["auto", "preload", "overlay", "none"],
    typer.Option(case_sensitive=False, help="How --library takes the place of other copies."),
]


def count_option(min: int, help: str, *flags: str, max: int = _MAX_COUNT, **more: Any) -> Any:
    """Typer's own `min` and `max` would put `1<=x<=2147483647` into the help."""

    def check(count: int | None) -> int | None:
        if count is not None and not min <= count <= max:
            raise typer.BadParameter(f"give a whole number from {min} to {max:,}")
        return count

    return typer.Option(*flags, callback=check, help=help, **{"metavar": "N", **more})


def _check_env(context: typer.Context, assignments: list[str] | None) -> list[str] | None:
    """Flags add to the variables of the settings. A mistake there names that file."""
    if context.resilient_parsing:
        return assignments
    env = parse_env([*(context.default_map or {}).get("env", ()), *(assignments or ())])
    return [f"{name}={value}" for name, value in env.items()] or None


Env = Annotated[
    list[str] | None,
    typer.Option(
        metavar="K=V",
        callback=_check_env,
        help="Set a variable for the tests or ranks. Repeatable.",
    ),
]


def git_name(text: str) -> str:
    """An empty value, as of a variable that is not set, counts as none."""
    text = text.strip()
    if text.startswith("-") or " " in text or not text.isprintable() or len(text) > _MAX_GIT_NAME:
        raise typer.BadParameter("give one name as git writes it")
    return text


def _git_option(metavar: str, what: str) -> Any:
    help = f"The {what} under test, for the record.  [default: the CI's, or git's]"
    return typer.Option(metavar=metavar, parser=git_name, help=help)


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """The options of every command that runs something."""

    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run directory.  [default: ringcheck-runs/<run id>]"),
    ] = None
    as_json: Json = False
    dry_run: DryRun = False
    allow_empty: AllowEmpty = False
    commit: Annotated[str | None, _git_option("REV", "commit")] = None
    branch: Annotated[str | None, _git_option("NAME", "branch")] = None
    publish: PublishFlags = field(default_factory=PublishFlags)


@dataclass(frozen=True, kw_only=True)
class LaunchFlags:
    library: Library = None
    inject: Inject = "auto"
    hostfile: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Hosts to run on, one per line: 'host1 slots=8' or 'host1:8'."
        ),
    ] = None
    launcher: Annotated[
        LauncherChoice, typer.Option(case_sensitive=False, help="What starts the ranks.")
    ] = "auto"
    launcher_args: Annotated[
        str | None,
        typer.Option(metavar="ARGS", help="More arguments for the launcher, as one string."),
    ] = None
    partition: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The Slurm partition that srun takes nodes from."),
    ] = None
    nodes: Annotated[int | None, count_option(1, "How many nodes srun obtains.", max=100_000)] = (
        None
    )
    env: Env = None

    def settings(self) -> dict[str, Any]:
        """Returns the fields of `LaunchSettings`."""
        paths = {name: str(value) for name, value in vars(self).items() if isinstance(value, Path)}
        return vars(self) | paths | {"env": parse_env(self.env)}

    def resolve(self) -> "LaunchOptions":
        from ringcheck.runner.options import LaunchSettings

        return LaunchSettings(**self.settings()).launch_options()


def parse_env(assignments: list[str] | None) -> dict[str, str]:
    env = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (equals and name.isidentifier() and name.isascii()):
            raise UsageError(f"--env takes NAME=VALUE, like NCCL_DEBUG=INFO, not {name!r}")
        if value.startswith(tuple("\u2018\u201c\u201e")):
            raise UsageError(f"--env {name}: its quotes are typographic; type plain ones")
        env[name] = value
    return env


def parse_names(
    words: Iterable[str], parse: Callable[[str], str], every: Iterable[str]
) -> tuple[str, ...]:
    """Reads names that come repeated, between commas, or as `all`."""
    names: list[str] = []
    for word in words:
        for part in word.replace(",", " ").split() or [word]:
            names += every if part.lower() == "all" else [parse(part)]
    return tuple(dict.fromkeys(names))


def names_parameter(
    kind: Any, metavar: str, parse: Callable[[str], str], every: Collection[str], default: str
) -> Any:
    """Returns a `typer.Option` or `typer.Argument` whose value has been through `parse_names`."""
    return kind(
        metavar=metavar,
        callback=lambda words: list(parse_names(words or (), parse, every)),
        autocompletion=after_the_last_comma([*every, "all"]),
        help=f"Any of {', '.join(every)}, or all.  [default: {default}]",
    )


def size(text: str) -> int:
    """The parser of an option that takes a size."""
    try:
        return parse_size(str(text))
    except UsageError as error:
        raise typer.BadParameter(str(error)) from None


def size_option(help: str, *flags: str, **more: Any) -> Any:
    """A parameter named `size` needs its flag spelt out, or Typer takes it from the metavar."""
    return typer.Option(*flags, metavar="SIZE", parser=size, help=help, **more)


def above_zero(advice: str, below: float = 1e9) -> Callable[[float | None], float | None]:
    """Returns the callback of an option that takes a positive number."""

    def check(number: float | None) -> float | None:
        if number is not None and not 0 < number < below:
            raise typer.BadParameter(advice)
        return number

    return check


def seconds_option(help: str) -> Any:
    check = above_zero("give a number of seconds above 0")
    return typer.Option(metavar="SECONDS", callback=check, help=help)


def absolute_path(path: Path | None) -> str | None:
    """Returns the path as a run records it, so that it can be repeated from anywhere."""
    return str(path.expanduser().absolute()) if path else None
