"""From the publishing options to senders, and from their outcomes to lines of progress."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.text import Text

from ringcheck.cli.publish_options import RESULTS_VARIABLE, WEBHOOK_VARIABLE, PublishFlags, url
from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.results_api import KEY_VARIABLE
from ringcheck.model.units import counted
from ringcheck.publish.delivery import PASSWORD_VARIABLE, TOKEN_VARIABLES, Sender
from ringcheck.publish.github import in_actions
from ringcheck.report.plain import plain
from ringcheck.report.terminal import print_lines, warning_line

if TYPE_CHECKING:
    from ringcheck.publish.results_api import ResultsApi

NOWHERE = (
    "nowhere to send it; give --notify-webhook, --notify-email, --pull-request or --results-url"
)

_NO_PULL_REQUEST = "there is no pull request to comment on"
_FALLBACK_VARIABLE = "BENCHMARK_DB_FALLBACK_URL"


def make_senders(flags: PublishFlags) -> list[Sender]:
    """Called before the work, so that a mistake in the settings costs no run.

    A sender's module is imported only if it is asked for.
    """
    commenter = _commenter(flags.pull_request, flags) if flags.pull_request else None
    places = (
        flags.results_url,
        commenter,
        *(flags.notify_webhook or ()),
        *(flags.notify_email or ()),
    )
    if flags.require_delivery and not any(places):  # as when CI withholds a secret
        problem = _NO_PULL_REQUEST if flags.pull_request else NOWHERE
        raise UsageError(f"--require-delivery: {problem}")
    senders: list[Sender] = []
    if in_actions():
        from ringcheck.publish import actions

        senders += [actions.annotate, actions.set_outputs, actions.add_summary]
    if api := results_api(flags):
        from ringcheck.publish.results_upload import ResultsUploader

        senders.append(ResultsUploader(api))
    if flags.pull_request:
        senders.append(commenter or (lambda _result, _directory: _NO_PULL_REQUEST))
    return senders + _notifiers(flags)


def secret_variables(flags: PublishFlags) -> list[str]:
    """The senders' credentials, which a test that prints its environment would put on record."""
    of_uploads = [RESULTS_VARIABLE, _FALLBACK_VARIABLE, KEY_VARIABLE] if flags.results_url else []
    of_comments = TOKEN_VARIABLES if flags.pull_request else ()
    return [WEBHOOK_VARIABLE, PASSWORD_VARIABLE, *of_uploads, *of_comments]


def results_api(flags: PublishFlags) -> "ResultsApi | None":
    if not flags.results_url:
        return None
    from ringcheck.publish.results_api import ResultsApi

    urls = tuple(dict.fromkeys(filter(None, (flags.results_url, _url_in(_FALLBACK_VARIABLE)))))
    return ResultsApi(urls, os.environ.get(KEY_VARIABLE, "").strip() or None)


def _url_in(variable: str) -> str:
    try:
        return url(os.environ.get(variable, ""))
    except typer.BadParameter as error:
        raise UsageError(f"${variable}: {error.message}") from None


def _commenter(name: str, flags: PublishFlags) -> Sender | None:
    from ringcheck.publish.pull_request import make_commenter

    api = _url_in("GITHUB_API_URL")
    return make_commenter(name, api, only_failures=flags.notify_on == "failure")


def _notifiers(flags: PublishFlags) -> list[Sender]:
    notifiers: list[Sender] = []
    if webhooks := dict.fromkeys(filter(None, flags.notify_webhook or ())):
        from ringcheck.publish.chat import post_to_chat

        notifiers += [partial(post_to_chat, webhook) for webhook in webhooks]
    if flags.notify_email:
        from ringcheck.publish.mail import make_mailer

        mailer = make_mailer(flags.notify_email, flags.smtp_server, flags.smtp_from, flags.smtp_tls)
        notifiers.append(mailer)
    return notifiers if flags.notify_on == "always" else list(map(_unless_passed, notifiers))


def _unless_passed(sender: Sender) -> Sender:
    return lambda result, directory: (
        None if result.verdict == "passed" else sender(result, directory)
    )


def deliver(
    senders: Sequence[Sender], result: RunResult, directory: Path | None, required: bool = False
) -> None:
    attempt_all([partial(sender, result, directory) for sender in senders], required)


def attempt_all(deliveries: Sequence[Callable[[], str | None]], required: bool) -> None:
    """Says what each did, or warns. If they are `required`, a failure then ends the command."""
    failed = 0
    for send in deliveries:
        try:
            if done := send():
                print_lines([Text(plain(done), "dim")], stderr=True)
        except DeliveryError as error:
            failed += 1
            print_lines([warning_line(str(error))], stderr=True)
    if failed and required:
        raise UsageError(f"--require-delivery: {counted(failed, 'delivery', 'deliveries')} failed")
