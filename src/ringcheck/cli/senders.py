"""From the publishing options to senders, and from their outcomes to lines of progress."""

import os
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from ringcheck.cli.publish_options import WEBHOOK_VARIABLE, PublishFlags
from ringcheck.cli.results import uploaders
from ringcheck.model.result import RunResult
from ringcheck.publish.delivery import DeliveryError, Sender
from ringcheck.report.terminal import make_console, plain


def make_senders(flags: PublishFlags) -> list[Sender]:
    """Called before the work, so that a mistake in the settings costs no run.

    A sender's module is imported only if it is asked for.
    """
    senders: list[Sender] = []
    senders += uploaders(flags)
    senders += _notifiers(flags)
    return senders


def _notifiers(flags: PublishFlags) -> list[Sender]:
    os.environ.pop(WEBHOOK_VARIABLE, None)  # a test that prints its environment would record it
    return []


def deliver(senders: Sequence[Sender], result: RunResult, directory: Path) -> None:
    """Tries every sender. One that fails gets a warning."""
    console = make_console(stderr=True)
    for sender in senders:
        try:
            if done := sender(result, directory):
                console.print(Text(plain(done), "dim"))
        except DeliveryError as error:
            console.print(Text.assemble(("warning", "bold yellow"), f" {plain(str(error))}"))
