"""report.html can be read on a desk and on a phone."""

from itertools import combinations
from pathlib import Path

import pytest

from ringcheck.analysis.comparison import compare_sides
from ringcheck.model.bench.comparison import Criteria, Side
from ringcheck.model.launch.machine import Library, Rank
from ringcheck.model.run import events
from ringcheck.results.combine import Sources
from support.browser import DESKTOP, PHONE
from support.cli import wait_until
from support.logs import RECORDED
from support.records import case, job, sweep, write_run

pytestmark = pytest.mark.xdist_group("browser")

ALL_SIZES = tuple(8 << power for power in range(31))
LONG = "a_long_name_without_a_place_to_break_" * 3


def show_files(page, *names):
    sources = Sources(list(map(str, names)))
    result = sources.result(write_run("run").run)
    page.show(result, sources.logs(result))


def comparison(sizes):
    old, new = (write_run(f"run{n}", *sweep(sizes=sizes, scale=n)).benchmarks for n in (1, 2))
    sides = Side(name="old", launches=old), Side(name=LONG, launches=new)
    return events.ComparisonMade(comparison=compare_sides(*sides, Criteria(tolerance=0.1)))


def overlap(one, other):
    across = one["left"] < other["right"] and other["left"] < one["right"]
    return across and one["top"] < other["bottom"] and other["top"] < one["bottom"]


def test_on_a_phone_no_table_widens_the_page_or_breaks_its_figures(page):
    failed = case(LONG, "failed", LONG, reason=LONG, output=LONG, rerun=LONG, job=1)
    measured = (*sweep(case=LONG), comparison((1024, 1 << 20)))
    page.emulate(PHONE)
    page.show(write_run("run", *job(1), *job(2), failed, *measured, note=LONG))
    page.run("for (const e of document.querySelectorAll('details')) e.open = true")
    page.await_charts()
    assert page.overflow() == 0
    assert max(cell.size["height"] for cell in page.all("#comparison tbody tr")) < 30
    assert page.all("#case-table td:last-child")[0].size["width"] > 300


def test_on_a_phone_a_library_shows_its_whole_path_and_checksum(page):
    library = Library(path=f"/{LONG}.so", sha256="ab" * 32, version="2.30.7")
    ranks = (Rank(rank=0, host="node1", pid=1, libraries=(library,)),)
    page.emulate(PHONE)
    page.show(write_run("run", *job(1), events.RanksStarted(job=1, ranks=ranks)))
    rights = [code.rect["x"] + code.rect["width"] for code in page.all("#libraries code")]
    assert len(rights) == 2
    assert max(rights) < PHONE


@pytest.mark.parametrize("seconds", [42.2, 4750, 18_800])
def test_on_a_phone_the_labels_of_the_timeline_fit(page, seconds):
    page.emulate(PHONE)
    page.show(write_run("run", *job(1), *job(2, 1, seconds)))
    script = "return arguments[0].map(e => e.getBoundingClientRect()).filter(box => box.width)"
    labels = page.run(script, page.all(".ticks span"))
    assert len(labels) >= 2
    assert [pair for pair in combinations(labels, 2) if overlap(*pair)] == []
    assert page.overflow() == 0


def test_on_a_phone_a_topology_scrolls_and_its_text_keeps_its_size(page):
    page.emulate(PHONE)
    show_files(page, RECORDED / "nccl2.30_one_host" / "search.topo.xml")
    heights = page.run(
        "return [...document.querySelectorAll('.topology text')].filter(e => e.textContent)"
        ".map(e => parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a)"
    )
    assert min(heights) >= 9
    assert page.overflow() == 0


def test_a_title_that_is_too_long_for_its_box_says_that_it_goes_on(page):
    show_files(page, RECORDED / "nccl2.30_one_host" / "search.topo.xml")
    assert page.texts(".topology .gpu text")[0].endswith("…")
    assert "rank 3" in page.texts(".topology .gpu title")[0]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
@pytest.mark.parametrize(
    ("sizes", "min_labels"),
    [(ALL_SIZES, 6), (range(1 << 20, (2 << 20) + 1, 1 << 18), 4), ((1000,), 2)],
    ids=["wide", "narrow", "one"],
)
def test_axis_labels_are_whole_apart_and_enough(page, width, sizes, min_labels):
    page.emulate(width)
    page.show(write_run("run", comparison(sizes)))
    bandwidth, latency, change = page.all(".plot")[:3]
    for plot in (bandwidth, latency, change):
        labels = page.labels(plot)
        assert [label["text"] for label in labels if not label["whole"]] == []
        assert [pair for pair in combinations(labels, 2) if overlap(*pair)] == []
        assert len(set(page.axis(plot, "x"))) >= min_labels
        assert len(set(page.axis(plot, "y"))) >= 3


def test_axis_labels_follow_the_colour_scheme(page):
    page.show(write_run("run", *sweep()))
    plot = page.all(".plot")[0]
    light = page.labels(plot)[0]["colour"]
    page.emulate(scheme="dark")
    wait_until(lambda: page.labels(plot)[0]["colour"] != light)


