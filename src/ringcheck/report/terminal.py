"""Consoles, and the lines that every command prints on them."""

import locale
import os
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.text import Text

from ringcheck.model.run.result import Verdict
from ringcheck.report.figures import verdict_word
from ringcheck.report.plain import plain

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


def make_console(stderr: bool = False) -> Console:
    """A console that reads no markup, and breaks no line that a person may want to copy."""
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _PIPE_WIDTH
    if reconfigure := getattr(console.file, "reconfigure", None):
        reconfigure(errors="replace")
    return console


def print_lines(lines: Iterable[RenderableType], *, stderr: bool = False) -> None:
    """A line that is a string may hold other people's text."""
    console = make_console(stderr)
    for line in lines:
        console.print(plain(line) if isinstance(line, str) else line)


def warning_line(message: str) -> Text:
    return Text.assemble(("warning", "bold yellow"), f" {plain(message)}")


def verdict_line(verdict: Verdict, reason: str) -> Text:
    return Text.assemble((verdict_word(verdict), VERDICT_STYLES[verdict]), f": {plain(reason)}")
