"""The lines above the verdict of a failed run, in the situations that the example lacks."""

from pathlib import Path

import pytest

from ringcheck.model.bench.comparison import Comparison, Criteria, Difference
from ringcheck.report.comparison import comparison_lines
from ringcheck.report.next_steps import next_steps
from support.records import HOSTILE, case, sweep, write_run


def said(*events, command="test", directory=Path("my run")):
    result = write_run("run", *events, command=command)
    return [line.plain for line in next_steps(result, directory)]


def test_many_failures_take_few_short_lines():
    failures = [case(f"t{n}", "crashed", reason=HOSTILE * 9, rerun="x") for n in range(50)]
    *recalled, more, advice = said(*failures)
    assert [line[:11] for line in recalled] == [f"crashed t{n}:" for n in range(3)]
    assert all(len(line) <= 160 and line.isprintable() for line in recalled)
    assert more == "and 47 more tests"
    assert advice.endswith("ringcheck test --rerun-failed 'my run'")


def test_only_a_run_of_test_or_torch_on_this_disk_can_be_rerun():
    failure = case("t", "failed", rerun="x")
    assert said(failure, directory=None) == ["failed t"]
    assert said(failure, command="torch")[-1].endswith("torch --rerun-failed 'my run'")
    assert said(failure, command="shmem")[-1].endswith("my run/report.html")


def test_wrong_values_lead_to_their_size():
    [advice] = said(*sweep(wrong_at=4096), command="bench")
    assert advice.endswith("--min-bytes 4096 --max-bytes 4096")


def test_a_pass_needs_no_advice():
    assert said(case("t", "flaky", rerun="x")) == []


@pytest.mark.parametrize(
    ("before", "after", "is_news"),
    [
        ("/old/lib.so:/tool.so", "/new/lib.so:/tool.so", False),
        ("/old/lib.so", "/new/lib.so:/tool.so", True),
        ("/tool1.so", "/tool2.so", True),
        (None, "/new/lib.so", True),
    ],
)
def test_a_preload_is_listed_unless_it_only_names_the_libraries(before, after, is_news):
    comparison = Comparison(
        verdict="passed",
        reason="",
        baseline="a",
        candidate="b",
        method="paired",
        criteria=Criteria(),
        differences=(
            Difference("library", "/old/lib.so (sha256 1)", "/new/lib.so (sha256 2)"),
            Difference("LD_PRELOAD", before, after),
        ),
    )
    assert any("LD_PRELOAD" in line.plain for line in comparison_lines(comparison)) == is_news
