"""The subcommands. Each is imported and built when it is asked for, which keeps start-up quick."""

import functools
from collections import UserDict
from importlib import import_module
from itertools import pairwise
from typing import Any, NamedTuple

import typer
from typer.core import TyperGroup

from ringcheck.cli.help import PlainContext
from ringcheck.cli.settings import PATH_METAVAR
from ringcheck.model.errors import UsageError


class _Entry(NamedTuple):
    """Its names are in the module of `cli` that is named after the command."""

    function: str  # or a Typer with commands of its own
    summary: str
    command_class: str | None = None


# In the order of the help, under its headings.
_GROUPS = {
    "Is it correct?": {
        "check": _Entry("check", "Search a library for bugs, with calls that ringcheck invents."),
        "test": _Entry("run_suites", "Run your gtest, Catch2, CTest and pytest suites."),
        "torch": _Entry("run_torch", "Run PyTorch's distributed tests on your build."),
        "shmem": _Entry("shmem", "Run the Python tests of a SHMEM library."),
    },
    "Is it as fast?": {
        "bench": _Entry(
            "bench", "Time collectives, alone or against another build.", "BenchCommand"
        ),
        "compare": _Entry(
            "compare", "Compare runs or logs that you already have.", "CompareCommand"
        ),
        "experiment": _Entry("experiment", "Run variants of a benchmark side by side."),
        "tune": _Entry("tune", "Find the best settings for each size."),
        "history": _Entry("history", "Show stored runs, their trends and flaky tests."),
    },
    "If not, why?": {
        "explain": _Entry("explain", "Find the cause and the rank at fault in a job's logs."),
        "bisect": _Entry(
            "bisect", "Find the commit that broke or slowed a library.", "BisectCommand"
        ),
        "nodes": _Entry("nodes", "Find the bad hosts and links of a cluster."),
        "doctor": _Entry("doctor", "Show what this machine has, and what it lacks."),
    },
    "Show the answers": {
        "report": _Entry("report", "Rebuild or merge the reports of runs."),
        "publish": _Entry("publish", "Send a run to chat, mail or a results server."),
        "serve": _Entry("serve", "Host the history for CI runners and people."),
    },
}
_COMMANDS = {name: entry for group in _GROUPS.values() for name, entry in group.items()}


@functools.cache
def _build(name: str) -> Any:
    entry = _COMMANDS[name]
    module = import_module(f"ringcheck.cli.{name}")
    function = getattr(module, entry.function)
    holder = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
    if isinstance(function, typer.Typer):
        holder.add_typer(function, name=name, short_help=entry.summary)
    else:
        command_class = getattr(module, entry.command_class) if entry.command_class else None
        holder.command(name, cls=command_class, short_help=entry.summary)(function)
    command = typer.main.get_group(holder).commands[name]
    for each in (command, *getattr(command, "commands", {}).values()):
        each.context_class = PlainContext
    return command


def option_names(name: str) -> set[str] | None:
    """None if there is no such command."""
    if name not in _COMMANDS:
        return None
    return {flag for parameter in _build(name).params for flag in parameter.opts}


class _Commands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _build(name)


def _refuse_empty_paths(parameters: list[Any], args: list[str]) -> None:
    """An unset shell variable leaves one, and it would stand for the working directory."""
    empty = {flag for flag, value in pairwise(args) if not value}
    empty |= {word[:-1] for word in args if word.endswith("=")}
    for parameter in parameters:
        if PATH_METAVAR.fullmatch(parameter.metavar or "") and (flags := empty & {*parameter.opts}):
            raise UsageError(f"{min(flags)} has an empty value; give a path, or leave it out")


class CommandGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**{**settings, "commands": _Commands(_COMMANDS)})

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_empty_paths(command.params, rest)
        return name, command, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))  # so that the columns of all groups line up
        for heading, group in _GROUPS.items():
            formatter.write(f"\n{heading}\n")
            with formatter.indentation():
                formatter.write_dl([(name.ljust(width), group[name].summary) for name in group])
