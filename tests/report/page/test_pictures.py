"""The pictures of hangs, checks and bisections in a real browser."""

from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from ringcheck.model.check.messages import Damage
from ringcheck.model.check.program import Call, Program, Step
from ringcheck.model.check.summary import CheckSummary, Fault
from ringcheck.model.run import bisection, events
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.hangs import Hang, HangCell, HangColumn, HangGroup, HangRow
from ringcheck.report.plain import plain
from ringcheck.results.combine import load_result
from support.bench import AROUND_THE_FAULT, HANG_TIMEOUT, bench_here
from support.browser import DESKTOP, PHONE
from support.histories import BAD, GOOD, bisect, history
from support.libraries import faulty_mpi
from support.logs import RECORDED
from support.records import HOSTILE, case, sweep, write_run

pytestmark = pytest.mark.xdist_group("browser")

_EDGES = """
return [...document.querySelectorAll(arguments[0])].map(e => {
  const own = e.getBoundingClientRect(), parent = e.parentNode.getBoundingClientRect();
  return [own.left, own.right].map(x => 100 * (x - parent.left) / parent.width);
})
"""


def edges(page, selector):
    """Where each element begins and ends within its parent, in percent."""
    return [edge for pair in page.run(_EDGES, selector) for edge in pair]


def middles(page, selector):
    return [(left + right) / 2 for left, right in page.run(_EDGES, selector)]


def fits(page, selector):
    overflows = "return arguments[0].map(e => e.scrollWidth - e.clientWidth)"
    return set(page.run(overflows, page.all(selector))) == {0}


def hung_run(size, suspects, text="all_reduce of 4,096 float elements"):
    others = tuple(rank for rank in range(size) if rank not in suspects)
    done = (HangCell("finished"),) * 3
    rows = (
        HangRow(others, (*done, HangCell("waiting"))),
        HangRow(suspects, (*done, HangCell("missing", text)), text),
    )
    group = HangGroup(text, tuple(HangColumn(text, number) for number in range(4, 8)), rows)
    hang = Hang(ranks=size, held=others, free=suspects, groups=(group,))
    finding = Finding.of("rank_absent", "behind", ranks=suspects, hang=hang)
    return write_run("run", events.FindingMade(finding=finding))


def checked_run(call):
    program = Program(ranks=2, steps=(Step(calls=(Call(count=1), call), mode="non_blocking"),))
    damage = Damage(
        step=0, call=1, rank=1, role="output", length=200, first=150, last=199, wrong=50
    )
    files = {"reproducer": "repro1.c", "replay": "repro1.json"}
    fault = Fault(number=1, area="roots", summary=HOSTILE, program=program, damage=damage, **files)
    areas = {"all_reduce": 1000, "broadcast": 10, "roots": 100, "splits": 0}
    summary = CheckSummary(seed=1, ranks=2, planned_seconds=1, areas=areas, faults=(fault,))
    cases = (
        case("all_reduce"),
        case("broadcast"),
        case("roots", "failed"),
        case("splits", "not_run"),
    )
    skipped = case("graphs", "skipped", reason="MPI has none")
    return write_run("run", events.CheckAdvanced(check=summary), *cases, skipped, command="check")


def test_the_rank_that_is_behind_stands_out_in_a_recorded_job(page):
    page.show(load_result(RECORDED / "jobs" / "absent").result)
    assert page.visible_texts(".standstill tbody th") == [f"rank {rank}" for rank in (1, 3, 2, 3)]
    assert page.visible_texts(".standstill td:last-child") == ["waits", "not entered"] * 2
    cells = page.all(".standstill tbody td:last-child")
    colours = [cell.value_of_css_property("background-color") for cell in cells]
    assert colours[0] == colours[2] != colours[1] == colours[3]
    assert page.visible_texts(".hang .key > *") == ["4 ranks", "1 at fault", "3 held up"]


@pytest.mark.parametrize(("width", "columns"), [(DESKTOP, 4), (PHONE, 1)])
def test_a_thousand_ranks_take_two_rows_and_a_map(page, width, columns):
    page.emulate(width)
    page.show(hung_run(1024, (613,)))
    assert page.visible_texts(".standstill tbody th b") == ["rank 613", "ranks 0-612, 614-1023"]
    assert len(page.visible_texts(".standstill thead th")) == columns
    assert len(page.visible_texts(".rank-map i")) == 1024
    [tile] = page.all(".rank-map .suspect")
    assert tile.get_attribute("title") == "rank 613"
    assert fits(page, "#findings, .hang .wide")


def test_the_map_of_a_huge_job_stays_small_and_keeps_its_suspect(page):
    page.show(hung_run(8192, (5001,)))
    assert len(page.visible_texts(".rank-map i")) == 2048
    [tile] = page.all(".rank-map .suspect")
    assert tile.get_attribute("title") == "4 ranks from 5000"


def test_nobody_stands_out_where_all_are_blamed(page):
    page.show(hung_run(2, (0, 1)))
    assert page.visible_texts(".standstill tbody th b") == ["rank 0", "rank 1"]
    assert page.visible_texts(".suspect") == []


