"""The server's pages in a real browser."""

from itertools import pairwise
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace

from ringcheck.server import search
from ringcheck.store.runs import store_run
from support.bench import bench_here
from support.browser import DESKTOP, PHONE, complaints
from support.cli import wait_until
from support.history import BEARER, make_run
from support.libraries import faulty_mpi
from support.records import HOSTILE

pytestmark = pytest.mark.xdist_group("browser")

LONG_HOST = "gpu-h100-rack12-node07.cluster.research.example.org"
AS_BROWSER = {"Accept": "text/html,*/*;q=0.8"}


def store(*results):
    return [store_run(result).id for result in results]


def words(texts):
    return [" ".join(text.split()) for text in texts]


def filter_by(page, text):
    [field] = page.all("input[name=q]")
    before = page.driver.current_url
    field.clear()
    field.send_keys(text + "\n")
    wait_until(lambda: page.driver.current_url != before)


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_long_names_leave_the_reason_its_room_and_widen_no_page(page, server_url, width):
    long = {"host": LONG_HOST, "library_version": "2.28.3+" * 9, "env": {"NCCL_X": "y" * 200}}
    store(*(replace(make_run(**long), reason="it was slower " * 9) for _ in range(30)))
    page.emulate(width)
    page.open(server_url)
    assert page.all("#runs td:last-child")[0].size["width"] > 330
    assert page.overflow() == 0
    for link in ("Trends", "all_reduce_float_sum"):
        page.follow(link)
        assert page.overflow() == 0, link
    labels = page.labels(page.all(".plot")[0])
    dates = [label for label in labels if label["axis"] == "x"]
    assert all(label["whole"] for label in labels)
    assert len(dates) >= 3
    assert all(one["right"] < other["left"] for one, other in pairwise(dates))


def test_a_trend_leads_to_a_report_and_that_leads_back(page, server_url):
    ids = store(*(make_run(library_version=HOSTILE) for _ in range(5)))
    page.open(f"{server_url}/trends")
    page.follow("all_reduce_float_sum")
    pointer = page.point_at(page.all(".plot")[0])
    wait_until(lambda: "<script>window.hit=1" in page.texts("#pointed")[0])
    pointer.click().perform()
    wait_until(lambda: ids[2] in page.driver.title)
    page.follow("Runs")
    assert page.texts("#runs a") == ids[::-1]


def test_an_uploaded_hang_shows_its_stacks(page, server_url):
    sizes = ("--min-bytes", "4K", "--max-bytes", "4K")
    bench_here("--library", faulty_mpi(), *sizes, "--timeout", 3, env={"FAULT": "hang"}, expect=1)
    [stacks] = Path("run/logs").glob("*/stacks.txt")
    result = Path("run/result.json").read_bytes()
    id = httpx.post(f"{server_url}/api/v1/runs", content=result, headers=BEARER).json()["id"]
    page.open(f"{server_url}/runs/{id}")
    assert stacks.read_text().strip() in page.texts("#failures .output")


def test_trends_show_the_newest_figures_and_mark_a_slow_run(page, server_url):
    store(make_run(collective="broadcast"))
    for slowdown in (1, 1.01, 0.99, 1, 1):
        store(make_run(slowdown, collective="all_gather"), make_run(slowdown))
    store(make_run(1.02, collective="all_gather"))
    [slow] = store(make_run({1 << 20: 1.3}))
    page.open(f"{server_url}/trends")
    assert words(page.texts("#series td.number")) == [
        *("26.63 µs 68.90 GB/s at 1 MiB", "+30.0% slower"),
        *("10,962.37 µs 171.41 GB/s at 1 GiB", "+2.0%"),
        *("10,747.42 µs 174.84 GB/s at 1 GiB", "-"),
    ]
    page.follow("all_reduce_float_sum")
    assert words(page.texts("#latest p")) == [
        f"26.63 µs, 68.90 GB/s in the newest run of this size, {slow}",
        "+30.0% in time against the median of 5 earlier runs that passed slower",
    ]
    assert page.texts("#sizes a") == ["1 KiB", "1 MiB ▲", "1 GiB"]
    assert words(page.texts("#points td:has(.tag)")) == [f"{slow} slower"]
    page.follow("1 GiB")
    assert page.all(".tag") == []


