import asyncio
import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import httpx
import jsonschema
import msgspec
import pytest
from msgspec.structs import replace

from ringcheck.publish.results_payload import make_payload
from ringcheck.server.access import Access, find_token
from ringcheck.server.app import make_app
from ringcheck.store.home import ringcheck_home
from ringcheck.store.runs import list_runs, store_run
from ringcheck.store.trends import list_series
from support.bench import bench
from support.cli import in_process, wait_until
from support.history import BEARER, TOKEN, make_run, serving
from support.libraries import slow_mpi
from support.records import HOSTILE, case, sweep, write_run

RESULTS, RUNS = "/api/v1/rock-ci-results", "/api/v1/runs"


@cache
def application(open_to_read):
    return make_app(Access(TOKEN, open_to_read), 100_000)


def call(method, path, *, open_to_read=True, headers=BEARER, **options):
    """Asks the application in this process."""

    async def request():
        transport = httpx.ASGITransport(application(open_to_read))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.request(method, path, headers=headers, **options)

    return asyncio.run(request())


def as_json(result):
    return json.loads(msgspec.json.encode(result))


def test_a_runner_with_an_empty_home_fails_against_the_servers_baseline(monkeypatch):
    # A lone rank waits for no other, so its time stays short on a busy machine.
    options = ("--ranks", 1, "--min-bytes", "4K", "--max-bytes", "4K", "--baseline", "last-good")
    options += ("--iters", 1, "--warmup-iters", 0)
    with serving("server-home") as server:
        env = {"BENCHMARK_DB_URL": server.url, "API_KEY": TOKEN}
        first = bench(*options, env=env)
        slow = ("--library", slow_mpi())
        second = bench(*options, *slow, env={**env, "RINGCHECK_HOME": "empty"}, expect=1)
        assert second["reason"].startswith(f"against run {first['run']['id']}, all_reduce_float")
        monkeypatch.setenv("API_KEY", TOKEN)
        # From a home that does not know that it was sent.
        assert "uploaded to" in in_process("publish", "run", "--results-url", server.url).stderr
        runs = server.get(RUNS).json()["runs"]
        assert [run["verdict"] for run in runs] == ["failed", "passed"]
        assert server.get(f"{RUNS}/{runs[0]['id']}").json() == second
        assert "FAILED" in server.get(f"/runs/{runs[0]['id']}").text
        assert server.get(RESULTS).json()["total"] == 2
    for path in Path("run").rglob("*.*"):
        assert TOKEN not in path.read_text()


def test_a_merged_run_is_taken_and_shown_but_is_no_baseline():
    for name in ("a", "b"):
        write_run(name, *sweep(), case("all_reduce"), command="bench", arguments=f"--{name}")
    in_process("report", "a", "b", "--out", "merged")
    id = call("POST", RUNS, content=Path("merged/result.json").read_bytes()).json()["id"]
    assert "2 runs, 2 cases" in call("GET", f"/runs/{id}").text
    assert list_series() == []
    done = in_process("history", "import", "merged")
    assert done.stdout == "imported 0 runs; 1 already stored\n"


