"""`bench --baseline`: the options, and the gate that they put behind a plan."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringcheck.cli.compare_options import CriteriaFlags
from ringcheck.cli.publish_options import PublishFlags
from ringcheck.model.errors import UsageError

if TYPE_CHECKING:
    from ringcheck.model.run.result import RunResult
    from ringcheck.runner.plan import Plan

LAST_GOOD = "last-good"


@dataclass(frozen=True, kw_only=True)
class BaselineFlags:
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="last-good|RUN",
            help="Fail if slower than the last good runs, or than a run id or directory.",
        ),
    ] = None

    def gated(self, plan: "Plan", criteria: CriteriaFlags, publish: PublishFlags) -> "Plan":
        """Called before the work, so that a mistake in the baseline's name costs no run."""
        if not self.baseline:
            return plan
        from ringcheck.cli.senders import results_api
        from ringcheck.experiments.gated import GatedPlan
        from ringcheck.publish.results_gate import Gate

        last_good = self.baseline.strip().lower().replace("_", "-") == LAST_GOOD
        named = None if last_good else _named_run(self.baseline)
        return GatedPlan(plan, Gate(named, results_api(publish), criteria.resolve()))


def _named_run(name: str) -> "RunResult":
    from ringcheck.formats.record import load_run
    from ringcheck.runner.directory import DEFAULT_PARENT
    from ringcheck.store.runs import NoSuchRun, load_stored_run
    from ringcheck.store.series import is_a_measure

    path = Path(name).expanduser()
    folders = [folder for folder in (path, DEFAULT_PARENT / path) if folder.is_dir()]
    try:
        result = load_run(folders[0]) if folders else load_stored_run(name)
    except NoSuchRun:
        raise UsageError(
            f"--baseline takes {LAST_GOOD}, a run directory, or an id that `ringcheck history` "
            f"lists, not {name!r}; `ringcheck history import` makes a run of a log"
        ) from None
    if result.verdict != "passed":
        raise UsageError(f"--baseline: {name!r} did not pass; choose a run that did")
    if not any(is_a_measure(b) and b.variant is None for b in result.benchmarks):
        raise UsageError(f"--baseline: {name!r} has no benchmark on GPUs of its own")
    return result
