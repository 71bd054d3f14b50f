"""Whole searches of real repositories, whose one test is a shell script."""

import os
import signal
from pathlib import Path

import pytest

from support.cli import in_process, read_result, start_ringcheck, wait_until
from support.histories import BAD, BROKEN, BUILD, GOOD, bisect, culprits, history, marks
from support.nights import commit, git
from support.records import HOSTILE


def test_it_steps_round_commits_that_do_not_build_and_confirms_the_culprit():
    commits = history(GOOD, GOOD, GOOD, BROKEN, BROKEN, GOOD, BAD, BAD, BAD)
    found = bisect(commits[0])
    assert found["first_bad"] == commits[6]
    assert marks(found, "ends") == {commits[0]: "good", commits[-1]: "bad"}
    assert marks(found, "confirmation") == {commits[5]: "good", commits[6]: "bad"}
    skipped = next(step for step in found["steps"] if step["mark"] == "skipped")
    assert "yntax error" in Path("run", skipped["log"]).read_text()
    assert "yntax error" in skipped["reason"]
    assert read_result("run")["run"]["branch"] == "bisect"


def test_a_culprit_among_commits_that_do_not_build_leaves_a_range():
    commits = history(GOOD, GOOD, BROKEN, BROKEN, BAD, BAD)
    found = bisect(commits[0], expect=3)
    assert (found["first_bad"], found["culprits"]) == (None, [])
    [left] = found["left"]
    assert (left["good"]["id"], left["suspects"]) == (commits[1], commits[2:5])


@pytest.mark.parametrize(
    ("scripts", "said"),
    [
        ((GOOD, GOOD), "nothing failed in 20 runs"),
        ((BAD, BAD), "fails too"),
        ((BROKEN, BAD), "the good end"),
        ((GOOD, BROKEN), "the bad end"),
    ],
)
def test_ends_that_do_not_differ_give_no_verdict(scripts, said):
    found = bisect(history(*scripts)[0], expect=3)
    assert found["first_bad"] is None
    assert said in found["summary"]


CRASHES = "kill -SEGV $$"


@pytest.mark.parametrize(
    ("mended", "sought"),
    [(CRASHES, BAD), (BAD, CRASHES), ("exit 125", BAD), ("./gone", BAD), (BAD, "./gone")],
)
def test_another_fault_of_the_same_test_that_was_mended_is_not_blamed(mended, sought):
    commits = history(GOOD, GOOD, mended, mended, GOOD, sought, sought)
    found = bisect(commits[0])
    assert culprits(found) == [commits[5]]
    [step] = [step for step in found["steps"] if step["revision"]["id"] == commits[3]]
    assert (step["mark"], "fails in another way" in step["reason"]) == ("skipped", True)


def test_a_fault_that_now_and_then_shows_in_another_way_is_still_found():
    commits = history(GOOD, GOOD, f"{every(2)} && {CRASHES}", BAD, BAD)
    assert culprits(bisect(commits[0])) == [commits[2]]


def every(nth):
    """Fails each nth time, counted over all builds that have it."""
    count = Path.cwd() / f"count{nth}"
    return f"echo >> {count}; test $(($(wc -l < {count}) % {nth})) != 0"


def test_flaky_work_is_repeated():
    commits = history(GOOD, GOOD, GOOD, *[every(3)] * 3)
    work = ("test", "--command", "false", "--command", "./ring")  # beside an old failure
    assert bisect(commits[0], work=work)["first_bad"] == commits[3]


def test_work_that_is_flaky_everywhere_has_no_culprit():
    commits = history(*[every(3)] * 4)
    assert bisect(commits[0], expect=3)["culprits"] == []


def test_a_step_that_passed_by_luck_is_found_out():
    lucky = Path.cwd() / "lucky"
    commits = history(GOOD, BAD, f"test ! -e {lucky} && touch {lucky}", BAD, BAD)
    found = bisect(commits[0])
    assert marks(found, "confirmation")[commits[2]] == "bad"
    assert found["first_bad"] == commits[1]


