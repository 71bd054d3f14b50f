"""What more launches should measure, and what noise leaves unjudged."""

import pytest

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.stopping import SHARE_PER_LOOK, share_of_last_look, undecided_rows
from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row
from ringcheck.model.bench.comparison import Criteria, Side
from ringcheck.report.comparison import blind_lines, difference_lines, mode_lines


def side(times_by_size, **more):
    launches = (
        Benchmark(
            collective="all_reduce",
            ranks=2,
            verdict="ok",
            rows=tuple(
                Row(size, "float", "sum", 0, Measurement(times[number], None, None, 0), None)
                for size, times in times_by_size.items()
            ),
        )
        for number in range(8)
    )
    return Side(name="", launches=tuple(launches), **more)


def noisy(noise, ratio=1):
    return [ratio * (1 + noise * sign) for sign in (1, -1) * 4]


def compared(candidate, share=1, **criteria):
    baseline = side(dict.fromkeys(candidate, noisy(0)))
    return compare_sides(
        baseline, side(candidate), Criteria(**criteria), paired=True, risk_share=share
    )


def undecided(candidate, **criteria):
    return sorted(
        size for _, size in undecided_rows(compared(candidate, SHARE_PER_LOOK, **criteria))
    )


def test_only_sizes_that_could_hide_a_small_slowdown_are_measured_again():
    candidate = {1: noisy(0.001), 2: noisy(0.03), 4: noisy(0.03, 0.8), 8: noisy(0.004, 1.026)}
    assert undecided(candidate) == [2, 8]
    assert undecided(candidate, sensitivity=0.2) == []
    assert undecided(candidate, sensitivity=0.05) == [2, 4]


def test_a_slowdown_that_is_shown_decides_everything():
    assert undecided({1: noisy(0.001, 1.1), 2: noisy(0.3)}) == []


def test_more_looks_need_more_evidence():
    candidate = {1: noisy(0.02, 1.045)}
    assert [compared(candidate, share).verdict for share in (1, SHARE_PER_LOOK)] == [
        "failed",
        "passed",
    ]


def test_the_last_look_takes_the_risk_that_earlier_ones_left():
    shares = {launches: share_of_last_look(launches) * 12 for launches in (4, 5, 6, 14, 128)}
    assert shares == pytest.approx({4: 12, 5: 11, 6: 11, 14: 8, 128: 2})


def test_a_blind_size_is_listed_and_most_deny_the_verdict():
    some = compared({1: noisy(0.001), 2: noisy(0.001), 4: noisy(0.5)})
    assert some.verdict == "passed"
    assert [size.shift for size in some.sizes] == ["unchanged", "unchanged", "unjudged"]
    assert "not even 50% could have been shown in 1 of 3 measurements" in some.reason
    assert blind_lines(some) == ["all_reduce_float_sum, out of place, 2 ranks: too noisy at 4 B"]
    most = {1: noisy(0.001), 2: noisy(0.5), 4: noisy(0.5)}
    assert compared(most).verdict == "no_verdict"
    assert compared(most, sensitivity=5).verdict == "passed"
    assert compared({**most, 1: noisy(0.5, 30)}).verdict == "failed"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([1] * 8, [2] * 7 + [3000], "no_verdict"),
        ([1] * 7 + [3000], [2] * 8, "no_verdict"),
        ([1] * 8, [2] * 6 + [1, 3000], "no_verdict"),
        ([1] * 8, [1] * 7 + [3000], "passed"),  # one stall
        ([1] * 5 + [2] * 3, [2] * 5 + [1] * 3, "passed"),  # both sides have the same two modes
    ],
)
def test_a_blind_size_that_looks_far_slower_denies_the_pass(before, after, verdict):
    sides = (side({1: noisy(0.001), 2: noisy(0.001), 4: times}) for times in (before, after))
    found = compare_sides(*sides, Criteria(), paired=True)
    assert (found.verdict, found.sizes[-1].is_blind) == (verdict, True)
    said = "at 4 B, but the candidate's typical launch is 100% slower"
    assert (said in found.reason) == (verdict == "no_verdict")


def test_two_modes_are_told_from_plain_noise():
    found = compared({1: noisy(0.2, 10), 2: [10 + number for number in range(8)]})
    [line] = mode_lines(found)
    assert line.endswith("at 1 B, launches of the candidate take either 8.00 or 12.00 us")


@pytest.mark.parametrize(("digest", "lines"), [("a", 0), ("b", 1)])
def test_identical_files_at_two_paths_do_not_differ(digest, lines):
    old, new = (
        side(
            {1: noisy(0)},
            facts={"library": f"{path} (sha256 {build})"},
            builds=frozenset({build}),
            variables={"LD_PRELOAD": path},
        )
        for path, build in (("/old/lib.so", "a"), ("/new/lib.so", digest))
    )
    assert len(difference_lines(compare_sides(old, new, Criteria()))) == lines
