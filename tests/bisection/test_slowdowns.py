"""The real statistics and search, on times that are simulated."""

import asyncio
import random
from pathlib import Path

import pytest

from ringcheck.analysis.comparison import compare_sides
from ringcheck.bisection.builds.commits import find_commits
from ringcheck.bisection.builds.ready import ReadyBuilds
from ringcheck.bisection.plan import BisectPlan
from ringcheck.bisection.work.bench import BenchWork
from ringcheck.bisection.work.trial import Trial
from ringcheck.model.bench.benchmarks import Benchmark, Measurement, Row
from ringcheck.model.bench.comparison import Criteria, Side
from support.nights import commit, git
from support.plans import run_work

SIZES = [1024 << power for power in range(8)]


class Simulated(BenchWork):
    """A build's file holds its time at large sizes, and its noise."""

    env = {}  # noqa: RUF012
    has_floors = False

    def __init__(self):
        vars(self).update(criteria=Criteria(), random=random.Random(1), asked=[])

    async def compare(self, runner, old, new, sizes, criteria):
        chosen = [s for s in SIZES if not sizes or sizes.first_bytes <= s <= sizes.last_bytes]
        self.asked.append(chosen)
        sides = (self.side(build, chosen) for build in (old, new))
        found = compare_sides(*sides, criteria, paired=True)
        return Trial(comparison=found, reason=found.reason)

    def side(self, build, sizes):
        large, noise = map(float, build.library.read_text().split())

        def row(size):
            time = (large if size >= SIZES[4] else 1) * self.random.lognormvariate(0, noise)
            return Row(size, "float", "sum", 0, Measurement.from_time(size, time, 1, 0), None)

        launches = (
            Benchmark(collective="all_reduce", ranks=2, verdict="ok", rows=tuple(map(row, sizes)))
            for _ in range(8)
        )
        return Side(name="side", launches=tuple(launches))


def search(times, noisy=()):
    """Returns the numbers of the culprits, the result and the work."""
    for number, time in enumerate(times):
        Path(str(number)).write_text(f"{time} {1.5 if number in noisy else 0.01}")
    builds = ReadyBuilds([Path(str(n)) for n in range(len(times))], None, needs_library=True)
    result = run_work(BisectPlan(builds, work := Simulated(), None).run, "bisect")
    return [int(culprit.revision.name) for culprit in result.bisect.culprits], result, work


def test_steps_measure_only_the_sizes_that_show_it():
    culprits, result, work = search([1] * 7 + [1.25] * 17)
    assert (culprits, result.verdict) == ([7], "passed")
    assert result.bisect.culprits[0].ratio == pytest.approx(1.25, abs=0.03)
    assert work.asked[0] == SIZES
    assert len(work.asked[1]) <= 3
    assert min(work.asked[1]) >= SIZES[4]


@pytest.mark.parametrize("middle", [1.06, 1.12, 1.16])
def test_two_smaller_steps_are_two(middle):
    culprits, result, _ = search([1] * 5 + [middle] * 13 + [1.25] * 6)
    assert culprits == [5, 18]
    assert result.bisect.first_bad == str(Path("5").absolute())


@pytest.mark.parametrize(
    ("times", "culprit"),
    [
        ([1] * 5 + [2] * 9 + [1] * 4 + [1.25] * 6, 18),
        ([1] * 5 + [3] * 8 + [1] + [1.6] * 5 + [1] + [1.25] * 4, 20),
        ([1] * 5 + [2] * 9 + [1.25] * 10, 5),  # of which a part has stayed
    ],
)
def test_a_larger_slowdown_is_not_blamed_if_it_was_taken_back(times, culprit):
    assert search(times)[0] == [culprit]


def test_a_drift_has_no_culprit():
    culprits, result, _ = search([1.01**number for number in range(24)])
    assert (culprits, result.verdict, result.bisect.first_bad) == ([], "no_verdict", None)
    assert len(result.bisect.left[0].suspects) == 23


def test_a_build_that_is_too_noisy_is_not_taken_for_a_good_one():
    culprits, result, _ = search([1, 1, 1.25, 1.25, 1.25], noisy=[2])
    assert (culprits, result.verdict) == ([], "no_verdict")
    assert [Path(id).name for id in result.bisect.left[0].suspects] == ["2", "3"]


def test_equal_ends_give_no_verdict():
    _, result, _ = search([1, 1.25, 1])
    assert result.verdict == "no_verdict"
    assert "is not slower" in result.reason


def test_a_stretch_that_may_hold_the_rest_is_named_if_it_cannot_be_judged(monkeypatch):
    compare = Simulated.compare

    async def failing_after_the_culprit(self, runner, old, new, sizes, criteria):
        if old.revision.name == "2":
            return Trial(reason="too noisy")
        return await compare(self, runner, old, new, sizes, criteria)

    monkeypatch.setattr(Simulated, "compare", failing_after_the_culprit)
    culprits, result, _ = search([1, 1, 1.12, 1.12, 1.25])
    assert culprits == [2]
    assert result.reason.endswith("more may lie after 2 up to 4, which was not judged")


def search_commits(good):
    """A commit's time is the sum of its files a, b and c."""
    build = "cat a b c | awk '{ sum += $1 } END { print sum, 0.01 }' > time"
    commits = asyncio.run(find_commits(Path(), good, "HEAD", build, Path("time")))
    result = run_work(BisectPlan(commits, Simulated(), None).run, "bisect")
    return {culprit.revision.id for culprit in result.bisect.culprits}


@pytest.mark.parametrize("good_end", ["the fork", "after the first step"])
def test_a_merge_is_not_blamed_for_a_branch_that_is_as_slow_as_the_trunk(good_end):
    fork = commit(a="1\n", b="0\n", c="0\n")
    git("switch", "--create", "side")
    on_the_side, _ = commit(b="0.3\n"), commit()
    git("switch", "main")
    on_the_trunk, later = commit(c="0.3\n"), commit()
    git("merge", "--message=a merge", "side")
    if good_end == "the fork":
        assert search_commits(fork) == {on_the_side, on_the_trunk}
    else:
        assert search_commits(later) == {on_the_side}
