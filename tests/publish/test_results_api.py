"""Uploads and baselines against a server that knows only TheRock's API."""

import fcntl
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec
import pytest
from msgspec.structs import replace

from ringcheck.cli.publish_options import PublishFlags
from ringcheck.cli.senders import make_senders
from ringcheck.host.machine import describe_machine
from ringcheck.model.bench.benchmarks import average_busbw
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.errors import DeliveryError
from ringcheck.model.store.results_api import Payload
from ringcheck.publish import results_api
from ringcheck.publish.http import Patience
from ringcheck.publish.results_api import ResultsApi
from ringcheck.publish.results_payload import make_payload
from ringcheck.publish.results_upload import ResultsUploader
from ringcheck.results.gate.baseline import Gate
from ringcheck.store.home import ringcheck_home
from support.cli import in_process
from support.history import TOKEN, make_run
from support.records import case, write_run


class TheRock(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/api/v1/rock-ci-results":
            return self.answer(404, {})
        if self.server.status == 200:
            self.server.taken.append((self.headers["Authorization"], json.loads(body)))
        return self.answer(self.server.status, {"echo": self.headers["Authorization"]})

    def do_GET(self):
        self.server.query = query = parse_qs(urlsplit(self.path).query)
        skip, limit = int(query["skip"][0]), int(query["limit"][0])
        self.answer(self.server.status, {"results": self.server.known[skip : skip + limit]})

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.page or json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def rock(monkeypatch):
    monkeypatch.setattr(results_api, "_PATIENCE", Patience(attempts=1, answer_seconds=60))
    with ThreadingHTTPServer(("127.0.0.1", 0), TheRock) as server:
        server.status, server.taken, server.known, server.page = 200, [], [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.api = ResultsApi((server.url,), TOKEN)
        server.upload = lambda result: ResultsUploader(server.api)(result, Path())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def taken_runs(rock):
    return [payload["deployment_info"]["ringcheck_run"] for _, payload in rock.taken]


def known(score, name="all_reduce_perf_float_sum", **config):
    config = {"test_name": "rccl", "sub_test_name": name, **config}
    return {"test_config": config, "test_metrics": [{"lkg_score": score}]}


def test_the_payload_names_things_as_therock_does(monkeypatch, tmp_path):
    (tmp_path / ".info").mkdir()
    (tmp_path / ".info/version-rocm").write_text("7.10.1-36\n")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setenv("CI_GROUP", "nightly")
    run = make_run(engine="rccl-tests")
    payload = make_payload(replace(run, run=replace(run.run, machine=describe_machine([]))))
    msgspec.convert(payload, Payload)
    assert payload["test_environment"] in ("bm", "vm", "docker")
    assert payload["build_info"] == {"rocm_version": "7.10.1-36"}
    assert payload["deployment_info"]["ci_group"] == "nightly"
    [result] = payload["results"]
    score = average_busbw(run.benchmarks[0].rows)
    assert result["test_metrics"] == [{"score": score, "unit": "GB/s", "flag": "H"}]
    names = ("test_name", "sub_test_name", "ngpu", "dtype", "operation")
    assert [result["test_config"][name] for name in names] == [
        *("rccl", "all_reduce_perf_float_sum", 8, "float", "sum")
    ]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ({"verdict": "failed"}, ("FAIL", ["GB/s"])),
        ({"verdict": "interrupted"}, ("FAIL", ["GB/s"])),
        ({"shared_gpu": True}, ("PASS", ["seconds"])),
        ({"cases": {"a": "passed", "b": "skipped"}}, ("PASS", ["seconds"])),
        ({"cases": {"a": "passed", "b": "crashed"}, "verdict": "failed"}, ("FAIL", [])),
        ({"cases": {}, "verdict": "no_verdict"}, ("FAIL", [])),
    ],
)
def test_only_a_good_run_offers_a_bandwidth_as_passed(run, expected):
    [result] = msgspec.convert(make_payload(make_run(**run)), Payload).results
    assert (result.test_result, [metric.unit for metric in result.test_metrics]) == expected


def test_failed_uploads_are_queued_and_arrive_once(rock):
    runs = [make_run() for _ in range(3)]
    for rock.status, run in ((503, runs[0]), (401, runs[1]), (503, runs[0])):
        with pytest.raises(DeliveryError, match="the next upload will send") as error:
            rock.upload(run)
        assert TOKEN not in str(error.value)
    queued = b"".join(path.read_bytes() for path in ringcheck_home().rglob("*.json"))
    assert (b"bm_config" in queued, TOKEN.encode() in queued) == (True, False)
    rock.status = 200
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(rock.upload, [runs[2], runs[1], runs[2], runs[2]]))
    assert rock.upload(runs[0]) == "already uploaded"
    assert sorted(taken_runs(rock)) == sorted(run.run.id for run in runs)
    assert {key for key, _ in rock.taken} == {f"Bearer {TOKEN}"}


def test_two_uploaders_of_one_process_id_send_a_run_once(rock, monkeypatch):
    link, run = os.link, make_run()

    def after_another_uploader(*paths):
        monkeypatch.setattr(os, "link", link)
        rock.upload(run)
        link(*paths)

    monkeypatch.setattr(os, "link", after_another_uploader)
    assert rock.upload(run) == "already uploaded"
    assert taken_runs(rock) == [run.run.id]