def test_the_words_in_the_picture_of_a_hang_stay_text(page):
    page.show(hung_run(4, (2,), HOSTILE))
    assert page.all("img, .hang script") == []
    assert " ".join(plain(HOSTILE).split()) in page.visible_texts(".standstill td b")


def test_a_hung_benchmark_shows_the_sizes_that_led_to_it(page):
    arguments = ("--library", faulty_mpi(), *AROUND_THE_FAULT, *HANG_TIMEOUT)
    bench_here(*arguments, env={"FAULT": "hang"}, expect=1)
    result = load_result("run").result
    page.show(result)
    heads = [head.partition(":")[0] for head in page.visible_texts(".standstill thead th")]
    assert heads[-2:] == [f"all_reduce_float_sum at {size} KiB" for size in (2, 4)]
    assert page.visible_texts(".suspect th b") == ["rank 1"]
    assert result.jobs[0].launcher == "mpich"
    assert next(Path("run/logs").glob("*/stacks.txt")).read_text().startswith("rank 1:")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_check_shows_its_program_its_damage_and_its_coverage(page, width):
    page.emulate(width)
    page.show(checked_run(Call(collective="broadcast", count=200, root=1)))
    assert page.visible_texts(".manner") == ["non-blocking"]
    assert page.visible_texts(".damaged :is(b, .fact)") == ["broadcast", "200 floats", "root 1"]
    assert edges(page, ".strip i") == pytest.approx([75, 100], abs=1)
    assert edges(page, ".bar i")[1::2] == pytest.approx([75, 25, 50], abs=1)
    assert [text for text in page.visible_texts(".area .state") if text] == ["fault 1", "not run"]
    assert page.visible_texts(".uncovered") == ["graphs: MPI has none"]
    assert page.all("img") == []
    assert fits(page, "#faults, #coverage")


def test_a_program_that_cannot_be_worded_costs_only_its_listing(page):
    page.show(checked_run(Call(collective="of a later release", count=1)))
    assert page.visible_texts(".fault .tag") == ["fault 1"]
    assert page.visible_texts(".program") == []


def test_the_steps_of_a_bisection_lie_along_its_range(page):
    good, *_ = history(*[GOOD] * 3, *[BAD] * 2)
    bisect(good)
    result = load_result("run").result
    for width in (DESKTOP, PHONE):
        page.emulate(width)
        page.show(result)
        assert middles(page, ".track .dot") == pytest.approx([0, 100, 50, 75, 50, 75], abs=1)
        assert edges(page, ".track .among") == pytest.approx([0, 100, 50, 100], abs=1)
        assert middles(page, ".track .culprit") == pytest.approx([75] * 6, abs=1)
        assert fits(page, "#bisection")


def test_a_range_that_is_left_and_a_step_outside_the_range_are_drawn(page):
    good, bad, aside = (bisection.Revision(name, name) for name in ("good", "bad", "aside"))
    found = bisection.Bisection(
        summary="",
        ends=(good, bad),
        length=2,
        left=(bisection.Undecided(good=good, bad=bad, suspects=("a", "bad"), reason=""),),
        steps=(bisection.Step(stage="search", revision=aside, mark="skipped", reason=HOSTILE),),
    )
    result = write_run("run", events.BisectionAdvanced(bisection=found), command="bisect")
    page.show(result)
    assert edges(page, ".track .undecided") == pytest.approx([0, 100], abs=1)
    assert page.visible_texts(".track") == ["on a branch outside this range"]

    earlier = msgspec.to_builtins(found)
    del earlier["ends"], earlier["length"]
    page.show(replace(result, bisect=msgspec.convert(earlier, bisection.Bisection)))
    assert page.visible_texts(".range") == []
    assert page.visible_texts(".steps td")[:3] == ["1", "search", "aside"]


def test_long_names_of_builds_do_not_break_the_length_of_the_range(page):
    good, bad = (bisection.Revision(name, f"nightlies/{name * 90}") for name in "ab")
    step = bisection.Step(stage="ends", revision=bad, mark="bad", reason="", place=12)
    found = bisection.Bisection(summary="", ends=(good, bad), length=12, steps=(step,))
    page.show(write_run("run", events.BisectionAdvanced(bisection=found), command="bisect"))
    assert page.run("return document.querySelector('.ends > .dim').offsetWidth") > 80


def test_a_page_without_a_chart_lacks_the_chart_library(page):
    searched = events.BisectionAdvanced(bisection=bisection.Bisection(summary=""))
    for middle in ((searched, *sweep()), sweep(sizes=(0,))):
        page.show(write_run("run", *middle))
        assert page.all("figure") == []
        assert page.run("return typeof Bokeh") == "undefined"


def test_a_bar_of_leaks_is_said_to_lie_outside_the_total(page):
    for area, is_said in (("all_reduce", False), ("leaks_in_calls", True)):
        summary = CheckSummary(seed=1, ranks=2, planned_seconds=1, areas={area: 500})
        page.show(write_run("run", events.CheckAdvanced(check=summary), case(area)))
        assert ("not in the total" in page.texts("#coverage p")[0]) == is_said
