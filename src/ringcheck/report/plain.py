"""Other people's text, made safe to show."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    """Without escape sequences, and with control characters spelt out. Also valid in XML."""
    if text.isprintable():  # as nearly all names are, and a run may have many thousands
        return text
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, max_length: int | None = None) -> str:
    """Plain, without line breaks, and cut to `max_length` characters."""
    line = " ".join(plain(text).split())
    return line if max_length is None or len(line) <= max_length else line[: max_length - 1] + "…"
