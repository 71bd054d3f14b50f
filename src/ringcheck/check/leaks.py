"""Repeats a program to see whether some resource grows without end.

Caches and pools grow too, but stop. So growth counts only if it shows in each of several equal
stretches, and adds up to more than they would hold.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from ringcheck.check.failure import Failure
from ringcheck.check.session import Outcome, Session
from ringcheck.model.check.messages import Usage
from ringcheck.model.check.program import Program

STRETCHES = 4  # after one to warm up
# The first that grows is the cause: a thread has a stack, and the heap is mapped memory.
MIN_GROWTH = {
    "threads": 8,
    "descriptors": 8,
    "gpu": 16 << 20,
    "heap": 256 << 10,
    "mapped": 4 << 20,
}

_MAX_SECONDS = 10  # of one reading
# These never creep as memory does, so their growth is worth a longer look.
_MAX_LONG_SECONDS = 90
_MAX_SECONDS_FOR = dict.fromkeys(("threads", "descriptors", "gpu"), _MAX_LONG_SECONDS)
_WORTH_A_SECOND_LOOK, _MAX_SECOND_LOOKS = 0.25, 2
_GPU_PAGE_BYTES = 2 << 20
_MIN_IDLE_SECONDS, _MAX_IDLE_SECONDS = 0.5, 5
_SPARSE_ROUNDS = 64  # up to which growth in some stretches alone may be that of a rare leak
_FACTOR = 4


@dataclass(frozen=True)
class Reading:
    program: Program  # with the rounds that it ran last
    rounds: int  # in all
    failure: Failure | None = None
    is_unclear: bool = False  # something grew by enough, but not as a leak does


async def find_leak(session: Session, program: Program, min_seconds: float = 0) -> Reading:
    """Multiplies the rounds while there is doubt, and until a reading takes `min_seconds`."""
    total = second_looks = 0
    factor: float
    while True:
        keep = not program.renews_communicators
        outcome = await session.run(program, keep=keep, usage_samples=STRETCHES + 1)
        total += program.rounds * (STRETCHES + 1)
        if outcome.failures:  # a crash or a hang, which only repetition may have brought about
            return Reading(replace(program, rounds=total), total, outcome.failures[0])
        steady = _steady_growth(outcome, program.rounds)
        if not steady:
            factor = _factor_for_a_rare_leak(outcome, program.rounds, min_seconds)
        elif (shortfall := _shortfall(steady)) > 1:
            room = _MAX_SECONDS_FOR.get(steady.symptom, _MAX_SECONDS) / outcome.seconds
            factor = max(min(shortfall * 1.2, 4 * _FACTOR), 2) if shortfall < room else 0
        elif steady.symptom == "gpu" and await _gpu_is_busy(session, program, outcome):
            factor = 0
        else:
            return Reading(program, total, steady)
        # In a few rounds, one allocation that comes or goes late makes a leak look uneven.
        grown = _share_of_threshold(outcome)
        if not factor and grown >= _WORTH_A_SECOND_LOOK and second_looks < _MAX_SECOND_LOOKS:
            second_looks += 1
            factor = 2 if 2 * outcome.seconds < _MAX_LONG_SECONDS else 0
        if not factor:
            return Reading(program, total, is_unclear=grown >= 1)
        program = replace(program, rounds=int(program.rounds * factor))


def _shortfall(steady: Failure) -> float:
    """Returns how many times as many rounds it would take to reach the threshold."""
    return MIN_GROWTH[steady.symptom] / (steady.growth * steady.rounds * STRETCHES)


def _factor_for_a_rare_leak(outcome: Outcome, rounds: int, min_seconds: float) -> int:
    is_doubtful = rounds < _SPARSE_ROUNDS and _grew_at_all(outcome)
    is_quick = 100 * outcome.seconds < _MAX_SECONDS
    return _FACTOR if outcome.seconds * _FACTOR < min_seconds or (is_doubtful and is_quick) else 0


def _share_of_threshold(outcome: Outcome) -> float:
    """Returns the largest growth among the resources that never creep."""
    return max(
        sum(_steps(usage, resource)) / MIN_GROWTH[resource]
        for usage in outcome.usage.values()
        for resource in _MAX_SECONDS_FOR
    )


async def _gpu_is_busy(session: Session, program: Program, reading: Outcome) -> bool:
    """Returns whether GPU memory, which is read for the whole device, moves by another's doing.

    A leak of ours is about the same in each stretch, and stops when the calls do.
    """
    for usage in reading.usage.values():
        steps = _steps(usage, "gpu")
        if max(steps) - min(steps) > max(_GPU_PAGE_BYTES, max(steps) / 4):
            return True
    kept = () if program.renews_communicators else program.communicators
    idle = Program(ranks=program.ranks, communicators=kept)
    before = await session.run(idle, keep=True, usage_samples=1)
    await asyncio.sleep(min(max(reading.seconds, _MIN_IDLE_SECONDS), _MAX_IDLE_SECONDS))
    after = await session.run(idle, keep=True, usage_samples=1)
    return any(
        abs(usage[0].gpu - before.usage.get(ranks, usage)[0].gpu) > _GPU_PAGE_BYTES
        for ranks, usage in after.usage.items()
    )


def _steady_growth(outcome: Outcome, rounds: int) -> Failure | None:
    for resource in MIN_GROWTH:
        steps = {ranks: _steps(usage, resource) for ranks, usage in outcome.usage.items()}
        if growing := {
            ranks: sum(each) for ranks, each in steps.items() if 4 * min(each) > max(each) > 0
        }:
            guilty = tuple(rank for ranks in growing for rank in ranks)
            return Failure(
                resource, guilty, growth=max(growing.values()) / (STRETCHES * rounds), rounds=rounds
            )
    return None


def _grew_at_all(outcome: Outcome) -> bool:
    return any(
        sum(_steps(usage, resource)) > 0
        for usage in outcome.usage.values()
        for resource in MIN_GROWTH
    )


def _steps(usage: Sequence[Usage], resource: str) -> list[int]:
    return [
        getattr(after, resource) - getattr(before, resource) for before, after in pairwise(usage)
    ]
