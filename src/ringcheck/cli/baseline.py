"""`bench --baseline`: the options, and the gate that they put behind a plan."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from ringcheck.cli.compare_options import CriteriaFlags
from ringcheck.cli.publish_options import PublishFlags

if TYPE_CHECKING:
    from ringcheck.runner.plan import Plan


@dataclass(frozen=True, kw_only=True)
class BaselineFlags:
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="last-good|RUN",
            help="Fail if slower than the last good runs, or than a run id, directory or log.",
        ),
    ] = None

    def gated(self, plan: "Plan", criteria: CriteriaFlags, publish: PublishFlags) -> "Plan":
        """Called before the work, so that a mistake in the baseline's name costs no run."""
        if not self.baseline:
            return plan
        from ringcheck.cli.senders import results_api
        from ringcheck.experiments.gated import GatedPlan
        from ringcheck.results.gate.baseline import Gate, find_named_baseline

        named = find_named_baseline(self.baseline)
        return GatedPlan(plan, Gate(named, results_api(publish), criteria.resolve()))
