"""`ringcheck bench --against`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringcheck.cli.compare_options import BlockFlags, CriteriaFlags

if TYPE_CHECKING:
    from ringcheck.bench.request import Bench, BenchRequest
    from ringcheck.experiments.against import AgainstPlan
    from ringcheck.host.gpus.inventory import GpuInventory


@dataclass(frozen=True, kw_only=True)
class AgainstFlags:
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE_OR_DIR", help="Compare with this library, launched in turns."),
    ] = None
    blocks: BlockFlags

    def plan(
        self,
        candidate: "Bench",
        request: "BenchRequest",
        inventory: "GpuInventory",
        criteria: CriteriaFlags,
    ) -> "AgainstPlan | None":
        if self.against is None:
            return None
        from ringcheck.experiments.against import AgainstPlan, prepare_baseline

        baseline = prepare_baseline(self.against.expanduser(), candidate, request, inventory)
        blocks = self.blocks
        return AgainstPlan(baseline, candidate, criteria.resolve(), blocks.launches, blocks.seed)
