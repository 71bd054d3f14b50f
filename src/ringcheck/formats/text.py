"""Reads a small text file that a person wrote, however their editor saved it."""

from pathlib import Path

import webencodings

from ringcheck.model.errors import UsageError
from ringcheck.model.units import format_size

MAX_SETTINGS_BYTES = 4 << 20


def read_text(path: Path, max_bytes: int = MAX_SETTINGS_BYTES) -> str:
    """The text with `\\n` line ends, from UTF-8 or, behind a byte order mark, UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise UsageError(f"{path} is larger than the limit of {format_size(max_bytes)}")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise UsageError(f"{path} is not a text file; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
