"""What a real server refuses to store, and what it must still take."""

import json
import tempfile
from functools import reduce
from operator import getitem
from pathlib import Path

import msgspec
import pytest

from ringcheck.publish.results_payload import make_payload
from support.cli import in_process
from support.history import TOKEN, make_run, serving
from support.needs import ROOT
from support.records import case, write_run

RESULTS, RUNS = "/api/v1/rock-ci-results", "/api/v1/runs"
CELL = ("benchmarks", 0, "rows", 1, "in_place")
JOB = {"id": 1, "name": "a", "worker": 0, "log": "a", "suite": None, "cases": [], "started": 2}
GATE = {"reason": "", "baseline": "a", "candidate": "b", "method": "paired", "criteria": {}}
FLEET = {"summary": "", "measured": "", "standards": {}, "alone_busbw": None}
FLEET |= {"hosts": [], "links": [], "launches": []}

pytestmark = pytest.mark.xdist_group("plausibility")


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as home, serving(home) as client:
        yield client


def as_json(result):
    return json.loads(msgspec.json.encode(result))


def changed(document, path, value):
    reduce(getitem, path[:-1], document)[path[-1]] = value
    return document


@pytest.mark.parametrize(
    ("path", "value", "field"),
    [
        (("cases", 0, "status"), "failed", "$.cases[0].status"),
        (("cases", 0, "status"), "not_run", "$.cases[0].status"),
        (("findings",), [{"code": "hang", "message": "m"}], "$.findings[0]"),
        (("benchmarks", 0, "verdict"), "truncated", "$.benchmarks[0]"),
        ((*CELL, "wrong"), 3, "$.benchmarks[0]"),
        (("comparisons",), [{**GATE, "verdict": "failed"}], "$.comparisons[0].verdict"),
        (("signal",), 2, "$.verdict"),
        (("seconds",), -1, "$.seconds"),
        (("cases", 0, "seconds"), -0.5, "$.cases[0].seconds"),
        ((*CELL, "time_us"), -4, "$.benchmarks[0].rows[1].in_place.time_us"),
        ((*CELL, "busbw"), -4, "$.benchmarks[0].rows[1].in_place.busbw"),
        ((*CELL[:-1], "bytes"), 1 << 63, "$.benchmarks[0].rows[1].bytes"),
        (("jobs",), [{**JOB, "ended": 1}], "$.jobs[0].ended"),
        (("benchmarks", 0, "timing", "iters"), -1, "$.benchmarks[0].timing.iters"),
        (("fleet",), {**FLEET, "pair_busbw": -1}, "$.fleet.pair_busbw"),
    ],
)
def test_an_impossible_run_is_refused_with_its_field(server, path, value, field):
    run = changed(as_json(make_run()), path, value)
    answer = server.post(RUNS, json=run)
    assert (answer.status_code, answer.json().get("detail", "").split()[-1:]) == (
        422,
        [f"`{field}`"],
    )
    assert server.get(f"{RUNS}/{run['run']['id']}").status_code == 404


@pytest.mark.parametrize("cases", [{}, {"a": "skipped"}])
def test_a_pass_needs_some_work_unless_an_earlier_report_gave_it(server, cases):
    run = as_json(make_run(cases=cases))
    assert server.post(RUNS, json=run).status_code == 422
    assert server.post(RUNS, json=changed(run, ("run", "command"), "report")).is_success


@pytest.mark.parametrize("path", [("test_execution_time",), ("test_metrics", 0, "score")])
def test_a_payload_with_a_negative_time_or_bandwidth_is_refused(server, path):
    payload = changed(make_payload(make_run()), ("results", 0, *path), -1)
    assert server.post(RESULTS, json=payload).status_code == 422


@pytest.mark.parametrize(("unit", "status"), [("ms", 422), ("Gbps", 422), ("dB", 200)])
def test_only_a_score_whose_unit_has_a_sign_may_be_negative(server, unit, status):
    metric = {"score": -1, "unit": unit, "flag": "H"}
    payload = changed(make_payload(make_run()), ("results", 0, "test_metrics"), [metric])
    assert server.post(RESULTS, json=payload).status_code == status


def test_a_run_that_is_stored_as_failed_gives_no_last_known_good(server):
    run = make_run(verdict="failed")
    server.post(RUNS, json=as_json(run)).raise_for_status()
    passed = make_payload(msgspec.structs.replace(run, verdict="passed"))
    assert server.post(RESULTS, json=passed).status_code == 422
    assert server.post(RESULTS, json=make_payload(run)).is_success


@pytest.mark.parametrize(("path", "value"), [(("verdict",), "passed"), ((*CELL, "time_us"), 1)])
def test_another_result_for_the_same_run_is_no_repeat(server, path, value):
    run = as_json(make_run(verdict="failed"))
    assert [server.post(RUNS, json=run).json()["new"] for _ in range(2)] == [True, False]
    answer = server.post(RUNS, json=changed(as_json(run), path, value))
    assert (answer.status_code, "another result" in answer.text) == (422, True)
    assert server.get(f"{RUNS}/{run['run']['id']}").json()["verdict"] == "failed"


@pytest.mark.parametrize(
    ("status", "message"), [("passed", "another result"), ("failed", "no run can have")]
)
def test_an_import_refuses_the_same(status, message):
    run = as_json(make_run(verdict="failed", cases={"a": "failed"}))
    Path("result.json").write_text(json.dumps(run))
    in_process("history", "import", "result.json")
    changed(changed(run, ("verdict",), "passed"), ("cases", 0, "status"), status)
    Path("result.json").write_text(json.dumps(run))
    assert message in in_process("history", "import", "result.json", expect=2).stderr


def test_shards_that_are_merged_again_after_one_ran_anew_are_another_run(server):
    write_run("a", case("a"), arguments="--a")
    flags, ids = ("--results-url", server.url), set()
    for status, expect in (("failed", 1), ("passed", 0)):
        write_run("b", case("b", status), arguments="--b")
        in_process("report", "a", "b", "--out", "merged", expect=expect)
        ids.add(json.loads(Path("merged/result.json").read_text())["run"]["id"])
        assert (
            "uploaded to" in in_process("publish", "merged", *flags, env={"API_KEY": TOKEN}).stderr
        )
    [id] = ids
    listed = server.get(RUNS, params={"limit": 1000}).json()["runs"]
    assert sorted(run["verdict"] for run in listed if run["id"].startswith(id)) == [
        "failed",
        "passed",
    ]


def test_every_result_of_the_first_release_is_taken(server):
    files = sorted((ROOT / "tests" / "compatibility").rglob("result.json"))
    assert files
    for file in files:
        answer = server.post(RUNS, content=file.read_bytes())
        assert answer.is_success, (file, answer.text)


def test_large_uploads_arrive_whole_beside_one_that_stalls(server):
    runs = [as_json(make_run(cases={f"t{n}": "passed" for n in range(4000)})) for _ in range(3)]

    def stalling_until_the_others_are_stored():
        body = json.dumps(runs[0]).encode()
        yield body[:-1]
        for run in runs[1:]:
            server.post(RUNS, json=run).raise_for_status()
        yield body[-1:]

    server.post(RUNS, content=stalling_until_the_others_are_stored()).raise_for_status()
    assert [server.get(f"{RUNS}/{run['run']['id']}").json() for run in runs] == runs
