"""What a release stored opens whole and gives the same results, and what it offered is still there.

New keys, flags and fields are allowed. None may vanish or change.
"""

import json
from pathlib import Path

import msgspec
import pytest
from compatibility.questions import TOKEN, TOPICS, json_answer, run_command, serving
from compatibility.release import Release, address_queue_to, move_project_here

import ringcheck
from support.build import compiled

RELEASES = [Release(folder) for folder in sorted(Path(__file__).parent.glob("release_*/"))]
RUNS = [
    pytest.param(release, run, id=f"{release.folder.name}/{run}")
    for release in RELEASES
    for run in release.runs
]


# Without --launches, `bench --against` now measures until it is decided.
CHANGED_ON_PURPOSE = {"$.ringcheck bench.--launches.default is gone"}


def losses(old, new, place="$"):
    """Yields whatever `old` has that `new` lacks, or has with another value."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from losses(value, new[key], f"{place}.{key}")
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield f"{place} was {old!r}, and is {new!r}"


def assert_kept(old, new):
    lost = [loss for loss in losses(old, new) if loss not in CHANGED_ON_PURPOSE]
    assert not lost, "\n".join(lost)


@pytest.fixture(params=RELEASES, ids=lambda release: release.folder.name)
def release(request):
    request.param.restore()
    return request.param


@pytest.fixture
def built(release):
    """The project is here, with its test program."""
    move_project_here()
    program = compiled("unit", [release.folder / "project/unit.cc"], "-lgtest", "-pthread")
    for name in ("unit", "unbuilt"):
        Path(name).symlink_to(program)


def batches(result):
    return [job["cases"] for job in result["jobs"] if job["cases"]]


@pytest.mark.parametrize("topic", TOPICS)
def test_the_answers_are_the_same(release, topic):
    assert_kept(json.loads(release.answers_file(topic).read_text()), TOPICS[topic](release))


@pytest.mark.parametrize(("stored", "run"), RUNS)
def test_a_run_opens_whole(stored, run):
    loaded = ringcheck.load_run(stored.folder / run)
    assert_kept(stored.result(run), json.loads(msgspec.json.encode(loaded)))


def test_rebuilt_reports_lose_nothing(release):
    for run in release.runs:
        run_command(f"report {run}")
        assert_kept(release.result(run), json.loads(Path(run, "result.json").read_text()))
        for file in (release.folder / run).iterdir():
            if file.name != "result.json":
                assert Path(run, file.name).read_bytes() == file.read_bytes(), file
        assert Path(run, "report.html").exists() == Path(run, "events.jsonl").exists()


def test_shards_merge_as_they_did(release):
    merged = json_answer("report runs/shard_1 runs/shard_2")["output"]
    old = release.result("runs/merged")
    del old["run"]  # it describes the command that merged them
    assert_kept(old, merged)


@pytest.mark.usefixtures("built")
def test_a_rerun_takes_the_failed_tests_and_all_of_a_suite_that_was_not_listed():
    result = json_answer("test --rerun-failed runs/test_failed --filter Ring.*")["output"]
    assert {(case["suite"], case["id"].removeprefix("Ring.")) for case in result["cases"]} == {
        *(("unit", name) for name in ("Wraps", "Crashes")),
        *(("unbuilt", name) for name in ("Adds", "Gathers", "Wraps", "Crashes")),
        *(("unbuilt", name) for name in ("Wobbles", "Skips", "Waits")),
    }


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize("run", ["runs/interrupted", "runs/killed"])
def test_a_rerun_takes_what_an_ended_run_left(release, run):
    left = {case["id"] for case in release.result(run)["cases"] if case["status"] == "not_run"}
    result = json_answer(f"test --rerun-failed {run}")["output"]
    assert {case["id"] for case in result["cases"]} == left


@pytest.mark.usefixtures("built")
def test_a_replay_has_the_same_batches(release):
    result = json_answer("test --replay runs/test_passed")["output"]
    assert sorted(batches(result)) == sorted(batches(release.result("runs/test_passed")))


@pytest.mark.usefixtures("built")
def test_the_durations_give_a_slow_test_a_process_of_its_own():
    result = json_answer("test --gtest unit --filter Many/* -j 2 --seed 1")["output"]
    assert ["Many/Paced.Sleeps/5"] in batches(result)
    assert not result["findings"]


def test_the_queue_is_delivered_once(release, tmp_path):
    queued = release.result("runs/test_passed")
    with serving(tmp_path / "server-home") as client:
        url = str(client.base_url).rstrip("/")
        queue = address_queue_to(url)
        for _ in range(2):
            assert run_command(f"publish --results-url {url}", API_KEY=TOKEN)[0] == 0
            assert [file.suffix for file in queue.iterdir()] == [".sent"]
        assert_kept(queued, client.get(f"/api/v1/runs/{queued['run']['id']}").json())
        # The run is known by what it was then, so it does not count as a new one.
        assert run_command(f"publish runs/test_passed --results-url {url}", API_KEY=TOKEN)[0] == 0
        assert [file.suffix for file in queue.iterdir()] == [".sent"]
        assert client.get("/api/v1/rock-ci-results").json()["total"] == 1
