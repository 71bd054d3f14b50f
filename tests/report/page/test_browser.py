"""report.html in a real browser."""

import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from ringcheck.analysis.comparison import compare_sides
from ringcheck.model.bench.comparison import Criteria, Side
from ringcheck.model.launch.machine import Library, Rank
from ringcheck.model.run import events
from ringcheck.report.markdown import render_markdown
from ringcheck.report.plain import plain
from ringcheck.results.combine import Sources
from support.cli import wait_until
from support.logs import RECORDED
from support.records import HOSTILE, case, hostile_run, job, sweep, write_run

pytestmark = pytest.mark.xdist_group("browser")  # so that only one is started

ONE_HOST = RECORDED / "nccl2.30_one_host"


def test_text_stays_text(page):
    page.show(hostile_run("run", link="javascript:window.hit=1"))
    assert page.driver.execute_script("return window.hit") is None
    assert page.all("img, header a") == []
    text = plain(HOSTILE).strip()
    for place in (".reason", "#failures summary b", ".output", "#case-table td:nth-child(2)"):
        assert page.texts(place) == [text], place
    assert page.texts(".legend span")[0] == text


def test_charts_are_drawn_and_tell_their_figures(page):
    library = Library(path="/opt/libnccl.so", sha256="ab" * 32, version="2.30.7")
    ranks = tuple(Rank(rank=n, host="node1", pid=n, libraries=(library,)) for n in (0, 1))
    started = events.RanksStarted(job=1, ranks=ranks)
    sizes = (0, 1024, 4096, 1 << 20)
    page.show(write_run("run", *job(1), started, *sweep(sizes=sizes, wrong_at=4096)))
    assert page.texts("h1") == ["FAILED"]
    assert page.texts("#libraries td")[:2] == ["ranks 0-1", "2.30.7"]
    assert page.texts("#benchmarks details tr.wrong td:first-child") == ["4 KiB"]
    bandwidth, latency = page.all(".plot")
    assert {"1K", "1M"} <= set(page.axis(bandwidth, "x"))
    assert {"1", "10"} <= set(page.axis(bandwidth, "y"))
    page.point_at(latency, 220)
    wait_until(lambda: "out of place 20.49" in page.texts(".legend > span"))
    assert page.texts("figcaption span") == ["", "at 1 MiB"]
    page.point_at(page.all("h1")[0])
    assert page.texts("figcaption span") == ["", ""]
    page.click("figcaption button")
    page.await_charts()
    assert {"0", "20", "40"} <= set(page.axis(bandwidth, "y"))

    for _ in ("ascending", "descending"):
        page.click("#benchmarks details thead tr:last-child th")
    assert page.texts("#benchmarks details td:first-child") == ["1 MiB", "4 KiB", "1 KiB", "0 B"]


def test_a_comparison_shows_the_baseline_and_intervals(page):
    def side(name, scale):
        launches = (sweep(n, scale=scale * (1 + n / 500)) for n in range(6))
        result = write_run(name, *(event for launch in launches for event in launch))
        return Side(name=name, launches=result.benchmarks)

    comparison = compare_sides(side("old", 1), side("new", 1.3), Criteria())
    result = write_run("run", events.ComparisonMade(comparison=comparison))
    page.show(result)
    assert page.texts("#comparison summary .tag") == ["slower", "slower"]
    bandwidth, _, change = page.all("figure")[:3]
    assert bandwidth.text.endswith("old\nnew")
    fills = page.run("return inside(arguments[0], 'path').map(e => e.getAttribute('fill'))", change)
    assert fills.count("rgb(31,119,212)") == 3 + 1  # the dots, and the band
    [line] = json.loads(change.get_attribute("data-chart"))["lines"]
    low, middle, high = line["points"]["1024"]
    assert 25 < low < middle == 30 < high < 35
    assert b"new against old" in render_markdown(result)


