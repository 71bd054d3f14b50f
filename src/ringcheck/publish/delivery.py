"""What all senders have in common."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ringcheck.model.run.result import RunResult

# Takes a run and its directory. Returns what it did, for a line of progress, or None if nothing.
Sender = Callable[["RunResult", Path], str | None]

PASSWORD_VARIABLE = "RINGCHECK_SMTP_PASSWORD"

_MAX_QUOTED = 300
_MIN_SECRET_LENGTH = 6


class DeliveryError(Exception):
    """Something was not sent. That is worth a warning, never a verdict. It names no secret."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # of the last HTTP answer, if there was one


def quote_answer(answer: bytes, secrets: Iterable[str]) -> str:
    """The start of a server's answer, which may repeat the address or the key that it was given."""
    text = answer[: 20 * _MAX_QUOTED].decode(errors="replace")
    # Piece by piece, since the server may have escaped the punctuation between them.
    pieces = {piece for secret in secrets for piece in (secret, *re.split(r"\W+", secret))}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _MIN_SECRET_LENGTH:
            text = text.replace(piece, "***")
    return " ".join(text.split())[:_MAX_QUOTED]
