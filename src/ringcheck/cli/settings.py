"""ringcheck.yaml: a section named after a command gives defaults for its options."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from ringcheck.model.errors import UsageError, unknown_name

DEFAULT_FILE = Path("ringcheck.yaml")

# Sections that hold data instead of a command's options.
_DATA_SECTIONS = (
    "floors",
    "profiles",
)
_PATH_METAVARS = ("DIR", "FILE", "FILE_OR_DIR")


def _load(context: typer.Context, path: Path | None) -> Path | None:
    if context.resilient_parsing or (path is None and not DEFAULT_FILE.exists()):
        return None
    from ringcheck.formats import therock
    from ringcheck.formats.yaml_file import read_yaml

    path = (path or DEFAULT_FILE).expanduser()
    document = read_yaml(path)
    name = context.command.name or ""
    if name == "bench" and therock.is_rccl_json(document):
        context.default_map = option_defaults(
            context, path, therock.bench_options(document, path, os.environ)
        )
        return path
    root = context.find_root()
    sections = [*getattr(root.command, "commands", ()), *_DATA_SECTIONS]
    for key in document:
        if key not in sections:
            raise UsageError(f"{path}: {unknown_name('section', key, sections)}")
    section = document.get(name) or {}
    if not isinstance(section, dict):
        raise UsageError(f"{path}: {name}: expected 'option: value' lines")
    settings = {key: (f"{name}.{key}", value) for key, value in section.items()}
    context.default_map = option_defaults(context, path, _publishing(context, document) | settings)
    return path


def _publishing(context: typer.Context, document: dict[str, Any]) -> dict[str, tuple[str, Any]]:
    """The section `publish` also serves every command that has its options."""
    section = document.get("publish")
    if not (
        isinstance(section, dict) and any(p.name == "notify_on" for p in context.command.params)
    ):
        return {}
    return {key: (f"publish.{key}", value) for key, value in section.items()}


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        callback=_load,
        is_eager=True,
        help=f"Project settings; flags win over them.  [default: {DEFAULT_FILE}]",
    ),
]


def option_defaults(
    context: typer.Context, path: Path, settings: dict[str, tuple[str, Any]]
) -> dict[str, Any]:
    """`settings` has, for each option, its place in the file and its value."""
    parameters = {
        _normalise(max(parameter.opts, key=len)): parameter
        for parameter in context.command.params
        if not parameter.is_eager
    }
    defaults = {}
    for key, (place, value) in settings.items():
        parameter = parameters.get(_normalise(key))
        if parameter is None:
            raise UsageError(f"{path}: {place}: {unknown_name('key', key, parameters)}")
        if value is None:
            continue
        try:
            value = _as_arguments(value, parameter, path.parent)
            parameter.process_value(context, value)  # now, so that a mistake names the file
        except (typer.BadParameter, UsageError) as error:
            raise UsageError(f"{path}: {place}: {error}") from None
        defaults[str(parameter.name)] = value
    return defaults


def _as_arguments(value: Any, parameter: Any, folder: Path) -> str | list[str]:
    """The value as a command line would give it. Paths count from the file's folder."""
    if isinstance(value, dict) and all(isinstance(item, str) for item in value.values()):
        value = [f"{name}={item}" for name, item in value.items()]
    words = value if isinstance(value, list) else [value]
    takes_many = parameter.multiple or parameter.nargs != 1
    if not all(isinstance(word, str) for word in words) or (words is value and not takes_many):
        raise UsageError("expected a list of values" if takes_many else "expected one value")
    if parameter.metavar in _PATH_METAVARS:
        words = [str(folder / Path(word).expanduser()) for word in words]
    return words if takes_many else words[0]


def _normalise(key: str) -> str:
    return key.strip().lstrip("-").lower().replace("_", "-")
