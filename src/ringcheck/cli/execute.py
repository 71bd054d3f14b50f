"""Runs a command's plan with the record, the progress line and the reports wired to it."""

import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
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
from ringcheck.model import events
from ringcheck.model.environment import is_recordable, tuning_variables
from ringcheck.model.errors import UsageError
from ringcheck.model.ledger import Ledger, Listener
from ringcheck.model.machine import Gpu
from ringcheck.model.result import RunResult
from ringcheck.model.verdict import exit_status
from ringcheck.publish.delivery import DeliveryError
from ringcheck.publish.github import run_link
from ringcheck.report.console import closing_lines
from ringcheck.report.files import render_json, write_reports
from ringcheck.report.progress import Progress
from ringcheck.report.terminal import make_console
from ringcheck.runner.directory import DEFAULT_PARENT, RunDirectory, new_run_id
from ringcheck.runner.runner import Plan, Runner
from ringcheck.store.database import HistoryError
from ringcheck.store.runs import store_run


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


def execute(
    plan: Plan,
    info: events.RunInfo,
    flags: RunFlags,
    view: Callable[[Console, Progress], Listener] = lambda *_: lambda *_: None,
) -> NoReturn:
    """`view` makes the listener that shows this command's results while it runs."""
    senders = make_senders(flags.publish)
    directory = RunDirectory(flags.out.expanduser() if flags.out else DEFAULT_PARENT / info.id)
    console = make_console(stderr=flags.as_json)

    def write_reports_at_end(event: events.Event, ledger: Ledger) -> None:
        if isinstance(event, events.RunEnded):
            write_reports(ledger.result(), directory.path)

    with Progress(make_console(stderr=True)) as progress:
        listeners: list[Listener] = [write_reports_at_end, progress, view(console, progress)]
        runner = Runner(directory, info, listeners)
        try:
            result = runner.run(plan)
        except UsageError:  # whoever waits for a nightly run should hear that it was refused
            deliver(senders, runner.ledger.result(), directory.path)
            raise
    deliver([_remember], result, directory.path)
    for line in closing_lines(result, directory.path):
        console.print(line)
    if flags.as_json:
        sys.stdout.buffer.write(render_json(result))
    deliver(senders, result, directory.path)
    raise typer.Exit(
        exit_status(result.verdict, signal=result.signal, allow_empty=flags.allow_empty)
    )


def _remember(result: RunResult, _directory: Path) -> None:
    try:
        store_run(result)
    except HistoryError as error:
        raise DeliveryError(f"this run is not in the history: {error}") from None


def _quote(argument: str, env: Mapping[str, str]) -> str:
    """Quotes for a shell, and leaves to it the value of an `--env` that may be a secret."""
    name, equals, value = argument.removeprefix("--env=").partition("=")
    if equals and name in env and not is_recordable(name):
        return f'{argument.removesuffix(value)}"${name}"'
    return shlex.quote(without_url(argument))
