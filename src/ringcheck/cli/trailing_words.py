"""Commands that keep the words after `--` apart from their own arguments."""

from typing import Any

import typer
from typer.core import TyperCommand

_KEY = "ringcheck.trailing_words"


class TrailingWordsCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        # By name, since `bisect` shares its `meta` with the command that it reads.
        ctx.meta[f"{_KEY}.{self.name}"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def trailing_words(context: typer.Context) -> list[str]:
    words: list[str] = context.meta[f"{_KEY}.{context.command.name}"]
    return words
