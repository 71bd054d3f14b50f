"""Reads a small text file that a person wrote, however their editor saved it."""

import codecs
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.units import format_size

MOST_SETTINGS_BYTES = 4 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # first: it begins with UTF-16's mark
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path, most_bytes: int = MOST_SETTINGS_BYTES) -> str:
    """The text with `\\n` line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise UsageError(f"{path} is larger than the limit of {format_size(most_bytes)}")
    text = _decode(data)
    if "\0" in text:
        raise UsageError(f"{path} is not a text file; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
