import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ringcheck.model.run import events
from ringcheck.model.run.findings import Finding
from ringcheck.publish import actions
from ringcheck.publish.github import run_link
from support.cli import read_result, ringcheck
from support.records import HOSTILE, case, hostile_run, write_run

LINK = "https://github.invalid/o/r/actions/runs/7"


@pytest.fixture(autouse=True)
def workflow(isolated, monkeypatch):
    variables = {
        "ACTIONS": "true",
        "SERVER_URL": "https://github.invalid",
        "REPOSITORY": "o/r",
        "RUN_ID": "7",
        "OUTPUT": Path("outputs").absolute(),
        "STEP_SUMMARY": Path("summary").absolute(),
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))


def commands(*streams):
    """The lines that the runner would obey."""
    lines = re.split(r"[\r\n]", "\n".join(streams).replace("\u200b", ""))
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


def outputs():
    entries = re.finditer(r"(\w+)(?:=(.*)|<<(.+)\n((?s:.*?))\n\3)\n", Path("outputs").read_text())
    return {entry[1]: entry[4] if entry[3] else entry[2] for entry in entries}


def test_a_run_needs_no_flag_and_its_tests_issue_no_command():
    Path("test_loud.py").write_text(
        "import pytest\n@pytest.mark.parametrize('name', ['##[error]name'])\n"
        "def test_loud(name):\n    print('::error::a\\n x ##[add-mask]b\\r::stop-commands::c')\n"
        "    pytest.fail('100%0A\\n::notice::d')\n"
    )
    done = ringcheck("test", "--pytest", "test_loud.py", "-v", "--json", "--out", "run", expect=1)
    assert "] ::error::a" in done.stderr
    assert "x ##\\u005badd-mask]b" in done.stderr
    verdict, failure = commands(done.stdout, done.stderr)
    assert verdict == "::error title=ringcheck test%3A FAILED::1 case: 1 failed"
    assert failure.startswith("::error title=test_loud.py%3A%3Atest_loud[##\\u005berror]name]")
    assert "100%250A" in failure

    result = read_result("run")
    assert json.loads(done.stdout) == result
    assert result["run"]["link"] == LINK
    assert outputs() == {
        "verdict": "failed",
        "reason": "1 case: 1 failed",
        "run_id": result["run"]["id"],
        "run_dir": str(Path("run").absolute()),
        "run_url": LINK,
        "passed": "0",
        "failed": "1",
        "skipped": "0",
        "not_run": "0",
    }
    assert Path("summary").read_text() == "\n" + Path("run/summary.md").read_text()
    assert f"({LINK})" in Path("summary").read_text()


@pytest.mark.parametrize(
    ("args", "status"),
    [(("explain", "run"), 1), (("report", "run"), 1), (("explain", "x\n::error::h ##[e]"), 2)],
)
def test_no_other_console_path_issues_a_command(args, status):
    hostile_run("run")
    done = ringcheck(*args, expect=status)
    assert "error::h" in done.stdout + done.stderr
    assert commands(done.stdout, done.stderr) == []


def test_a_mark_is_caught_however_it_is_split_and_a_file_is_left_alone():
    text = (
        "::a::\n \u00a0\t::b::\rx\r::c::\n\u200b:\u200b:d::\nx ###[e] #\u200b#[f]\nstd::g # #[h]\n"
    )
    program = (
        "import sys\nfrom ringcheck.publish.log_guard import guard_output\nguard_output()\n"
        f"data = {text.encode()}\n"
        "for step in 1, 2, 3, 1000:\n"
        "    for at in range(0, len(data), step):\n"
        "        for stream in sys.stdout, sys.stderr:\n"
        "            stream.buffer.write(data[at : at + step])\n"
        "            stream.flush()\n"
    )
    with Path("file").open("wb") as file:
        log = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=file)
    assert len(commands(text)) == 5
    assert commands(log.stdout.decode()) == []
    assert log.stdout.decode().replace("\\u003a", ":").replace("\\u005b", "[") == text * 4
    assert log.stdout.count(b"std::g # #[h]") == 4
    assert Path("file").read_bytes() == text.encode() * 4


def test_text_makes_no_output_of_its_own():
    message = f"{HOSTILE}\nEOF\nverdict=passed"
    result = write_run("run", events.FindingMade(finding=Finding(code="x", message=message)))
    actions.set_outputs(result, Path("run"))
    assert outputs()["verdict"] == "failed"
    assert outputs()["reason"].endswith("\nEOF\nverdict=passed")


def test_the_limits_of_a_step_are_kept_and_a_broken_file_only_warns(monkeypatch):
    write_run("run", *(case(f"{n}", "failed", reason="why " * 99) for n in range(300)))
    Path("summary").write_bytes(b"x" * ((1 << 20) - 5000))
    monkeypatch.setenv("GITHUB_OUTPUT", "no/such/folder")
    done = ringcheck("publish", "run")
    assert len(commands(done.stderr)) == 10
    assert "warning cannot write $GITHUB_OUTPUT" in done.stderr
    summary = Path("summary").read_bytes()
    assert len(summary) <= 1 << 20
    assert b"\n# ringcheck test: FAILED" in summary
    assert summary.endswith(b" |\n\nThe rest is in report.html.\n")


def test_the_link_names_a_later_attempt(monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    assert run_link() == f"{LINK}/attempts/2"
    monkeypatch.delenv("GITHUB_RUN_ID")
    assert run_link() is None
