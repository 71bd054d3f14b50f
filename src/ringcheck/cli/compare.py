"""`ringcheck compare`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from ringcheck.cli import options
from ringcheck.cli.compare_options import CriteriaFlags
from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import Verbose
from ringcheck.cli.settings import Config

if TYPE_CHECKING:
    from ringcheck.model.run.result import Verdict
    from ringcheck.results.sides import SideSources
    from ringcheck.runner.runner import Runner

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
    """Judge a candidate's stored benchmarks or tests against those of a baseline."""
    from ringcheck.model.bench.benchmarks import BASELINE, CANDIDATE
    from ringcheck.results.changes import holds_only_tests
    from ringcheck.results.sides import read_side, refuse_to_replace

    sides = read_side(BASELINE, baseline), read_side(CANDIDATE, candidate)
    if out is not None:
        refuse_to_replace(out.expanduser(), [*baseline, *candidate])
    flags = options.RunFlags(out=out, as_json=as_json, allow_empty=allow_empty)
    if holds_only_tests(sides[0]):
        _compare_tests(*sides, flags, verbose)
    _compare_times(sides, criteria, flags, verbose)


def _compare_times(
    sources: Sequence["SideSources"],
    criteria: CriteriaFlags,
    flags: options.RunFlags,
    verbose: bool,
) -> NoReturn:
    from ringcheck.analysis.comparison import compare_sides
    from ringcheck.report.comparison import comparison_lines
    from ringcheck.results.sides import gather_launches

    baseline, candidate = map(gather_launches, sources)
    comparison = compare_sides(baseline, candidate, criteria.resolve())
    if flags.out is not None:
        from ringcheck.cli.execute import execute
        from ringcheck.experiments.record import comparison_plan

        execute(comparison_plan((baseline, candidate), comparison), flags)
    lines = comparison_lines(comparison, verbose=verbose)
    _end(lines, comparison.verdict, comparison.reason, flags, comparisons=[comparison])


def _compare_tests(
    baseline: "SideSources", candidate: "SideSources", flags: options.RunFlags, verbose: bool
) -> NoReturn:
    from ringcheck.cli.execute import execute, run_info
    from ringcheck.model.run.events import RunEnded
    from ringcheck.model.run.ledger import Ledger
    from ringcheck.report.changes import change_lines
    from ringcheck.report.tables import finding_lines
    from ringcheck.report.terminal import print_lines
    from ringcheck.results.changes import compare_tests, gather_tests
    from ringcheck.runner.plan import Description, RecordingPlan

    tested = gather_tests(candidate)
    outcome = compare_tests(gather_tests(baseline), tested)
    subject = tested.runs[0].result.run if tested.runs else None
    description = Description("compare", gpus=subject.machine.gpus if subject else ())
    ledger = Ledger(run_info(description))
    for event in (*outcome, RunEnded(at=0)):
        ledger.add(event)
    result = ledger.result()
    lines = list(change_lines(result.changes, verbose=verbose)) if result.changes else []

    async def record(runner: "Runner") -> None:
        print_lines(lines, stderr=flags.as_json)
        for event in outcome:
            runner.emit(event)

    if flags.out is not None:
        execute(RecordingPlan(description, record), flags, subject=subject)
    shown = [*lines, *map(finding_lines, result.findings)]
    _end(shown, result.verdict, result.reason, flags, comparisons=[], changes=result.changes)


def _end(
    lines: Iterable[Any], verdict: "Verdict", reason: str, flags: options.RunFlags, **more: object
) -> NoReturn:
    from ringcheck.model.run.events import FORMAT
    from ringcheck.model.run.verdict import exit_status
    from ringcheck.report.json import print_json
    from ringcheck.report.terminal import print_lines, verdict_line

    print_lines([*lines, verdict_line(verdict, reason)], stderr=flags.as_json)
    if flags.as_json:
        print_json({"format": FORMAT, "verdict": verdict, "reason": reason, **more})
    raise typer.Exit(exit_status(verdict, allow_empty=flags.allow_empty))
