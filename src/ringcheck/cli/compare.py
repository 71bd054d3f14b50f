"""`ringcheck compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ringcheck.cli import options
from ringcheck.cli.compare_options import CriteriaFlags
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import Verbose
from ringcheck.cli.settings import Config

_SIDES = ("--baseline", "--candidate")


class CompareCommand(TyperCommand):
    """Lets `--baseline` and `--candidate` take many paths each, as a shell's glob gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        side = None
        for word in args:
            if word.startswith("-") and word != "-":
                side = name if (name := word.partition("=")[0]) in _SIDES else None
            elif side and spelt_out[-1] != side:
                spelt_out.append(side)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def _paths(help: str) -> Any:
    return typer.Option(metavar="PATH...", help=help, show_default=False)


@with_groups
def compare(
    *,
    baseline: Annotated[list[str], _paths("The baseline's runs, logs or folders of them.")],
    candidate: Annotated[list[str], _paths("The same of the candidate.")],
    criteria: CriteriaFlags,
    verbose: Verbose = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a run directory with reports.")
    ] = None,
    as_json: options.Json = False,
    allow_empty: options.AllowEmpty = False,
    config: Config = None,
) -> None:
    """Judge stored launches of a candidate against those of a baseline."""
    from ringcheck.analysis.comparison import compare_sides
    from ringcheck.model.bench.benchmarks import BASELINE, CANDIDATE
    from ringcheck.model.run.events import FORMAT
    from ringcheck.model.run.verdict import exit_status
    from ringcheck.report.comparison import comparison_lines
    from ringcheck.report.terminal import print_lines, verdict_line
    from ringcheck.results.sides import load_side, refuse_to_replace

    sides = load_side(BASELINE, baseline), load_side(CANDIDATE, candidate)
    comparison = compare_sides(*sides, criteria.resolve())
    if out is not None:
        from ringcheck.cli.execute import execute
        from ringcheck.experiments.record import comparison_plan

        refuse_to_replace(out.expanduser(), [*baseline, *candidate])
        flags = options.RunFlags(out=out, as_json=as_json, allow_empty=allow_empty)
        execute(comparison_plan(sides, comparison), flags)
    lines = comparison_lines(comparison, verbose=verbose)
    print_lines([*lines, verdict_line(comparison.verdict, comparison.reason)], stderr=as_json)
    if as_json:
        from ringcheck.report.json import print_json

        document = {"format": FORMAT, "verdict": comparison.verdict, "reason": comparison.reason}
        print_json({**document, "comparisons": [comparison]})
    raise typer.Exit(exit_status(comparison.verdict, allow_empty=allow_empty))
