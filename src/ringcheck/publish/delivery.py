"""What all senders have in common."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ringcheck.model.run.result import RunResult

# Takes a run and its directory, if it has one. Returns what it did, for a line of progress.
Sender = Callable[["RunResult", Path | None], str | None]

MailTls = Literal["verified", "unverified", "none"]

PASSWORD_VARIABLE = "RINGCHECK_SMTP_PASSWORD"
TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")

_MAX_QUOTED = 300
_MIN_SECRET_LENGTH = 6


def quote_answer(answer: bytes, secrets: Iterable[str]) -> str:
    """The start of a server's answer, which may repeat the address or the key that it was given."""
    text = answer[: 20 * _MAX_QUOTED].decode(errors="replace")
    # Piece by piece, since the server may have escaped the punctuation between them.
    pieces = {piece for secret in secrets for piece in (secret, *re.split(r"\W+", secret))}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _MIN_SECRET_LENGTH:
            text = text.replace(piece, "***")
    return " ".join(text.split())[:_MAX_QUOTED]
