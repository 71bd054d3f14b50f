"""The real plan and its verdicts, over fleets that are simulated."""

import asyncio
from dataclasses import dataclass, field
from itertools import combinations
from types import SimpleNamespace

import pytest

from ringcheck.analysis.fleet_rounds import max_rounds
from ringcheck.experiments.nodes.plan import NodesPlan
from ringcheck.model.launch.placement import Placement
from ringcheck.model.run.fleet import FleetLaunch, Standards
from ringcheck.report.html import render_html
from support.plans import run_work


@dataclass
class World:
    """`faults` gives a bandwidth or an ending for hosts and pairs, or a list of them in turn."""

    hosts: tuple
    faults: dict
    busy: set = field(default_factory=set)
    measured = "a simulation"
    pair = SimpleNamespace(setup=SimpleNamespace(placement=Placement(2)))

    async def examine(self, suspects, good):
        return []

    async def run(self, runner, hosts, round, worker):
        assert self.busy.isdisjoint(hosts)
        self.busy.update(hosts)
        outcome = await self.outcome(hosts)
        self.busy.difference_update(hosts)
        if isinstance(outcome, str):
            return FleetLaunch(hosts=hosts, round=round, ending=outcome, reason=outcome)
        return FleetLaunch(hosts=hosts, round=round, ending="ran", busbw=outcome)

    async def outcome(self, hosts):
        await asyncio.sleep(0)
        keys = ["+".join(sorted(hosts)), *(f"{host}+*" for host in hosts if hosts[1:])]
        fault = next((self.faults[key] for key in keys if key in self.faults), 100)
        return (fault.pop(0) if fault else 100) if isinstance(fault, list) else fault


def check(size, faults, all_pairs=False, world=World, **standards):
    hosts = tuple(f"n{index}" for index in range(size))
    plan = NodesPlan(world(hosts, faults), Standards(**standards), all_pairs, parallel=16)
    return run_work(plan.run, "nodes")


def not_good(result):
    found = {v.host: v.status for v in result.fleet.hosts if v.status != "good"}
    return found | {"+".join(link.hosts): link.status for link in result.fleet.links}


def test_each_kind_of_fault_is_told_apart():
    faults = {"n1": "cannot_start", "n2": 70, "n4+*": 70, "n6+*": "hangs", "n9+*": "wrong_values"}
    result = check(16, {**faults, "n12+n13": 50})
    assert not_good(result) == {
        "n1": "cannot_start",
        "n2": "slow",
        "n4": "slow",
        "n6": "hangs",
        "n9": "wrong_values",
        "n12+n13": "slow",
    }
    assert result.verdict == "failed"
    assert result.fleet.rounds <= 6


@pytest.mark.parametrize("size", [3, 4, 5, 6, 7])
def test_slow_hosts_are_found_wherever_they_stand_in_a_small_fleet(size):
    for slow in (*combinations(range(size), 1), *combinations(range(size), 2 if size > 3 else 0)):
        result = check(size, {f"n{index}+*": 75 for index in slow})
        assert not_good(result) == {f"n{index}": "slow" for index in slow}


def test_a_good_fleet_passes_in_three_rounds():
    result = check(64, {})
    assert (result.verdict, result.fleet.rounds) == ("passed", 3)
    assert result.reason == "all 64 hosts are good; a typical pair reaches 100.00 GB/s"


def test_rounds_are_bounded_where_few_hosts_are_good():
    result = check(64, {f"n{index}+*": "fails" for index in range(2, 64)})
    assert result.fleet.rounds <= max_rounds(64) == 12
    assert set(not_good(result).values()) == {"fails", "unclear"}
    assert not {"n0", "n1"} & not_good(result).keys()


def test_only_a_floor_catches_a_fleet_that_is_slow_all_over():
    result = check(8, {}, floor=150)
    assert list(not_good(result).values()) == ["slow"] * 8
    assert result.reason == "a typical pair reaches 100.00 GB/s, below the floor of 150 GB/s"
    assert check(8, {}, floor_alone=150).verdict == "failed"
    assert check(8, {}, floor=90, floor_alone=90).verdict == "passed"


def test_of_two_hosts_neither_is_blamed():
    result = check(2, {"n1+*": 50}, floor=90)
    assert (result.verdict, not_good(result)) == ("failed", {"n0": "unclear", "n1": "unclear"})
    assert "cannot tell whether n1, the link or n0" in result.fleet.hosts[0].reason
    assert "give a --floor" in check(2, {"n1+*": 50}).reason


def test_a_passing_hiccup_blames_nobody_but_a_wrong_value_never_passes():
    result = check(8, {"n0": [60], "n2+n3": [60], "n4+n5": ["hangs"]})
    assert (result.verdict, [f.code for f in result.findings]) == ("passed", ["failed_once"])
    result = check(8, {"n2+n3": ["wrong_values"]})
    assert (result.verdict, not_good(result)) == ("failed", {"n2": "unclear", "n3": "unclear"})


def test_a_host_that_was_not_tested_denies_the_pass():
    result = check(4, {"n3": "busy"})
    assert (result.verdict, not_good(result)) == ("no_verdict", {"n3": "untested"})


def test_a_dead_host_does_not_hold_up_the_rest():
    class Stalling(World):
        paired = None

        async def outcome(self, hosts):
            self.paired = self.paired or asyncio.Event()
            if hosts == ("n0",):
                await self.paired.wait()
                return "cannot_start"
            if hosts[1:]:
                self.paired.set()
            return await super().outcome(hosts)

    assert not_good(check(6, {}, world=Stalling)) == {"n0": "cannot_start"}


@pytest.mark.parametrize("size", [8, 9])
def test_all_pairs_finds_a_link_between_far_hosts(size):
    assert not not_good(check(size, {"n0+n6": 50}))
    result = check(size, {"n0+n6": 50, "n3+*": "hangs"}, all_pairs=True)
    assert not_good(result) == {"n0+n6": "slow", "n3": "hangs"}
    pairs = {frozenset(launch.hosts) for launch in result.fleet.launches if launch.hosts[1:]}
    assert sum("n3" not in pair for pair in pairs) == (size - 1) * (size - 2) // 2
    assert sum("n3" in pair for pair in pairs) <= 3


def test_the_heat_map_of_a_large_fleet_stays_small():
    page = render_html(check(256, {"n100+*": 70})).decode()
    assert page.count('<i class="passed" style="--depth') == 255
    assert page.count('GB/s">70') == 4  # two partners, on both sides of the diagonal
    assert len(page) < 200_000


def test_all_pairs_does_not_pass_over_a_pair_that_was_never_granted():
    result = check(6, {"n1+n4": "busy"}, all_pairs=True)
    assert (result.verdict, "n1 + n4" in result.reason) == ("no_verdict", True)
