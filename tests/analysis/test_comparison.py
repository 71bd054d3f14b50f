import math
from collections import Counter

import pytest
from scipy import stats

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.intervals import estimate
from ringcheck.experiments.schedule import balanced_blocks
from ringcheck.model.bench.benchmarks import Choice, Timing
from ringcheck.model.bench.comparison import Criteria, Difference, Side, format_percent
from ringcheck.model.run.cases import Case
from ringcheck.model.run.verdict import judge
from ringcheck.report.comparison import comparison_lines
from support.experiments import SIZES, launches

BEFORE = [1.0, 1.3, 0.8, 1.1, 0.95, 1.2]
AFTER = [1.4, 1.5, 1.1, 1.9, 1.2, 1.45]


def compare(before, after, paired=False, **criteria):
    sides = Side(name="old", launches=before), Side(name="new", launches=after)
    return compare_sides(*sides, Criteria(**criteria), paired=paired)


def changes(comparison):
    return [(c.shift, c.first_bytes, c.last_bytes) for c in comparison.curves[0].changes]


@pytest.mark.parametrize(
    ("after", "paired", "peer", "slack"),
    [
        (AFTER, True, stats.ttest_rel(AFTER, BEFORE), 1e-9),
        (AFTER, False, stats.ttest_ind(AFTER, BEFORE, equal_var=False), 0.02),
        (AFTER[:2], True, stats.ttest_ind(AFTER[:2], BEFORE), 1e-9),
        (AFTER[:1], False, stats.ttest_ind(AFTER[:1], BEFORE), 1e-9),
    ],
)
def test_intervals_agree_with_scipy(after, paired, peer, slack):
    ours, (low, high) = estimate(BEFORE, after, paired), peer.confidence_interval(0.95)
    assert ours.shift == pytest.approx((low + high) / 2)
    assert ours.reach(0.025) == pytest.approx((high - low) / 2, rel=slack)


def test_a_band_and_a_cliff_are_told_apart_and_a_gain_hides_neither():
    slower = {SIZES[0]: 1.2, SIZES[2]: 0.5} | dict.fromkeys(SIZES[4:7], 1.06)
    found = compare(launches(10, seed=1), launches(10, seed=2, slower=slower))
    assert changes(found) == [
        ("slower", SIZES[0], SIZES[0]),
        ("faster", SIZES[2], SIZES[2]),
        ("slower", SIZES[4], SIZES[6]),
    ]
    assert found.verdict == "failed"
    assert "at 1 KiB, out of place; 1 more slowdown" in found.reason
    assert all(size.low < slower.get(size.bytes, 1) < size.high for size in found.curves[0].sizes)


def test_a_band_shows_what_no_single_size_can():
    slower = dict.fromkeys(SIZES[2:7], 1.05)
    found = compare(
        launches(10, seed=1, noise=0.03), launches(10, seed=20, noise=0.03, slower=slower)
    )
    assert all(size.low < 1.02 for size in found.curves[0].sizes)
    assert found.verdict == "failed"


def test_a_slowdown_within_the_margin_passes():
    sides = launches(10, seed=1), launches(10, seed=2, slower=dict.fromkeys(SIZES, 1.015))
    assert compare(*sides).verdict == "passed"
    assert compare(*sides, margin=0).verdict == "failed"


def test_the_detectable_slowdown_is_where_detection_begins():
    before, same = launches(6, seed=1, noise=0.02), launches(6, seed=2, noise=0.02)
    size = compare(before, same).curves[0].sizes[3]
    for step, verdict in ((1.001, "failed"), (0.999, "passed")):
        slower = {size.bytes: (1 + size.detectable) / size.ratio * step}
        assert compare(before, launches(6, seed=2, noise=0.02, slower=slower)).verdict == verdict


def test_a_pass_says_what_it_could_have_shown_and_by_which_test():
    noisy = compare(launches(5, seed=1, noise=0.1), launches(5, seed=2, noise=0.1), paired=True)
    least = min(size.detectable for size in noisy.curves[0].sizes)
    assert f"is {format_percent(least)} at the steadiest size" in noisy.reason
    assert ("says little" in noisy.reason, noisy.method) == (True, "paired")
    assert compare(launches(2, seed=1), launches(2, seed=2), paired=True).method == "unpaired"


def test_sensitivity_denies_noisy_data_a_pass_but_not_a_failure():
    before = launches(5, seed=1, noise=0.05)
    same, slow = (launches(5, seed=2, noise=0.05, slower={1024: f}) for f in (1, 3))
    assert compare(before, same).verdict == "passed"
    assert compare(before, same, sensitivity=0.05).verdict == "no_verdict"
    assert compare(before, slow, sensitivity=0.05).verdict == "failed"


def test_cycles_do_not_count_as_launches():
    sides = launches(1, seed=1, cycles=50), launches(1, seed=2, cycles=50, slower={1024: 1.1})
    found = compare(*sides)
    assert (found.verdict, found.detectable) == ("no_verdict", None)
    assert found.curves[0].sizes[0].ratio == pytest.approx(1.1, rel=0.02)
    assert compare(*sides, tolerance=0.05).verdict == "failed"
    assert compare(*sides, tolerance=0.15).verdict == "passed"


