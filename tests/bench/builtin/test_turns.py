"""Sides that take turns never measure at once, and see the same conditions."""

import asyncio

import pytest

from ringcheck.bench.builtin import turns
from ringcheck.bench.builtin.turns import Seat, Turns, rounds_for
from ringcheck.model.bench.engine import Core


def take_turns(*stages_of_sides, quits_after=None, **options):
    """Returns the stage and the side of each turn. The last side may quit in its n-th."""
    table, taken, busy = Turns(len(stages_of_sides), 1, is_a_trial=True, **options), [], []

    async def side(number, stages):
        seat, count = Seat(table, number), 0
        await seat.start_together()
        for stage in stages:
            async for _ in seat.take_turns((stage,)):
                assert not busy
                busy.append(number)
                await asyncio.sleep(0)
                taken.append((stage, busy.pop()))
                count += 1
                if number == table.sides - 1 and count == quits_after:
                    return table.leave(number)
        await seat.end_together()
        assert not busy
        return table.leave(number)

    async def all_sides():
        await asyncio.gather(*(side(*each) for each in enumerate(stages_of_sides)))

    asyncio.run(all_sides())
    return taken


def test_the_order_is_mirrored_and_each_side_leads_in_turn(monkeypatch):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", 3600)
    order = [side for _, side in take_turns([0], [0], [0])]
    blocks = [order[at : at + 6] for at in range(0, len(order), 6)]
    assert all(block == block[::-1] and set(block) == {0, 1, 2} for block in blocks)
    assert sorted(block[0] for block in blocks) == [0] * 5 + [1] * 5 + [2] * 5


@pytest.mark.parametrize(("rows", "rounds"), [(1, 100), (8, 100), (16, 50), (500, 30)])
def test_a_short_sweep_gets_more_rounds(monkeypatch, rows, rounds):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", 3600)
    assert take_turns([0], [0], rounds=rounds_for(rows)).count((0, 1)) == rounds


def test_slow_rows_get_one_mirrored_pair_of_rounds(monkeypatch):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", -1)
    assert [side for _, side in take_turns([0, 1], [0, 1])] == [1, 0, 0, 1, 0, 1, 1, 0]


def test_a_side_that_lacks_a_row_falls_in_again_at_the_next(monkeypatch):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", -1)
    taken = take_turns([0, 1, 2, 3], [0, 2])
    assert [stage for stage, _ in taken] == [0] * 4 + [1] * 2 + [2] * 4 + [3] * 2


def test_the_others_go_on_when_a_side_fails(monkeypatch):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", -1)
    assert take_turns([0, 1], [0, 1], quits_after=1) == [(0, 1), (0, 0), (0, 0), (1, 0), (1, 0)]


@pytest.mark.parametrize(("seconds", "count"), [(-1, 2), (3600, 30)])
def test_each_side_learns_which_turn_is_its_last(monkeypatch, seconds, count):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", seconds)
    table = Turns(2, 1, is_a_trial=True)

    async def side(number):
        seat = Seat(table, number)
        return [last for row in (0, 1) async for last in seat.take_turns((row,))]

    async def both():
        return await asyncio.gather(side(0), side(1))

    assert asyncio.run(both()) == [([False] * (count - 1) + [True]) * 2] * 2


def typical_times(*bursts_of_sides):
    """A side leaves when its bursts run out."""
    table = Turns(len(bursts_of_sides), 5, is_a_trial=True)  # which gives six rounds

    async def side(number, bursts):
        seat, left = Seat(table, number), list(bursts)
        async for _ in seat.take_turns((0,)):
            if not left:
                return table.leave(number)
            seat.note(False, left.pop(0))
        return seat.typical_seconds(False)

    async def all_sides():
        return await asyncio.gather(*(side(*each) for each in enumerate(bursts_of_sides)))

    return asyncio.run(all_sides())


@pytest.mark.parametrize("slowdown", [1, 1.03])
def test_a_machine_with_two_speeds_does_not_tell_in_the_ratio(monkeypatch, slowdown):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", 3600)
    # The sides' own medians are 40 and 60.
    old, new = [40, 40, 40, 40, 60, 60], [40, 40, 60, 60, 60, 60]
    before, after = typical_times(old, [time * slowdown for time in new])
    assert after / before == pytest.approx(slowdown)
    assert 40 <= before <= 60


def test_a_steady_side_keeps_its_time_beside_one_that_is_erratic_or_fails(monkeypatch):
    monkeypatch.setattr(turns, "_SECONDS_PER_SIDE", 3600)
    steady = [10] * 6
    assert typical_times(steady, [10, 20, 300, 300, 900, 5000]) == pytest.approx([10, 300])
    assert typical_times(steady, [99, 99]) == [10, None]
    assert typical_times([0] * 6, [0] * 6) == [0, 0]


def test_ranks_that_shared_a_core_are_not_followed():
    seat = Seat(Turns(2, 1, is_a_trial=True), 0)
    on_two_hosts = [Core(3, surroundings=1), Core(3, surroundings=2)]
    seat.leave_cores(on_two_hosts)
    assert seat.turns.cores == on_two_hosts
    seat.leave_cores([Core(3, surroundings=1), Core(3, surroundings=1)])
    assert not seat.turns.cores
