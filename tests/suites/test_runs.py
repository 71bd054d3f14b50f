"""What holds across batches, runs and hosts."""

import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ringcheck import load_run
from ringcheck.runner.log import HEAD_BYTES, TAIL_BYTES
from support.cli import is_alive, start_ringcheck, wait_until
from support.frameworks import (
    FINE,
    Run,
    gtest_binary,
    journal,
    listed,
    noted_pids,
    remember,
)


def test_two_executables_of_one_name_keep_their_results_apart(fine):
    Path("other").mkdir()
    shutil.copy(gtest_binary(), "other")
    run = Run(*fine, "--gtest", "other/ring_tests", "-j", 3)

    suites = ElementTree.parse("run/junit.xml").findall("testsuite")
    assert [(suite.get("name"), len(suite)) for suite in suites] == [
        ("ring_tests", 12),
        ("ring_tests (2)", 12),
    ]
    assert len(journal()) == len(run.result["cases"]) == 24


def test_a_test_that_passes_on_retry_is_flaky(fine):
    run = Run(*fine, "--filter=Odd.FailsOnce", "--filter=Faults.Fails", "--retries", 2, expect=1)

    assert (run.statuses["Odd.FailsOnce"], run.statuses["Faults.Fails"]) == ("flaky", "failed")
    assert "is_first_try" in run.cases["Odd.FailsOnce"]["output"]
    assert sum("Faults.Fails" in batch for batch in run.batches) == 3
    assert len(journal()) == len(FINE)


def test_shards_are_disjoint_and_cover_everything_whatever_the_histories(fine, monkeypatch):
    shards = []
    for index in (1, 2, 3):
        remember({id: (number * index) % 5 for number, id in enumerate(FINE)})
        monkeypatch.setenv("SHARD_INDEX", str(index))
        monkeypatch.setenv("TOTAL_SHARDS", "3")
        shards.append(list(Run(*fine, "--seed", index).statuses))

    assert sorted(id for shard in shards for id in shard) == sorted(FINE)
    assert listed(*fine, "--shard", "1/3") == shards[0]


def test_a_flood_of_output_leaves_head_and_tail():
    run = Run("--gtest", gtest_binary(), "--filter=Odd.Floods", "--env=MEBIBYTES=36", expect=1)

    log = Path("run", run.result["jobs"][-1]["log"]).read_text()
    assert len(log) < HEAD_BYTES + 2 * TAIL_BYTES
    assert len(run.stdout) < 10_000
    for text in (log, run.cases["Odd.Floods"]["output"]):
        assert text.index("the head") < text.index("ringcheck left out") < text.index("the tail")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_true_partial_report_and_no_process(number):
    Path("test_it.py").write_text(
        "import os, subprocess, time\n"
        "def test_hangs():\n"
        "    daemon = subprocess.Popen(['sleep', '100'], start_new_session=True)\n"
        "    with open(os.environ['JOURNAL'], 'a') as journal:\n"
        "        journal.write(f'pid {os.getpid()}\\npid {daemon.pid}\\n')\n"
        "    time.sleep(100)\n"
    )
    filters = ("--filter=Shared.One", "--filter=*angs")
    suites = ("--gtest", gtest_binary(), "--pytest", "test_it.py")
    with start_ringcheck("test", *suites, *filters, "-j", 4, "--out", "run") as process:
        try:
            wait_until(lambda: len(noted_pids()) == 3)
            wait_until(lambda: "passed" in {case.status for case in load_run("run").cases})
        finally:
            process.send_signal(number)
        _, stderr = process.communicate()

    assert not stderr
    result = load_run("run")
    assert result.verdict == "interrupted"
    assert {case.id: case.status for case in result.cases} == {
        "Shared.One": "passed",
        "Faults.Hangs": "not_run",
        "test_it.py::test_hangs": "not_run",
    }
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, noted_pids())))
    else:
        assert process.returncode == 128 + number
        assert not any(map(is_alive, noted_pids()))
        assert ElementTree.parse("run/junit.xml").getroot().get("errors") == "2"