def test_two_tests_that_broke_apart_have_a_culprit_each_and_an_old_failure_none():
    commits = history(*(f"test $1 -gt {number}" for number in range(7)))
    tests = [word for limit in (0, 5, 2) for word in ("--command", f"./ring {limit}")]
    found = bisect(commits[0], work=("test", *tests))
    assert culprits(found) == [commits[2], commits[5]]
    assert found["first_bad"] == commits[2]


def merge(*branches):
    git("merge", "--no-ff", "--message=a merge", *branches)
    return git("rev-parse", "HEAD")


@pytest.mark.parametrize("forks_before_the_good_end", [False, True])
def test_a_culprit_on_a_merged_branch(forks_before_the_good_end):
    first, good = history(GOOD, GOOD)
    git("switch", "--create", "side", first if forks_before_the_good_end else good)
    _, culprit, _ = commit(a=""), *history(BAD), commit(b="")
    git("switch", "main")
    commit(c=""), merge("side"), commit()
    assert culprits(bisect(good)) == [culprit]


@pytest.mark.parametrize("forks_before_the_good_end", [False, True])
def test_a_merge_of_two_good_branches_can_be_the_culprit(forks_before_the_good_end):
    first, good = *history("! test -e a -a -e b"), commit()
    git("switch", "--create", "side", first if forks_before_the_good_end else good)
    commit(a="")
    git("switch", "main")
    _, merged, _ = commit(b=""), merge("side"), commit()
    assert culprits(bisect(good)) == [merged]


def test_a_merge_is_not_blamed_for_a_branch_that_does_not_build():
    first, good = history(GOOD, GOOD)
    git("switch", "--create", "side", first)
    side = history(BROKEN)
    git("switch", "main")
    git("merge", "--no-ff", "--no-commit", "side")
    merged = history(BAD)
    assert bisect(good, expect=3)["left"][0]["suspects"] == side + merged


def test_a_good_end_on_another_branch_is_replaced_by_the_fork():
    commits = history(GOOD, GOOD, BAD)
    git("switch", "--create", "release", commits[0])
    commit(fix="")
    assert bisect("release", "--bad", "main")["first_bad"] == commits[2]


def test_a_killed_search_resumes_and_builds_nothing_twice():
    commits = history(GOOD, GOOD, GOOD, GOOD, GOOD, BAD, BAD, BAD, BAD)
    built, stuck = Path.cwd() / "built", Path.cwd() / "stuck"
    build = (
        f"if test $(git rev-parse HEAD) = {commits[5]} -a ! -e {stuck}; then "
        f"touch {stuck} half; sleep 100; fi; test ! -e half && {BUILD} && pwd >> {built}"
    )
    words = ("--good", commits[0], "--build", build, "--", "test", "--command", "./ring")
    with start_ringcheck("bisect", "--out", "first", *words) as first:
        wait_until(stuck.exists)
        assert "another ringcheck" in in_process("bisect", *words, expect=2).stderr
        os.kill(first.pid, signal.SIGKILL)
    assert commits[4][:12] in in_process("report", "first", expect=1).stdout
    found = bisect(commits[0], build=build)
    assert found["first_bad"] == commits[5]
    resumed = [step["revision"]["id"] for step in found["steps"] if step["resumed"]]
    assert resumed[:3] == [commits[0], commits[-1], commits[4]]
    again = bisect(commits[0], build=build)  # a search that has ended is not remembered
    assert not any(step["resumed"] for step in again["steps"])
    builds = built.read_text().split()
    assert len(builds) == len(set(builds))


def test_each_report_shows_the_steps_and_the_subject_as_text():
    good, _ = history(GOOD, BAD)
    git("commit", "--amend", f"--message=Overlap <b>steps</b> {HOSTILE.replace(chr(0), '')}")
    words = ("--good", good, "--build", BUILD, "--out", "run", "--", "test", "--command", "./ring")
    console = in_process("bisect", *words).stdout
    pages = [Path("run", name).read_text() for name in ("summary.md", "report.html")]
    for shown in (console, *pages):
        assert all(text in shown for text in ("Overlap", "confirmation", git("rev-parse", "HEAD")))
        assert "\x1b" not in shown
    assert not any("<b>steps" in page for page in pages)
