"""Runs a command's plan with the record, the progress line and the reports wired to it."""

import asyncio
import shlex
import sys
from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

import typer
from msgspec.structs import replace

from ringcheck.cli.options import RunFlags
from ringcheck.cli.publish_options import without_url
from ringcheck.cli.senders import deliver, make_senders, secret_variables
from ringcheck.host.checkout import find_checkout
from ringcheck.host.machine import describe_machine
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import (
    EnvChanges,
    changed_env,
    is_recordable,
    tuning_variables,
)
from ringcheck.model.run import events
from ringcheck.model.run.changes import TEST_COMMANDS
from ringcheck.model.run.events import FORMAT
from ringcheck.model.run.ledger import Ledger, Listener
from ringcheck.model.run.result import RunResult
from ringcheck.model.run.verdict import exit_status
from ringcheck.publish.github import run_link
from ringcheck.report.json import print_json
from ringcheck.report.plain import plain
from ringcheck.report.progress import Display, Progress
from ringcheck.report.terminal import make_console
from ringcheck.results.layout import DEFAULT_PARENT
from ringcheck.runner.directory import RunDirectory, new_run_id
from ringcheck.runner.dry_run import dry_run
from ringcheck.runner.plan import Description, GatedPlan, Plan
from ringcheck.runner.run import Run

# By then the first launches are starting up, and this process only waits for them.
_IDLE_AFTER_SECONDS = 0.2


def run_info(description: Description, run_id: str | None = None) -> events.RunInfo:
    started, env = datetime.now(timezone.utc).replace(microsecond=0), description.env
    return events.RunInfo(
        id=run_id or new_run_id(started),
        command=description.command,
        command_line=" ".join(["ringcheck", *(_quote(arg, env) for arg in sys.argv[1:])]),
        started=started,
        ringcheck_version=version("ringcheck"),
        machine=describe_machine(description.gpus),
        environment=tuning_variables(changed_env(env)),
        settings=dict(description.settings),
        link=run_link(),
        profile=events.profile_in(description.settings),
    )


def execute(
    plan: Plan,
    flags: RunFlags,
    *views: Callable[[Display], Listener],
    run_id: str | None = None,
    parent: Path = DEFAULT_PARENT,
    subject: events.RunInfo | None = None,
) -> NoReturn:
    """Runs the plan, or with `--dry-run` shows it, and exits with the status of its verdict.

    Each of `views` makes a listener that shows this command's results while it runs. Without
    `--out`, the run directory is made in `parent`. A run that only judges another, its `subject`,
    records that one's commit, branch and profile.
    """
    info = run_info(plan.describe(), run_id)
    if flags.dry_run:
        _show_preview(plan, info, flags)
    senders = make_senders(flags.publish)
    tested = subject or find_checkout(flags.commit, flags.branch)
    info = replace(
        info, commit=tested.commit, branch=tested.branch, profile=(subject or info).profile
    )
    if info.command in TEST_COMMANDS:
        plan = GatedPlan(plan, partial(_look_up_failures, flags))
    directory = RunDirectory(flags.out.expanduser() if flags.out else parent / info.id)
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
        display = Display(make_console(stderr=flags.as_json), progress, directory.path)
        listeners: list[Listener] = [write_reports_at_end, progress]
        listeners += (view(display) for view in views)
        run = Run(directory, info, listeners, secret_variables(flags.publish))
        try:
            result = run.execute(plan.run)
        except (UsageError, OSError) as error:
            errors.insert(0, error)
            result = run.ledger.result()
    from ringcheck.cli import ending

    remembered = ending.remember(result)
    if not any(isinstance(error, UsageError) for error in errors):  # whose message says it all
        ending.show(result, directory.path, as_json=flags.as_json, remembered=remembered)
    status = exit_status(result.verdict, signal=result.signal, allow_empty=flags.allow_empty)
    # A failed delivery must not hide what went wrong with the run itself.
    required = flags.publish.require_delivery and not (status or errors)
    deliver(senders, result, directory.path, required)
    if errors:
        raise errors[0]
    raise typer.Exit(status)


def _look_up_failures(flags: RunFlags, result: RunResult) -> list[events.Event]:
    from ringcheck.cli.earlier_failures import look_up_failures  # slow to import

    return look_up_failures(result, flags.publish)


def _show_preview(plan: Plan, info: events.RunInfo, flags: RunFlags) -> NoReturn:
    preview, signal = dry_run(plan, info)
    sys.stderr.writelines(plain(f"{note}\n") for note in preview.notes)
    tests = preview.tests
    if flags.as_json and tests is None:
        print_json({"format": FORMAT, "plan": preview.lines})
    elif flags.as_json:
        listed = {"format": FORMAT, "tests": [{"suite": s, "id": id} for s, id in tests or ()]}
        print_json(listed | ({"plan": preview.lines} if preview.lines else {}))
    else:
        lines = [*preview.lines, *(f"{suite}\t{id}" for suite, id in tests or ())]
        make_console().file.writelines(plain(f"{line}\n") for line in lines)
    raise typer.Exit(exit_status(preview.verdict, signal=signal, allow_empty=flags.allow_empty))


def _load_ending() -> None:
    """Its imports are slow, and neither the first launch nor the exit should wait for them."""
    from ringcheck.cli import ending  # noqa: F401
    from ringcheck.report.html import compile_common_templates

    compile_common_templates()


def _quote(argument: str, env: EnvChanges) -> str:
    """Quotes for a shell, and leaves to it the value of an `--env` that may be a secret."""
    name, equals, value = argument.removeprefix("--env=").partition("=")
    if equals and name in env and not is_recordable(name):
        return f'{argument.removesuffix(value)}"${name}"'
    return shlex.quote(without_url(argument))