def test_a_slowdown_stays_marked_while_its_runs_fail(page, server_url):
    store(*(make_run() for _ in range(5)), *(make_run(1.5, verdict="failed") for _ in range(25)))
    page.open(f"{server_url}/trends")
    assert words(page.texts("#series td.number"))[1] == "+50.0% slower not passed"


def test_a_size_that_the_newest_run_left_out_is_not_its_figure(page, server_url):
    *_, slow, _ = store(*(make_run() for _ in range(5)), make_run(2), make_run(sizes=(1024,)))
    page.open(f"{server_url}/trends")
    assert words(page.texts("#series td.number")) == ["10.01 µs 0.179 GB/s at 1 KiB", "+0.0%"]
    page.follow("all_reduce_float_sum")
    page.follow("1 GiB ▲")
    assert page.texts("#latest .reason")[0].endswith(f"in the newest run of this size, {slow}")


def test_filters_match_by_words_and_say_when_nothing_matches(page, server_url, monkeypatch):
    monkeypatch.setattr(search, "_BATCH", 2)
    [wanted] = store(make_run(host="Alpha", verdict="failed", ranks=128))
    store(make_run(host="alpha"), make_run(host="beta", verdict="failed"), make_run())
    page.open(server_url)
    filter_by(page, "failed  ALPHA")
    assert page.texts("#runs a") == [wanted]
    page.follow("passed")
    assert page.texts(".empty") == [
        "No run matches “failed  ALPHA” with the verdict “passed”. Show all runs"
    ]
    page.follow("Trends")
    filter_by(page, "h100 ranks 8")
    assert [text.split()[1] for text in page.texts("#series td:first-child")] == ["8"]
    filter_by(page, '"><img src=x> (%')
    assert page.texts(".empty") == ['No series matches “"><img src=x> (%”. Show all series']
    assert page.all("img") == []


def test_older_runs_keep_the_filter(page, server_url):
    ids = store(make_run(host="other"), *(make_run(host="a&b", sizes=()) for _ in range(101)))
    page.open(f"{server_url}/?q=a%26b")
    page.follow("Older")
    assert page.texts("#runs a") == [ids[1]]


@pytest.mark.parametrize(
    ("path", "status", "saying"),
    [
        ("/no/such/<img src=x>", 404, "There is no page at /no/such/<img src=x>."),
        ("/runs/gone", 404, "This server has no run gone"),
        ("/trends/gone", 404, "No such series"),
        ("/?verdict=fine", 422, "The address has a wrong verdict"),
    ],
)
def test_a_wrong_address_gives_a_person_a_page_and_a_program_json(
    page, server_url, path, status, saying
):
    page.open(server_url + path)
    assert page.texts(".reason")[0].startswith(saying)
    [complaint] = complaints(page.driver)
    assert f"status of {status}" in complaint
    page.follow("list of runs")
    assert page.texts("h1") == ["Runs"]
    answer = httpx.get(server_url + path)
    assert (answer.status_code, list(answer.json())) == (status, ["detail"])


def test_the_api_answers_even_a_browser_in_json(server_url):
    for path in ("/api/v1/runs/gone", "/api/v1/nothing", "/api/v1/runs?limit=0"):
        assert list(httpx.get(server_url + path, headers=AS_BROWSER).json()) == ["detail"]


def test_the_page_of_a_refusal_still_makes_a_browser_ask_for_the_token(server_url):
    answer = httpx.get(server_url, headers=AS_BROWSER | {"Host": "results.example"})
    assert (answer.status_code, answer.headers["www-authenticate"][:5]) == (401, "Basic")
    assert "<h1>The token is needed" in answer.text
