"""Runs a command's plan with the record, the progress line and the reports wired to it."""

import asyncio
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import typer
from rich.console import Console

from ringcheck.cli.options import RunFlags
from ringcheck.cli.publish_options import without_url
from ringcheck.cli.senders import deliver, make_senders
from ringcheck.host.machine import describe_machine
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import is_recordable, tuning_variables
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.run import events
from ringcheck.model.run.events import FORMAT
from ringcheck.model.run.ledger import Ledger, Listener
from ringcheck.model.run.verdict import exit_status
from ringcheck.publish.github import run_link
from ringcheck.report.json import print_json
from ringcheck.report.progress import Progress
from ringcheck.report.terminal import make_console
from ringcheck.runner.directory import DEFAULT_PARENT, RunDirectory, new_run_id
from ringcheck.runner.runner import Plan, Runner

# By then the first launches are starting up, and this process only waits for them.
_IDLE_AFTER_SECONDS = 0.2


def describe_run(
    command: str, gpus: Sequence[Gpu], env: Mapping[str, str], settings: dict[str, Any]
) -> events.RunInfo:
    """`env` is what the user added to the environment; `settings` must hold no secret."""
    started = datetime.now(timezone.utc).replace(microsecond=0)
    return events.RunInfo(
        id=new_run_id(started),
        command=command,
        command_line=" ".join(["ringcheck", *(_quote(arg, env) for arg in sys.argv[1:])]),
        started=started,
        ringcheck_version=version("ringcheck"),
        machine=describe_machine(gpus),
        environment=tuning_variables({**os.environ, **env}),
        settings=settings,
        link=run_link(),
    )


def run_directory(info: events.RunInfo, flags: RunFlags) -> Path:
    return flags.out.expanduser() if flags.out else DEFAULT_PARENT / info.id


def print_plan(lines: Iterable[str], flags: RunFlags) -> None:
    """What `--dry-run` shows of a plan of benchmarks."""
    if flags.as_json:
        print_json({"format": FORMAT, "plan": list(lines)})
    else:
        print(*lines, sep="\n")


def execute(
    plan: Plan,
    info: events.RunInfo,
    flags: RunFlags,
    view: Callable[[Console, Progress], Listener] = lambda *_: lambda *_: None,
) -> NoReturn:
    """`view` makes the listener that shows this command's results while it runs."""
    senders = make_senders(flags.publish)
    directory = RunDirectory(run_directory(info, flags))
    console = make_console(stderr=flags.as_json)
    errors: list[Exception] = []  # they wait until the result has been stored, shown and sent

    def write_reports_at_end(event: events.Event, ledger: Ledger) -> None:
        if isinstance(event, events.RunStarted):
            asyncio.get_running_loop().call_later(_IDLE_AFTER_SECONDS, _load_ending)
        elif isinstance(event, events.RunEnded):
            from ringcheck.report.files import write_reports

            try:
                write_reports(ledger.result(), directory.path)
            except OSError as error:
                errors.append(error)

    with Progress(make_console(stderr=True)) as progress:
        listeners: list[Listener] = [write_reports_at_end, progress, view(console, progress)]
        runner = Runner(directory, info, listeners)
        try:
            result = runner.run(plan)
        except (UsageError, OSError) as error:
            errors.insert(0, error)
            result = runner.ledger.result()
    from ringcheck.cli import ending

    remembered = ending.remember(result)
    if not any(isinstance(error, UsageError) for error in errors):  # whose message says it all
        ending.show(result, directory.path, console, as_json=flags.as_json, remembered=remembered)
    deliver(senders, result, directory.path)
    if errors:
        raise errors[0]
    raise typer.Exit(
        exit_status(result.verdict, signal=result.signal, allow_empty=flags.allow_empty)
    )


def _load_ending() -> None:
    """Its imports are slow, and neither the first launch nor the exit should wait for them."""
    from ringcheck.cli import ending

    ending.prepare()


def _quote(argument: str, env: Mapping[str, str]) -> str:
    """Quotes for a shell, and leaves to it the value of an `--env` that may be a secret."""
    name, equals, value = argument.removeprefix("--env=").partition("=")
    if equals and name in env and not is_recordable(name):
        return f'{argument.removesuffix(value)}"${name}"'
    return shlex.quote(without_url(argument))