def test_dragging_zooms_and_a_button_undoes_it(page):
    page.show(write_run("run", *sweep(sizes=ALL_SIZES)))
    plot, reset = page.all(".plot")[0], page.all(".plot button")[0]
    whole = page.axis(plot, "x")
    assert not reset.is_displayed()
    drag = page.point_at(plot).click_and_hold()
    drag.move_by_offset(30, 0).move_by_offset(50, 0).release().perform()
    wait_until(lambda: {"1M", "2M"} <= set(page.axis(plot, "x")))
    reset.click()
    wait_until(lambda: page.axis(plot, "x") == whole)


def test_a_finger_reads_figures_and_may_scroll_over_a_chart(page):
    command = page.driver.execute_cdp_cmd
    command("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        page.show(write_run("run", *sweep(sizes=(4096,))))
        plot = page.all(".plot")[0]
        box = page.run("return arguments[0].getBoundingClientRect()", plot)
        place = {"x": box["x"] + 200, "y": box["y"] + 50}
        command("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [place]})
        command("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        wait_until(lambda: page.texts("figcaption span")[0] == "at 4 KiB")
        script = "return getComputedStyle(inside(arguments[0], '.bk-events')[0]).touchAction"
        assert page.run(script, plot) == "auto"
    finally:
        command("Emulation.setTouchEmulationEnabled", {"enabled": False})


def test_twenty_curves_have_twenty_colours_and_the_legend_picks_one_out(page):
    curves = (event for n in range(20) for event in sweep(n, scale=1 + n, variant=f"v{n}"))
    page.show(write_run("run", *curves))
    plot = page.all(".plot")[0]
    lines = "return inside(arguments[0], 'path[stroke-width=\"1.8\"]').map(e => e.getAttribute(%r))"
    assert len(set(page.run(lines % "stroke", plot))) == 20
    keys = page.all("figure:first-child .legend i")
    assert len({key.value_of_css_property("border-top-color") for key in keys}) == 20
    page.point_at(keys[12])
    wait_until(lambda: page.run(lines % "stroke-opacity", plot).count("1") == 1)


def test_hundreds_of_curves_are_few_shapes_and_a_short_legend(page):
    curves = (sweep(n, ALL_SIZES, 1 + n, variant=f"v{n}") for n in range(300))
    lone = sweep(300, (1024,), variant="lone")
    page.show(write_run("run", *(event for each in (*curves, lone) for event in each)))
    plot = page.all(".plot")[0]
    assert page.run("return inside(arguments[0], 'path[stroke-width=\"1.8\"]').length", plot) >= 300
    assert page.run("return inside(arguments[0], 'path[d*=A]').length", plot) == 1  # lone's dot
    assert (
        page.run("return Bokeh.index.roots.flatMap(view => view.model.renderers ?? []).length") == 4
    )
    assert page.all(".legend")[0].size["height"] < 250


def test_a_red_column_covers_no_size_but_its_own(page):
    sizes = range(1 << 20, (2 << 20) + 1, 1 << 18)
    page.show(write_run("run", *sweep(sizes=sizes, wrong_at=sizes[2])))
    boxes = "return inside(arguments[0], arguments[1]).map(e => e.getBoundingClientRect())"
    plot = page.all(".plot")[0]
    [column] = page.run(boxes, plot, "path[fill='rgb(229,72,77)']")
    dots = page.run(boxes, plot, "path[d*=A][fill='rgb(31,119,212)']")
    covered = [column["left"] < dot["left"] < column["right"] for dot in dots]
    assert covered == [False, False, True, False, False]


def test_no_topology_is_dropped_without_a_word(page):
    names = [f"{n:02}.xml" for n in range(18)]
    for n, name in enumerate(names):
        Path(name).write_text(f'<system version="1"><cpu numaid="{n}"/></system>')
    Path("same.xml").write_text(Path(names[0]).read_text())
    show_files(page, *names, "same.xml")
    assert page.texts("#topology summary") == ["00.xml, same.xml", *names[1:16]]
    assert "2 more topologies: 16.xml, 17.xml" in page.texts("#topology > p")[0]


def test_a_chart_of_mixed_hardware_names_each_with_its_sources(page):
    gpus = {"a": "H100", "b": "MI300X", "c": "H100"}
    mixed = [sweep(n, variant=name, devices=(gpus[name],)) for n, name in enumerate(gpus)]
    alike = [sweep(n, collective="reduce", variant=str(n), devices=("H100",)) for n in (3, 4)]
    page.show(write_run("run", *(event for each in mixed + alike for event in each)))
    headings = page.texts("#benchmarks summary .dim")
    assert headings == ["2 ranks, 2 different setups", "2 ranks, H100"]
    assert page.texts(".setup") == ["2 ranks, H100 a, c", "2 ranks, MI300X b"]


def test_filters_match_by_words_and_say_when_nothing_matches(page):
    names = [f"ring_{n}x" for n in (1, 2, 4, 8, 16, 32, 64, 128)]
    curves = (event for n, name in enumerate(names) for event in sweep(n, (0,), case=name))
    page.show(write_run("run", *curves, *map(case, names)))
    for section, note in (("#benchmarks", "[role=status]"), ("#cases", "#case-count")):
        [field] = page.all(f"{section} input")
        rows = f"{section} > :is(table, .scroll) tbody tr:not([hidden])"
        field.send_keys("8x RING")
        [row] = page.texts(rows)
        assert "ring_8x" in row
        field.send_keys(" (<b>")
        assert page.texts(rows) == []
        assert page.texts(f"{section} {note}") == ["Nothing matches “8x RING (<b>”."]
