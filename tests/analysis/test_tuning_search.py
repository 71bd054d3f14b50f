"""The search over simulated surfaces, and the rules that come of it."""

import asyncio
import math
import random
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from ringcheck.analysis.tuning_rules import MAX_BYTES, fallback_rules, rule_at, rules_for
from ringcheck.analysis.tuning_search import Space, search
from ringcheck.formats.tuner import read_tuning_log, render_tuner_file, setting_of
from ringcheck.model.bench.benchmarks import Choice
from ringcheck.model.run.tuning import DEFAULT, PROTOCOLS, Rule, Setting, Tuning
from support.logs import recorded

SIZES = [1 << power for power in range(16, 24)]
METHODS = [Setting(a, p) for a in ("Ring", "Tree") for p in PROTOCOLS]
SPACE = Space("all_reduce", METHODS, [1, 2, 4, 8, 32], 16, dict.fromkeys(SIZES, METHODS[0]))


class Lab:
    def __init__(self, truth, budget=math.inf):
        self.truth, self.budget, self.launched = truth, budget, []
        self.noise = random.Random(0).gauss

    async def time(self, setting, *, final=False):
        self.launched.append(setting)
        if self.truth(setting, SIZES[0], final) is None:
            return None
        return {size: self.truth(setting, size, final) + self.noise(0, 0.01) for size in SIZES}

    takes_turns = False

    async def time_together(self, settings):
        return {setting: await self.time(setting, final=True) for setting in settings}

    def launches_left(self):
        return self.budget - len(self.launched)

    def search(self):
        return asyncio.run(search(SPACE, self))


def planted(setting, size, _final):
    if (setting.algorithm, setting.protocol) == ("Tree", "LL") and size in SIZES[2:5]:
        return -0.3 + 0.1 * abs(math.log2((setting.channels or 16) / 4))
    return 0 if setting in (DEFAULT, METHODS[0]) else 0.4


def test_a_planted_winner_is_found_and_losers_get_one_launch():
    lab = Lab(planted)
    tuned = lab.search()
    [band] = tuned.bands
    assert (band.setting, band.first_bytes, band.last_bytes) == (
        Setting("Tree", "LL", 4),
        SIZES[2],
        SIZES[4],
    )
    assert band.low < math.exp(-0.3) < band.high
    assert (tuned.single, tuned.complete, tuned.launches) == (None, True, len(lab.launched))
    assert {s for s in lab.launched if lab.launched.count(s) > 1} == {DEFAULT, band.setting}


def test_luck_in_screening_wins_nothing():
    lab = Lab(lambda setting, _size, final: -0.3 if setting == METHODS[3] and not final else 0)
    tuned = lab.search()
    assert lab.launched.count(METHODS[3]) > 1
    assert (tuned.bands, tuned.single, tuned.complete) == ((), None, True)


def test_a_finalist_that_fails_later_is_dropped():
    def truth(setting, size, final):
        return None if final and setting != DEFAULT else planted(setting, size, final)

    assert Lab(truth).search().bands == ()


def test_the_default_is_not_best_where_nothing_else_ran():
    tuned = Lab(lambda setting, *_: 0 if setting == DEFAULT else None).search()
    assert (tuned.tried, tuned.complete) == ((), False)


def test_one_setting_for_all_sizes():
    tuned = Lab(lambda setting, *_: -0.2 if setting == Setting(channels=32) else 0).search()
    assert tuned.single.setting.variables == {
        "NCCL_MIN_NCHANNELS": "32",
        "NCCL_MAX_NCHANNELS": "32",
    }


def test_the_budget_holds_and_leaves_room_to_confirm():
    for budget in range(1, 25):
        lab = Lab(planted, budget)
        tuned = lab.search()
        assert len(lab.launched) <= budget
        assert tuned.bands or budget < 14
        assert not tuned.complete or tuned.bands[0].setting.channels == 4


_SETTINGS = st.builds(
    Setting, st.sampled_from(("Ring", "NVLS")), st.sampled_from(PROTOCOLS), st.integers(1, 16)
)
_CHOICES = st.dictionaries(st.integers(1, 1 << 32) | st.integers(1, 20), _SETTINGS, min_size=1)


@given(usual=_CHOICES, winners=_CHOICES)
def test_rules_cover_every_size_once_and_keep_each_winner(usual, winners):
    rules = rules_for("reduce", usual, sorted(winners), winners, 16)
    assert (rules[0].min_bytes, rules[-1].max_bytes) == (0, MAX_BYTES)
    assert all(a.min_bytes <= a.max_bytes == b.min_bytes - 1 for a, b in pairwise(rules))
    assert all(rule_at(rules, "reduce", size).setting == winners[size] for size in winners)
    assert rules[-1].setting.protocol == "Simple"


def test_a_choice_for_small_messages_does_not_reach_large_ones():
    small = Setting("Ring", "LL", 1)
    rules = rules_for("reduce", {1024: small}, [1024], {}, 16)
    assert [rule.setting for rule in rules] == [small, Setting("Ring", "Simple", 16)]


def test_the_file_spells_names_as_the_plugin_does():
    used = setting_of(Choice("reduce_scatter", 8, "NVLS_TREE", "SIMPLE", 16))
    rules = (Rule("reduce_scatter", 0, 9, used, 2, 16), *fallback_rules(8))
    lines = render_tuner_file(Tuning(summary="", collectives=(), rules=rules)).decode().splitlines()
    assert "reducescatter,0,9,nvls_tree,simple,16,2,16" in lines
    assert max(map(len, lines)) < 255
    anywhere = {line.split(",")[0] for line in lines if f",0,{MAX_BYTES},ring,simple,8,-1" in line}
    assert anywhere == {"allreduce", "allgather", "reducescatter", "broadcast", "reduce"}


def test_a_real_cost_table_shows_what_is_turned_off():
    enabled = read_tuning_log(recorded("perf/tagged.log").splitlines()).enabled
    assert enabled["all_reduce"] == {m for m in METHODS if m.protocol != "LL128"}
    assert Setting("PAT", "Simple") in enabled["all_gather"]