def test_fifty_thousand_cases_sort_and_filter_in_a_small_page(page):
    cases = [case(f"Ring.Case{n}", seconds=n / 1000) for n in range(50_000)]
    jobs = [event for n in range(1, 5000) for event in job(n, n, n + 1, worker=1 + n % 4)]
    page.show(write_run("run", *jobs, *cases, case("Tree.Last", "failed", job=4000)))
    names = "#case-table td:nth-child(2)"
    assert page.texts(names)[:2] == ["Tree.Last", "Ring.Case0"]
    for _ in ("ascending", "descending"):
        page.click("#case-table th:nth-child(4)")
    assert page.texts(names)[0] == "Ring.Case49999"
    page.click("#more-cases")
    assert page.texts("#case-count") == ["525 of 50,001 shown"]
    page.click("[data-status=failed]")
    assert page.texts(names) == ["Tree.Last"]
    page.click("[data-status=failed]")
    page.all("#cases input")[0].send_keys("ring 31337")
    assert page.texts(names) == ["Ring.Case31337"]
    assert len(page.texts(".timeline i.failed")) == 1
    assert page.driver.execute_script("return document.querySelectorAll('*').length") < 3000
    assert "Bokeh" not in Path("report.html").read_text()


def test_output_is_shown_rank_by_rank_but_a_listing_is_not(page):
    tagged = "[0] up\n[1] up\n[2] up\n[0] ok\n[2] ok\n[1] got 3\nlauncher gave up"
    tagged = tagged.replace("[", "[1,").replace("] ", "]<stdout>:")
    listing = "1: first\n2: second"
    page.show(write_run("run", *(case(t[:2], "failed", output=t) for t in (tagged, listing))))
    assert page.texts("#failures h4") == ["ranks 0, 2", "rank 1", "other output"]
    assert page.texts(".output") == ["up\nok", "up\ngot 3", "launcher gave up", listing]


def test_a_hang_shows_its_stacks_and_the_command_apart_from_the_output(page):
    result = write_run("run", *job(1), case("a", "timed_out", job=1))
    Path("run/logs/0001-unit.log").write_text("mpirun a\n\nlast words\n")
    Path("run/logs/0001-files.d").mkdir()
    Path("run/logs/0001-files.d/stacks.txt").write_text("rank 1:\n  <module>\n")
    page.show(result)
    assert page.texts(".output") == ["rank 1:\n  <module>", "last words"]
    assert page.texts("#failures details details pre") == ["mpirun a"]


def test_an_experiment_that_passed_shows_its_cases_and_a_chart_and_no_failure(page):
    fast, slow = (write_run(f"run{n}", *sweep(scale=n)).benchmarks for n in (1, 2))
    sides = Side(name="fast", launches=fast), Side(name="slow", launches=slow)
    comparison = replace(compare_sides(*sides, Criteria(tolerance=0.1)), advisory=True)
    made = events.ComparisonMade(comparison=comparison)
    page.show(write_run("run", *sweep(variant="slow"), case("slow"), made, command="experiment"))
    assert page.texts("h1, h2")[:3] == ["PASSED", "Cases", "Comparison"]
    assert page.all(".failed") == []
    assert page.all("#benchmarks details[open] .plot")


def test_rings_and_topology_come_from_the_files_of_a_launch(page):
    result = write_run("run", *job(1), case("a"))
    folder = Path("run/logs/0001-files.d")
    folder.mkdir()
    Path("run/logs/0001-unit.log").write_text("a command\n")
    for name in ("custom.log", "search.topo.xml"):
        shutil.copy(ONE_HOST / name, folder)
    (folder / "cut.xml").write_text('<system version="1">\n<cpu')
    page.show(result)
    assert page.texts(".ring text") == ["0", "2", "1", "3"]
    assert page.texts("#rings figcaption") == ["2 channels"]
    assert page.texts(".topology .gpu text")[0].startswith("GPU 0 rank 0 sm_90")


def test_links_between_gpus_are_drawn_once_and_dead_ones_stand_out(page):
    def gpu(dev, *links):
        links = "".join(
            f'<nvlink target="0{to}" count="{count}" tclass="0x030200"/>' for to, count in links
        )
        return f'<pci busid="0{dev}" class="0x030200"><gpu dev="{dev}">{links}</gpu></pci>'

    gpus = gpu(0, (1, 2), (2, 0)) + gpu(1, (0, 2)) + gpu(2, (0, 0))
    Path("topo.xml").write_text(f'<system version="1"><cpu numaid="0">{gpus}</cpu></system>')
    sources = Sources(["topo.xml"])
    result = sources.result(write_run("run").run)
    page.show(result, sources.logs(result))
    assert page.texts(".link:not(.down)") == ["GPU 0 to GPU 1: NVLink x2"]
    assert page.texts(".link.down") == ["GPU 0 to GPU 2: NVLink x0"]
