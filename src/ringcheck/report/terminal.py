"""Consoles, and other people's text made safe to show on them."""

import locale
import os
import re

from rich.console import Console
from rich.text import Text

from ringcheck.model.result import Verdict

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_PIPE_WIDTH = 120

VERDICT_STYLES: dict[Verdict, str] = {
    "passed": "bold green",
    "failed": "bold red",
    "no_verdict": "bold yellow",
    "interrupted": "bold yellow",
}


class _Console(Console):
    @property
    def encoding(self) -> str:
        """Python writes UTF-8 even under LC_ALL=C, which asks for bars and trees in ASCII."""
        is_plain = locale.nl_langinfo(locale.CODESET) == "ANSI_X3.4-1968"
        return "ascii" if is_plain else super().encoding

    def on_broken_pipe(self) -> None:
        """A reader that has left, such as `head`, is no reason to lose the run."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def make_console(stderr: bool = False) -> Console:
    """A console that reads no markup, and breaks no line that a person may want to copy."""
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _PIPE_WIDTH
    if reconfigure := getattr(console.file, "reconfigure", None):
        reconfigure(errors="replace")
    return console


def plain(text: str) -> str:
    """Without escape sequences, and with control characters spelt out. Also valid in XML."""
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, most: int | None = None) -> str:
    """Plain, without line breaks, and cut to `most` characters."""
    line = " ".join(plain(text).split())
    return line if most is None or len(line) <= most else line[: most - 1] + "…"


def verdict_word(verdict: Verdict) -> str:
    return verdict.replace("_", " ").upper()


def verdict_line(verdict: Verdict, reason: str) -> Text:
    return Text.assemble((verdict_word(verdict), VERDICT_STYLES[verdict]), f": {plain(reason)}")