def test_publish_without_a_run_sends_the_queue(rock):
    rock.status = 503
    with pytest.raises(DeliveryError):
        rock.upload(run := make_run())
    assert "answered 503" in in_process("publish", "--results-url", rock.url).stderr
    in_process("publish", "--results-url", rock.url, "--require-delivery", expect=2)
    rock.status = 200
    for said in ("uploaded 1 queued run", "uploaded 0 queued runs"):
        assert said in in_process("publish", "--results-url", rock.url).stderr
    assert taken_runs(rock) == [run.run.id]
    assert "name a run directory" in in_process("publish", expect=2).stderr


def test_a_login_page_is_no_receipt(rock):
    write_run("run", case("a"))
    rock.page = b"\n<!DOCTYPE html><title>Sign in</title>"
    assert "not uploaded" in in_process("publish", "run", "--results-url", rock.url).stderr
    hook = f"{rock.url}/api/v1/rock-ci-results"
    assert "a web page" in in_process("publish", "run", "--notify-webhook", hook).stderr
    rock.page = None
    assert "uploaded 1 queued run" in in_process("publish", "--results-url", rock.url).stderr


def test_an_upload_that_another_process_has_in_hand_is_not_yet_uploaded(rock):
    rock.status, run = 503, make_run()
    with pytest.raises(DeliveryError):
        rock.upload(run)
    [queued] = ringcheck_home().glob("uploads/*/*.json")
    with ThreadPoolExecutor(1) as pool:
        with queued.open("r+b") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            waiting = pool.submit(rock.upload, run)
            wait([waiting], timeout=0.3)
        with pytest.raises(DeliveryError, match="answered 503"):
            waiting.result()


def test_a_required_queue_does_not_pass_over_what_another_process_has_in_hand(rock):
    rock.status = 503
    with pytest.raises(DeliveryError):
        rock.upload(make_run())
    [queued] = ringcheck_home().glob("uploads/*/*.json")
    with ThreadPoolExecutor(1) as pool:
        with queued.open("r+b") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            flags = ("--results-url", rock.url, "--require-delivery")
            waiting = pool.submit(in_process, "publish", *flags, expect=2)
            wait([waiting], timeout=1)
        assert "answered 503" in waiting.result().stderr


@pytest.mark.parametrize("first_answer", [200, 503])
def test_another_result_for_an_uploaded_run_is_not_called_uploaded(rock, first_answer):
    rock.status, run = first_answer, make_run(verdict="failed")
    with suppress(DeliveryError):
        rock.upload(run)
    rock.status = 200
    with pytest.raises(DeliveryError, match="another result"):
        rock.upload(replace(run, verdict="passed"))
    assert rock.upload(run) == "already uploaded"


def test_an_impossible_run_is_not_sent(rock):
    with pytest.raises(DeliveryError, match="no case with the status failed"):
        rock.upload(make_run(cases={"a": "passed", "b": "failed"}))
    assert rock.taken == []


def test_an_upload_that_the_server_finds_invalid_holds_up_no_other(rock):
    rock.status = 422
    with pytest.raises(DeliveryError, match="answered 422"):
        rock.upload(make_run())
    rock.status = 200
    assert rock.upload(make_run()) == "uploaded to 127.0.0.1"


def test_a_damaged_upload_is_set_aside_but_a_newer_one_is_kept(rock):
    rock.upload(make_run())
    [folder] = (ringcheck_home() / "uploads").iterdir()
    (folder / "1.json").write_text('{"format": 1, "payl')
    (folder / "2.json").write_text('{"format": 2, "other": "keys"}')
    for message in ("1.json is damaged", "2.json has format 2; upgrade"):
        with pytest.raises(DeliveryError, match=message):
            ResultsUploader(rock.api).send_queue()
    assert {"1.damaged", "2.json"} < {path.name for path in folder.iterdir()}


def test_the_fallback_is_used_and_a_home_is_not_needed(rock, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("RINGCHECK_HOME", "file/home")
    monkeypatch.setenv("BENCHMARK_DB_FALLBACK_URL", f"{rock.url}/")
    assert make_senders(PublishFlags()) == []
    [upload] = make_senders(PublishFlags(results_url=f"{rock.url}/moved"))
    upload(run := make_run(), Path())
    assert taken_runs(rock) == [run.run.id]


@pytest.mark.parametrize(("share", "verdict"), [(0.951, "passed"), (0.949, "failed")])
def test_more_than_five_percent_below_the_last_known_good_fails(rock, share, verdict):
    run = make_run(engine="rccl-tests")
    score = average_busbw(run.benchmarks[0].rows) / share
    rock.known = [*[known(1, "another")] * 700, known(score, ngpu=8), known(1, ngpu=4)]
    rock.known += [known(None), known(1, ringcheck_series="of other sizes")]
    [event] = Gate(None, rock.api, Criteria()).judge(run)
    assert (event.comparison.verdict, rock.query["lkg_score"]) == (verdict, ["true"])
    assert (len(event.comparison.differences), event.comparison.notes) == (1, ())


def test_no_last_known_good_is_a_warning_but_no_answer_is_no_verdict(rock):
    gate = Gate(None, rock.api, Criteria())
    assert [event.finding.code for event in gate.judge(make_run())] == ["no_baseline"]
    for rock.status, rock.known in ((500, []), (200, ["nonsense"])):
        assert [event.finding.code for event in gate.judge(make_run())] == ["nothing_tested"]