def test_one_launch_against_a_history_keeps_its_false_alarm_rate():
    def alarm(seed):
        history, new = launches(6, seed=seed, noise=0.05), launches(1, seed=-seed, noise=0.05)
        return compare(history, new, margin=0).verdict == "failed"

    assert sum(map(alarm, range(1, 301))) <= 15
    assert compare(launches(6, seed=1), launches(1, seed=2, slower={1024: 1.2})).verdict == "failed"


def test_launches_without_any_noise_give_finite_figures():
    before, after = launches(1, seed=1) * 4, launches(1, seed=1, slower={1024: 1.1}) * 4
    found = compare(before, after)
    assert changes(found) == [("slower", 1024, 1024)]
    assert math.isclose(found.detectable, 0.02)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("ranks", {}, {"ranks": 8}),
        ("GPUs", {"devices": ("H100",)}, {"devices": ("H200",)}),
        ("hosts", {"hosts": ("a",)}, {"hosts": ("a", "b")}),
        ("one GPU shared", {"shared_gpu": False}, {"shared_gpu": True}),
        ("graph launches", *({"timing": Timing(graph_launches=n)} for n in (0, 4))),
        ("rank's time", *({"timing": Timing(rank_time=t)} for t in ("average", "slowest"))),
    ],
)
def test_sides_that_were_not_measured_alike_get_no_verdict(name, old, new):
    before, after = launches(5, seed=1, **old), launches(5, seed=2, slower={1024: 2}, **new)
    for criteria in ({}, {"tolerance": 0.05}):
        found = compare(before, after, **criteria)
        assert found.verdict == "no_verdict"
        assert f"({name}: " in found.reason


def test_sizes_that_one_side_lacks_are_said():
    found = compare(launches(5, seed=1), launches(5, seed=2, sizes=SIZES[:-1]))
    assert found.notes == ("only the baseline has all_reduce_float_sum on 4 ranks at 128 KiB",)
    assert (found.verdict, len(found.curves[0].sizes)) == ("passed", 7)
    assert "not compared" in found.reason
    assert compare(launches(5, seed=1), launches(5, seed=2, sizes=(8,))).verdict == "no_verdict"


@pytest.mark.parametrize("verdict", ["wrong", "truncated", "failed"])
def test_a_broken_candidate_fails_however_fast_and_few(verdict):
    assert compare(launches(1, seed=1), launches(1, seed=2, verdict=verdict)).verdict == "failed"


def test_wrong_values_are_no_baseline():
    found = compare(launches(5, seed=1, verdict="wrong"), launches(5, seed=2))
    assert found.verdict == "no_verdict"
    assert "wrong values" in found.reason


def test_what_differs_stands_beside_the_change_as_plain_text():
    def side(seed, channels, protocol, variables):
        return Side(
            name="[bold]x\x1b[31m",
            launches=launches(4, seed=seed),
            facts={"coll channels": channels, f"known only to {seed}": "x"},
            variables=variables,
            choices=(Choice("all_reduce", 1024, "Ring", protocol, 2),),
        )

    sides = side(1, "16", "Simple", {}), side(2, "4", "LL", {"NCCL_PROTO": "LL"})
    found = compare_sides(*sides, Criteria())
    assert found.differences == (
        Difference("coll channels", "16", "4"),
        Difference("NCCL_PROTO", None, "LL"),
    )
    text = "\n".join(line.plain for line in comparison_lines(found))
    assert "Ring/Simple, 2 channels -> Ring/LL, 2 channels" in text
    assert "differs NCCL_PROTO: unset -> LL" in text
    assert text.startswith("[bold]x against")


def test_a_run_takes_the_verdict_of_its_comparisons():
    passed = [Case(id="a", suite="s", status="passed")]
    failed = [Case(id="a", suite="s", status="failed")]
    good = compare(launches(4, seed=1), launches(4, seed=2))
    unsure = compare(launches(1, seed=1), launches(1, seed=2))
    bad = compare(launches(4, seed=1), launches(4, seed=2, slower={1024: 2}))
    assert judge(passed, [], [], [good, unsure]) == ("no_verdict", unsure.reason)
    assert judge(passed, [], [], [unsure, bad]) == ("failed", bad.reason)
    assert judge(failed, [], [], [good])[0] == "failed"
    assert judge([], [], [], [good])[0] == "no_verdict"


@pytest.mark.parametrize("sides", ["ab", "abcdef"])
def test_blocks_are_seeded_and_balanced(sides):
    blocks = balanced_blocks(sides, 10, seed=3)
    assert blocks == balanced_blocks(sides, 10, seed=3) != balanced_blocks(sides, 10, seed=4)
    assert all(sorted(block) == list(sides) for block in blocks)
    moments = Counter()
    for moment, side in enumerate(side for block in blocks for side in block):
        moments[side] += moment
    assert len(set(moments.values())) == 1
