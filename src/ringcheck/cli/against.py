"""`ringcheck bench --against`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringcheck.cli.compare_options import BlockOptions, CriteriaOptions
from ringcheck.model.errors import UsageError

if TYPE_CHECKING:
    from ringcheck.bench.request import Bench, BenchRequest
    from ringcheck.experiments.against import AgainstPlan
    from ringcheck.host.gpus import GpuInventory


@dataclass(frozen=True, kw_only=True)
class AgainstOptions:
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_DIR", help="A baseline library: launch both in turns, compare."
        ),
    ] = None
    blocks: BlockOptions

    def plan(
        self,
        candidate: "Bench",
        request: "BenchRequest",
        inventory: "GpuInventory",
        criteria: CriteriaOptions,
    ) -> "AgainstPlan | None":
        if self.against is None:
            return None
        from ringcheck.bench.request import prepare
        from ringcheck.experiments.against import AgainstPlan

        old = replace(
            request,
            matrix=replace(request.matrix, floors=()),  # they are for the candidate
            choice=replace(request.choice, engine=candidate.setup.engine),
            launch=replace(request.launch, library=self.against.expanduser()),
        )
        try:
            baseline = prepare(old, inventory)
        except UsageError as error:
            raise UsageError(str(error).replace("--library", "--against")) from None
        blocks = self.blocks
        return AgainstPlan(baseline, candidate, criteria.resolve(), blocks.launches, blocks.seed)
