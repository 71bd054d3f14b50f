"""From the publishing options to senders, and from their outcomes to lines of progress."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rich.text import Text

from ringcheck.cli.publish_options import WEBHOOK_VARIABLE, PublishFlags
from ringcheck.cli.results import uploaders
from ringcheck.model.result import RunResult
from ringcheck.publish.delivery import PASSWORD_VARIABLE, DeliveryError, Sender
from ringcheck.publish.github import in_actions
from ringcheck.report.plain import plain
from ringcheck.report.terminal import make_console


def make_senders(flags: PublishFlags) -> list[Sender]:
    """Called before the work, so that a mistake in the settings costs no run.

    A sender's module is imported only if it is asked for.
    """
    senders: list[Sender] = []
    senders += uploaders(flags)
    senders += _notifiers(flags)
    if in_actions():
        from ringcheck.publish import actions

        senders = [actions.annotate, actions.set_outputs, actions.add_summary, *senders]
    for secret in (WEBHOOK_VARIABLE, PASSWORD_VARIABLE):
        os.environ.pop(secret, None)  # a test that prints its environment would record it
    return senders


def _notifiers(flags: PublishFlags) -> list[Sender]:
    notifiers: list[Sender] = []
    if urls := dict.fromkeys(filter(None, flags.notify_webhook or ())):
        from ringcheck.publish.chat import post_to_chat

        notifiers += [partial(post_to_chat, url) for url in urls]
    if flags.notify_email:
        from ringcheck.publish.mail import make_mailer

        notifiers.append(make_mailer(flags.notify_email, flags.smtp_server, flags.smtp_from))
    return notifiers if flags.notify_on == "always" else list(map(_unless_passed, notifiers))


def _unless_passed(sender: Sender) -> Sender:
    return lambda result, directory: (
        None if result.verdict == "passed" else sender(result, directory)
    )


def deliver(senders: Sequence[Sender], result: RunResult, directory: Path) -> None:
    for sender in senders:
        attempt(partial(sender, result, directory))


def attempt(send: Callable[[], str | None]) -> None:
    """Says what it did. If it fails, that gets a warning."""
    console = make_console(stderr=True)
    try:
        if done := send():
            console.print(Text(plain(done), "dim"))
    except DeliveryError as error:
        console.print(Text.assemble(("warning", "bold yellow"), f" {plain(str(error))}"))
