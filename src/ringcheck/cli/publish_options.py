"""Where a run is sent: options of `publish` and of every command that runs something."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal
from urllib.parse import urlsplit

import typer

from ringcheck.model.errors import UsageError
from ringcheck.publish.delivery import MailTls

RESULTS_VARIABLE = "BENCHMARK_DB_URL"
WEBHOOK_VARIABLE = "RINGCHECK_NOTIFY_WEBHOOK"

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(\.[\w-]+)*", re.ASCII)
_URL = re.compile(r"https?://.*", re.IGNORECASE | re.DOTALL)


def url(text: str) -> str:
    """The parser of an option that takes a URL. That may be a credential, so it is not quoted."""
    text = text.strip()
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # An empty value is what CI gives for a secret that a fork may not see. It turns the option off.
    if text and not (valid and text.isprintable() and " " not in text):
        raise typer.BadParameter("give one URL that starts with https:// or http://")
    return text


def without_url(argument: str) -> str:
    """An argument of the command line as it may be shown and recorded."""
    return re.sub(r"(?<=://)[^/\s]*@", "REDACTED@", _URL.sub("REDACTED", argument))


def refuse_stray_urls(arguments: Sequence[str]) -> None:
    """Any later complaint about such an argument would quote it."""
    for place, (before, argument) in enumerate(pairwise(arguments), start=1):
        if _URL.match(argument) and not (before.startswith("--") and "=" not in before):
            raise UsageError(f"argument {place} is a URL; give each URL its own option before it")


def _addresses(words: list[str] | None) -> list[str]:
    listed = [part for word in words or () for part in re.split(r"[,;\s]+", word) if part]
    return list(dict.fromkeys(map(_address, listed)))


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise typer.BadParameter(f"{without_url(text)!r} is not an address like ci@example.com")
    return text


def _pull_request(text: str) -> str:
    """An empty value is what CI gives outside a pull request. It turns the option off."""
    text = text.strip()
    if not re.fullmatch(r"|auto|([\w./-]*#)?[1-9][0-9]{0,8}", text, re.ASCII):
        raise typer.BadParameter("give a number, OWNER/REPO#NUMBER or auto")
    return text


@dataclass(frozen=True, kw_only=True)
class PublishFlags:
    results_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            parser=url,
            envvar=RESULTS_VARIABLE,
            help="Upload to a ringcheck server or TheRock's results API, with $API_KEY.",
        ),
    ] = None
    notify_webhook: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            parser=url,
            envvar=WEBHOOK_VARIABLE,
            help="Post the result to Teams or Slack. Repeatable.",
        ),
    ] = None
    notify_email: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS",
            callback=_addresses,
            envvar="RINGCHECK_NOTIFY_EMAIL",
            help="Mail the result and its report. Repeatable.",
        ),
    ] = None
    pull_request: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto",
            parser=_pull_request,
            help="Keep a comment on this pull request up to date, with $GITHUB_TOKEN.",
        ),
    ] = None
    notify_on: Annotated[
        Literal["always", "failure"],
        typer.Option(
            case_sensitive=False, envvar="RINGCHECK_NOTIFY_ON", help="When to post and mail."
        ),
    ] = "always"
    smtp_server: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[:PORT]",
            envvar="RINGCHECK_SMTP_SERVER",
            help="The server that sends the mail.",
        ),
    ] = None
    smtp_from: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            parser=_address,
            envvar="RINGCHECK_SMTP_FROM",
            help="The sender of the mail.",
        ),
    ] = None
    smtp_tls: Annotated[
        MailTls,
        typer.Option(
            case_sensitive=False,
            envvar="RINGCHECK_SMTP_TLS",
            help="For a relay with a self-signed certificate, or a plain one.",
        ),
    ] = "verified"
    require_delivery: Annotated[
        bool,
        typer.Option("--require-delivery", help="Exit with 2 if an upload, post or mail fails."),
    ] = False
