"""One way in which one run of a program went wrong."""

from dataclasses import dataclass

from ringcheck.bench.builtin.engine import ReportedError
from ringcheck.model.check.messages import Damage, Usage
from ringcheck.runner.rank_group import RankError

_CODES = {"output": "wrong_values", "barrier": "broken_barrier"}


@dataclass(frozen=True)
class Failure:
    symptom: str  # the role of damaged memory, the kind of a `RankError`, or a resource that grows
    ranks: tuple[int, ...]
    damage: Damage | None = None
    error: RankError | None = None  # which has ended the launch
    growth: float = 0  # in each round
    rounds: int = 0  # that it takes to see the growth

    @property
    def is_leak(self) -> bool:
        return self.symptom in Usage._fields

    @property
    def step(self) -> int | None:
        """The step in which it happened, where a rank has lived to say so."""
        if isinstance(self.error, ReportedError):
            return self.error.report.step
        return self.damage.step if self.damage else None

    @property
    def code(self) -> str:
        """The code of its finding."""
        if self.error:
            return self.error.finding.code
        return "leak" if self.is_leak else _CODES.get(self.symptom, "stray_write")