def test_sixteen_uploaders_and_a_killed_server_lose_nothing_that_was_acknowledged():
    acknowledged = []

    def upload_until_it_dies(_):
        with contextlib.suppress(httpx.TransportError):
            while True:
                answer = server.post(RUNS, content=msgspec.json.encode(make_run()))
                acknowledged.append(answer.raise_for_status().json()["id"])

    with serving(ringcheck_home()) as server, ThreadPoolExecutor(16) as pool:
        half = socket.create_connection((server.base_url.host, server.base_url.port))
        head = f"POST {RUNS} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        half.sendall(f"{head}Content-Length: 999\r\n\r\n{{".encode())
        uploads = pool.map(upload_until_it_dies, range(16))
        try:
            wait_until(lambda: len(acknowledged) > 48, 120)
        finally:
            server.process.kill()
            half.close()
        list(uploads)
    assert {run.id for run in list_runs(limit=10_000)} >= set(acknowledged)
    assert store_run(make_run()).new


@pytest.mark.parametrize("path", [RESULTS, RUNS])
def test_writing_needs_the_token(path):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
        assert call("POST", path, headers=headers, json={}).status_code == 401
    assert call("POST", path, headers={}, auth=("", TOKEN), json={}).status_code == 401


@pytest.mark.parametrize("path", ["/", "/trends", "/openapi.json", RESULTS, RUNS])
def test_reading_needs_it_unless_on_loopback(path):
    assert call("GET", path, headers={}).status_code == 200
    assert call("GET", path, headers={}, open_to_read=False).status_code == 401
    assert call("GET", path, headers={}, open_to_read=False, auth=("me", TOKEN)).is_success
    assert call("GET", path, open_to_read=False).status_code == 200
    for relayed in ({"Host": "results.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert call("GET", path, headers=relayed).status_code == 401


def test_without_a_key_a_private_token_is_made_and_kept():
    ringcheck_home().mkdir()
    token, source = find_token()
    assert (len(token) > 40, Path(source).stat().st_mode & 0o777) == (True, 0o600)
    assert find_token() == (token, source)


def test_a_refusal_names_the_field():
    payload, run = make_payload(make_run()), as_json(make_run())
    payload["results"][0]["test_metrics"][0]["score"] = "fast"
    cases = [
        (RESULTS, payload, "$.results[0].test_metrics[0].score"),
        (RESULTS, {**payload, "bm_config": {}}, "os_name"),
        (RUNS, {**run, "verdict": "fine"}, "$.verdict"),
        (RUNS, {**run, "format": 99}, "$.format"),
        (RUNS, {**run, "run": {**run["run"], "id": "../x"}}, "$.run.id"),
        (RUNS, {**run, "run": {**run["run"], "started": "2026-01-01T00:00:00"}}, "$.run.started"),
        ("/api/v1/baselines", [{"sizes": [1 << 63]}], "$[0].sizes[0]"),
    ]
    for path, body, field in cases:
        answer = call("POST", path, json=body)
        assert (answer.status_code, field in answer.json()["detail"]) == (422, True), answer.text
    for body in (b"", b"{", b'{"a": ' + b"[" * 50_000, b'{"test_environment": "\xff"}'):
        assert call("POST", RESULTS, content=body).status_code == 400
    assert "limit" in call("GET", f"{RESULTS}?limit=0").text
    assert [call("GET", path).status_code for path in ("/runs/x", "/trends/x")] == [404, 404]
    assert list_runs(limit=1) == []


def test_a_body_over_the_limit_is_refused_with_or_without_a_length():
    async def endless():
        while True:
            yield b" " * 4096

    for body in (b" " * 100_001, endless()):
        assert call("POST", RUNS, content=body).status_code == 413


def test_results_are_paged_and_the_last_known_good_is_the_newest_pass():
    payloads = [
        make_payload(run) for run in (make_run(1), make_run(2), make_run(3, verdict="failed"))
    ]
    payloads[0]["build_info"]["rocm_version"] = "7.0"
    sent = [call("POST", RESULTS, json=payloads[turn]).json()["new"] for turn in (1, 2, 0, 1)]
    assert sent == [True, True, True, False]
    scores = [payload["results"][0]["test_metrics"][0]["score"] for payload in payloads]

    def listed(query, field):
        results = call("GET", f"{RESULTS}?{query}").json()["results"]
        return [result["test_metrics"][0][field] for result in results]

    assert listed("skip=1&limit=2", "score") == [scores[1], scores[0]]
    assert listed("lkg_score=true", "lkg_score") == [scores[1]]
    # As TheRock's client asks: the test's name is a parameter without a value.
    assert (
        listed("skip=0&limit=600&rocm_version=7.0&rccl&lkg_score=true", "lkg_score") == scores[:1]
    )


def test_pages_show_the_change_and_keep_text_as_text():
    hostile = {"library_version": HOSTILE, "devices": (HOSTILE,), "host": HOSTILE}
    results = [make_run(1 if turn < 4 else 1.5, **hostile) for turn in range(8)]
    for result in results:
        store_run(replace(result, reason=HOSTILE))
    series = call("GET", "/trends").text.partition('href="trends/')[2][:16]
    pages = [call("GET", path).text for path in ("/", "/trends", f"/trends/{series}?size=1000000")]
    for page in pages:
        assert "&lt;script&gt;window" in page
        assert not any(raw in page for raw in ("<script>window", "\x00", "\x1b"))
    assert "50% slower at 1 MiB" in pages[2]


def test_the_openapi_description_fits_what_is_sent_and_answered():
    description = call("GET", "/openapi.json").json()

    def check(content, part):
        schema = part["content"]["application/json"]["schema"]
        jsonschema.validate(content, {**schema, "components": description["components"]})

    for path, body in ((RESULTS, make_payload(make_run())), (RUNS, as_json(make_run()))):
        route = description["paths"][path]
        check(body, route["post"]["requestBody"])
        check(call("POST", path, json=body).json(), route["post"]["responses"]["200"])
        check(call("GET", path).json(), route["get"]["responses"]["200"])
        with pytest.raises(jsonschema.ValidationError):
            check({}, route["post"]["requestBody"])
