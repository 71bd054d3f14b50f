"""ringcheck.yaml: a section named after a command gives defaults for its options."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ringcheck.model.errors import UsageError, unknown_name

DEFAULT_FILE = Path("ringcheck.yaml")

_DATA_SECTIONS = ("floors", "profiles")  # the others hold a command's options
_WITHOUT_SETTINGS = ("doctor", "explain", "history")  # asking each command would import it
PATH_METAVAR = re.compile(r"(\w+_)?DIR|(HOST)?FILE|PATH\.\.\.")


def _load(context: typer.Context, path: Path | None) -> Path | None:
    path = None if context.resilient_parsing else path or _default_file()
    if path is None:
        return None
    from ringcheck.formats import rccl_ci, therock
    from ringcheck.formats.fields import convert, path_from
    from ringcheck.formats.yaml_file import read_with_repeats

    path = path_from(Path(), str(path))
    if path.is_fifo():  # floors and profiles are read from it again, and would be missing
        raise UsageError(f"{path} is a pipe; save the settings in a file")
    document, repeats = read_with_repeats(path)
    command = context.command.name or ""
    if rccl_ci.is_test_runner(document) or rccl_ci.is_categories(document):
        if command != "test":
            raise UsageError(f"{path} describes RCCL's tests; give it to 'ringcheck test'")
        return path  # it has suites, and no options
    if repeats:
        raise UsageError(repeats[0])
    if command == "bench" and therock.is_rccl_json(document):
        settings = therock.bench_options(document, path, os.environ)
        context.default_map = option_defaults(context, path, settings)
        return path
    root: Any = context.find_root().command
    sections = [name for name in (*root.commands, *_DATA_SECTIONS) if name not in _WITHOUT_SETTINGS]
    if unknown := [key for key in document if key not in sections]:
        raise UsageError(f"{path}: {unknown_name('section', unknown[0], sections)}")
    # The section `publish` also serves every command that has its options.
    publishes = any(parameter.name == "notify_on" for parameter in context.command.params)
    defaults: dict[str, Any] = {}
    for name in ["publish", command] if publishes else [command]:
        section = convert(document.get(name) or {}, dict[str, Any], path, name)
        settings = {key: (f"{name}.{key}", value) for key, value in section.items()}
        defaults |= option_defaults(context, path, settings)
    context.default_map = defaults
    return path


def _default_file() -> Path | None:
    if os.path.lexists(DEFAULT_FILE):
        return DEFAULT_FILE
    if (near_miss := DEFAULT_FILE.with_suffix(".yml")).exists():
        raise UsageError(f"{near_miss} would be ignored; rename it to {DEFAULT_FILE}")
    return None


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        callback=_load,
        is_eager=True,
        help=f"Project settings; flags win over them.  [default: {DEFAULT_FILE}]",
    ),
]


def typed_options(context: typer.Context) -> set[str]:
    """The names of those that the command line gave, rather than the settings."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}


def option_defaults(
    context: typer.Context, path: Path, settings: dict[str, tuple[str, Any]]
) -> dict[str, Any]:
    """`settings` has, for each option, its place in the file and its value."""
    from ringcheck.formats.fields import located, match_keys

    parameters = {
        max(parameter.opts, key=len).lstrip("-").replace("_", "-"): parameter
        for parameter in context.command.params
        if not parameter.is_eager
    }
    defaults = {}
    for key, (place, value) in settings.items():
        with located(path, place):
            (name,) = match_keys({key: value}, parameters)
            parameter = parameters[name]
            if parameter.name in defaults:
                raise UsageError(f"the key {name!r} stands twice; remove one")
            if (arguments := _as_arguments(value, parameter, path.parent)) is None:
                continue
            try:
                parameter.process_value(context, arguments)  # now, so that a mistake names the file
            except typer.BadParameter as error:
                raise UsageError(str(error)) from None
            defaults[str(parameter.name)] = arguments
    return defaults


def _as_arguments(value: Any, parameter: Any, folder: Path) -> str | list[str] | None:
    """The value as a command line would give it. Paths count from the file's folder."""
    from ringcheck.formats.fields import path_from

    metavar = parameter.metavar or ""
    if metavar == "EXE" and isinstance(value, str) and "/" in value:  # a bare name is on PATH
        return str(path_from(folder.absolute(), value))
    is_path = PATH_METAVAR.fullmatch(metavar)
    if value is None and not is_path:
        return None
    if isinstance(value, dict) and "=" in metavar:
        if empty := [name for name, item in value.items() if not isinstance(item, str)]:
            raise UsageError(f'give {empty[0]} one value, or "" for an empty one')
        value = [f"{name}={item}" for name, item in value.items()]
    takes_many = parameter.multiple or parameter.nargs != 1
    words = value if isinstance(value, list) and takes_many else [value or ""]
    if not all(isinstance(word, str) for word in words):
        expected = "a value or a list of values" if takes_many else "one value"
        raise UsageError(f"expected {expected}, as on the command line")
    if is_path:
        words = [str(path_from(folder, word)) for word in words]
    return words if takes_many else words[0]
