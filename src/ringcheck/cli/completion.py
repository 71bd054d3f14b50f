"""What shell completion needs beyond Typer's own commands, options and choices."""

import os
import re
from collections.abc import Callable, Sequence


def after_the_last_comma(names: Sequence[str]) -> Callable[[str], list[str]]:
    """For parameters that take lists such as `float,half`, and so cannot be Typer's choices."""

    def complete(incomplete: str) -> list[str]:
        listed, comma, _ = incomplete.rpartition(",")
        return [listed + comma + name for name in names]

    return complete


def mend_bash_words() -> None:
    """Bash hands over `--launcher=op` as three words, and Typer takes the `=` for the value."""
    if os.environ.get("_RINGCHECK_COMPLETE") != "complete_bash":
        return
    *before, current = os.environ["COMP_WORDS"].split("\n")[: int(os.environ["COMP_CWORD"]) + 1]
    line = re.sub(r"(?m)^(--.*)\n=$", r"\1", "\n".join(before))
    os.environ["COMP_WORDS"] = f"{line}\n{current}"
    os.environ["COMP_CWORD"] = str(line.count("\n") + 1)
