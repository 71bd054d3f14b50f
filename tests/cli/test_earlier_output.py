"""A command that is refused does not leave an earlier pass where its own result was expected."""

import fcntl
from pathlib import Path

import pytest
import typer

from ringcheck import load_run
from ringcheck.cli.main import app
from support.cli import in_process
from support.logs import table
from support.records import case, write_run

_GROUP = typer.main.get_command(app)
WITH_OUT = [
    name
    for name in _GROUP.list_commands(None)
    if any("--out" in parameter.opts for parameter in _GROUP.commands[name].params)
]


def passed_run(path="results", command="test", status="passed"):
    write_run(path, case("a", status), command=command)
    Path(path, "logs/0001-unit.log").write_text("output")
    in_process("report", path, expect=int(status != "passed"))


def files(path="results"):
    return {each: each.read_bytes() for each in Path(path).rglob("*") if each.is_file()}


def assert_set_aside(*args, path="results"):
    before = files(path)
    assert ".earlier-" in in_process(*args, expect=2).stderr
    assert sorted(files(path).values()) == sorted(before.values())
    assert [each for each in files(path) if ".earlier-" not in str(each)] == []
    assert not {"junit.xml", "result.json"} & {each.name for each in files(path)}


@pytest.mark.parametrize("command", WITH_OUT)
@pytest.mark.parametrize("mistake", [["--no-such-flag"], ["--config", "absent.yaml"]])
def test_every_command_sets_the_earlier_run_aside(command, mistake):
    passed_run("source")
    if command == "report":
        in_process("report", "source", "--out", "results")
    else:
        passed_run()
    assert_set_aside(command, *mistake, "--out", "results")


@pytest.mark.parametrize(
    "line",
    [
        "bench --out=results --iters none",
        "bench --out elsewhere --out results --library absent.so",
        "bench --out results --iters",
        "bench --out results --baseline results --ranks 0",
        "bench --out results https://example.invalid/hook",
        "bnech --out results",
        "--out results bench",
        "test --replay absent --out results",
        "compare --baseline absent --candidate absent --out results",
    ],
)
def test_whatever_refuses_it(line):
    passed_run()
    assert_set_aside(*line.split())
    assert load_run("results/.earlier-1").verdict == "passed"


def test_the_directory_may_come_from_the_settings():
    Path("ci").mkdir()
    Path("ci/settings.yaml").write_text("bench:\n  iters: none\n  out: results\n")
    passed_run("ci/results")
    assert_set_aside("bench", "--config", "ci/settings.yaml", path="ci/results")


def test_later_steps_miss_the_run_and_a_second_refusal_loses_nothing():
    passed_run("all/other")
    for _ in range(2):
        passed_run("all/results")
        assert_set_aside("bench", "--typo", "--out", "all/results", path="all/results")
    for line in "publish all/results", "report all", "explain all", "history import all":
        assert "its last command was refused" in in_process(*line.split(), expect=2).stderr
    passed_run("all/results")
    in_process("report", "all")


def test_a_commands_own_files_go_too_but_not_a_strangers():
    passed_run(command="experiment")
    for name in "manifest.txt", "performance_summary.csv", "mine.csv", "logs/build.log":
        Path("results", name).write_text(name)
    in_process("experiment", "absent.yaml", "--out", "results", expect=2)
    assert {each.name for each in files() if ".earlier-1" not in each.parts} == {
        "mine.csv",
        "build.log",
    }


@pytest.mark.parametrize("output", ["-o site/r.json", "-osite/r.json", "--output=site/r.json"])
def test_a_single_report_is_set_aside_and_not_read_again(output):
    Path("a.log").write_text(table())
    in_process("report", "a.log", "-o", "site/r.json")
    in_process("report", "absent.log", *output.split(), expect=2)
    assert [each.name for each in files("site")] == ["r.json.~1~"]
    in_process("explain", "site", expect=3)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("bench --typo --dry-run --out results", "passed"),
        ("bench --typo -- --out results", "passed"),
        ("publish --out results", "passed"),
        ("report absent --out results", "passed"),
        ("compare --baseline results --candidate absent --out results", "passed"),
        ("test --rerun-failed results --typo --out results", "failed"),
    ],
)
def test_a_run_that_the_command_would_not_replace_or_still_needs_stays(line, status):
    passed_run(status=status)
    before = files()
    in_process(*line.split(), expect=2)
    assert files() == before


def test_a_run_that_is_being_written_stays():
    passed_run()
    before = files()
    with Path("results/events.jsonl").open("ab") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        in_process("bench", "--typo", "--out", "results", expect=2)
    assert files() == before
