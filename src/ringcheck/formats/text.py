"""Reads a small text file that a person wrote, however their editor saved it."""

from json import detect_encoding
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.units import format_size

MAX_SETTINGS_BYTES = 4 << 20


def read_text(path: Path, most_bytes: int = MAX_SETTINGS_BYTES) -> str:
    """The text with `\\n` line ends, from UTF-8, UTF-16 or UTF-32."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise UsageError(f"{path} is larger than the limit of {format_size(most_bytes)}")
    try:
        text = data.decode(detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise UsageError(f"{path} is not a text file; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
