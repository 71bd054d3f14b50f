"""A failure, and the other tests that may have a part in it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from ringcheck.suites.batches.backlog import Batch
from ringcheck.suites.batches.tally import Tally
from ringcheck.suites.following.watch import Results
from ringcheck.suites.suite import Outcome


@dataclass(frozen=True)
class Failure:
    tally: Tally
    id: str
    outcome: Outcome
    seed: int
    process: Sequence[str]  # itself and the tests that may have harmed it, in their order

    @classmethod
    def in_batch(cls, batch: Batch, results: Results, id: str) -> "Failure":
        framework = batch.tally.framework
        ran = [each for each, outcome in results.outcomes.items() if outcome.began or each == id]
        process = ran[: ran.index(id) + 1]
        if framework.in_python:  # it imports all files first, so one test stands for each later one
            later = {framework.group_of(each): each for each in results.tests}
            present = set(map(framework.group_of, process))
            process += (each for group, each in later.items() if group not in present)
        return cls(batch.tally, id, results.outcomes[id], batch.seed, process)

    @property
    def suspects(self) -> list[str]:
        return [id for id in self.process if id != self.id]

    @property
    def group(self) -> str | None:
        return self.tally.framework.group_of(self.id)

    @property
    def family(self) -> Sequence[str]:
        """The tests of its group as declared, unless it is alone there or has run like that."""
        suite, family = self.tally.suite, self.tally.groups.get(self.group or "", ())
        is_as_run = suite.order == "declared" and suite.batch == "suite"
        return () if is_as_run or len(family) < 2 else family

    def together_with(self, others: Sequence[str]) -> list[str]:
        wanted = {*others, self.id}
        return [id for id in self.process if id in wanted]


async def fewest(
    suspects: list[str], fails_with: Callable[[Sequence[str]], Awaitable[bool]]
) -> list[str]:
    """Leaves out ever smaller runs of the suspects, for as long as the failure stays."""
    size = len(suspects)
    while size > 1:
        size = (min(size, len(suspects)) + 1) // 2
        for chunk in [suspects[start : start + size] for start in range(0, len(suspects), size)]:
            left_out = set(chunk)
            rest = [id for id in suspects if id not in left_out]
            if rest and await fails_with(rest):
                suspects = rest
    return suspects
