"""What shell completion needs beyond Typer's own commands, options and choices."""

import os
import re
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import get_args

from typer.models import ParameterInfo

from ringcheck.model.bench.collectives import COLLECTIVES, OPS
from ringcheck.model.bench.dtypes import DTYPES
from ringcheck.model.run.tuning import TUNABLE

_NAMES: dict[str, Sequence[str]] = {
    "collective": [*COLLECTIVES],
    "collectives": [*COLLECTIVES, "all"],
    "tune collectives": [*TUNABLE, "all"],
    "dtype": [*DTYPES, "all"],
    "op": [*OPS, "all"],
}


def offer_names(command: str, parameter: Parameter) -> None:
    """For parameters that take lists such as `float,half`, and so cannot be Typer's choices."""
    if names := _NAMES.get(f"{command} {parameter.name}") or _NAMES.get(parameter.name):
        for info in get_args(parameter.annotation):
            if isinstance(info, ParameterInfo):
                info.autocompletion = _after_the_last_comma(names)


def _after_the_last_comma(names: Sequence[str]) -> Callable[[str], list[str]]:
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
