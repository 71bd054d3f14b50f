"""The steps of the example's workflow, as GitHub would run them, with each planted fault."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from support.cli import in_process, read_result
from support.needs import ROOT, program, python_packages

EXAMPLE = ROOT / "examples" / "libring"
ROWS, COLUMNS = 24, 80
ACTIONS = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "step-summary.md"}
PATIENT = "--timeout 120"
BRIEF = "--max-bytes 64K --min-bytes 64K --iters 1 --cycles 1 --warmup-iters 0"
PROGRESS = re.compile(r"^\[\d+/\d+, .*\n", re.M)  # a busy machine gets more of these lines


@pytest.fixture(autouse=True)
def project(monkeypatch):
    for name in ("cc", "make", "patch"):
        program(name, "build-essential")
    made = shutil.ignore_patterns("build", "history", "last-good", "report", "results", ".venv")
    shutil.copytree(EXAMPLE, ".", ignore=made, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for name in ("MAKEFLAGS", "MAKELEVEL", "ARGS"):  # of `make test`
        monkeypatch.delenv(name, raising=False)


def run_workflow(hook, fault="", **args):
    """The steps' logs, and the step that failed. `args` picks steps, and gives their ARGS."""
    workflow = yaml.safe_load(Path(".github/workflows/check.yml").read_text())
    logs, failed = {}, None
    for step in workflow["jobs"]["check"]["steps"]:
        if not step.get("run", "").startswith("make "):
            continue
        name = step["run"].removeprefix("make ")
        if name not in (*args, "build", "report", "notify", "keep"):
            continue
        if failed and step.get("if") != "${{ !cancelled() }}":
            continue
        secrets = {"${{ secrets.CHAT_WEBHOOK }}": hook.url()}
        env = {key: secrets[value] for key, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            env={**os.environ, **ACTIONS, **env, "FAULT": fault, "ARGS": args.get(name, "")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        logs[name] = PROGRESS.sub("", done.stdout)
        failed = failed or (name if done.returncode else None)
    return logs, failed


def assert_on_both_screens(log, top, bottom):
    """A CI log is read from its top. A terminal shows the end, with long lines wrapped."""
    lines = [line for line in log.splitlines() if not line.startswith("::")]
    for pattern in top:
        assert re.search(pattern, "\n".join(lines[:ROWS]), re.M), log
    while sum(len(textwrap.wrap(line, COLUMNS)) or 1 for line in lines) >= ROWS:
        del lines[0]
    for pattern in bottom:
        assert re.search(pattern, "\n".join(lines), re.M), log


def pass_unit_step():
    subprocess.run(["make", "build", "unit", f"ARGS={PATIENT}"], check=True)


def only_message(hook):
    [body] = hook.received
    return body.decode()


def test_a_sound_build_passes_each_step_and_becomes_the_last_good_one(hook):
    python_packages("torch")
    one_test = "--test test_collective[barrier]"
    logs, failed = run_workflow(hook, unit=PATIENT, ranks=PATIENT, torch=one_test, bench=BRIEF)
    assert failed is None, logs[failed]
    assert list(logs) == ["build", "unit", "ranks", "torch", "bench", "report", "notify", "keep"]
    library = str(Path("build/libring.so").resolve())
    for step, ranks in (("unit", 1), ("ranks", 3), ("bench", 2)):
        proven = {
            rank["rank"]
            for job in read_result(f"results/{step}")["jobs"]
            for rank in job["ranks"]
            if library in [each["path"] for each in rank["libraries"]]
        }
        assert proven == set(range(ranks))
    assert "speed is not judged" in logs["bench"]
    for text in (logs["torch"], Path("report/summary.md").read_text()):
        assert "tests no NCCL, RCCL or MPI" in text
    assert "PASSED" in only_message(hook)
    assert Path("last-good/libring.so").read_bytes() == Path(library).read_bytes()


def test_a_wrong_sum(hook):
    logs, failed = run_workflow(hook, "wrong-sum", ranks=PATIENT)
    assert failed == "ranks"
    where = r"tests/test_ranks.py::test_\S+.*: ranks 0-2: .*(element \d+ is \d+, not \d+|assert)"
    assert_on_both_screens(
        logs["ranks"],
        top=[f"^FAILED {where}", "^  rerun: .*mpiexec -n 3"],
        bottom=[f"^failed {where}", "^next .*--rerun-failed results/ranks$", "^FAILED: .*4 failed"],
    )
    for log in (logs["ranks"], in_process("report", "results/ranks", expect=1).stdout):
        assert Path(re.search(r"^  log: (.*)", log, re.M)[1]).is_file()
    assert "element 5 is 6, not 18" in only_message(hook)
    assert not Path("last-good").exists()
    assert Path("src/ring.c").read_text() == (EXAMPLE / "src/ring.c").read_text()


def test_check_finds_the_wrong_sum(hook):
    logs, failed = run_workflow(hook, "wrong-sum", check="--seconds 2 --seed 1 --max-bytes 1K")
    assert failed == "check"
    assert re.search(r"^FAILED: all_reduce, .* 2 ranks: the .*element", logs["check"], re.M)
    assert Path("results/check/repro1.c").exists()


@pytest.mark.parametrize("fault", ["wrong-sum", "hang", "slowdown"])
def test_each_fault_can_be_planted_in_a_history_to_bisect(fault, monkeypatch):
    subprocess.run(["sh", "faults/history.sh", fault], check=True)
    subprocess.run(["make", "build", f"FAULT={fault}"], check=True)
    assert Path("history/src/ring.c").read_text().startswith(Path("build/ring.c").read_text())
    monkeypatch.chdir("history")
    words = ("--good", "good", "--build", "make build", "--dry-run", "--", "bench")
    assert "12 commits" in in_process("bisect", *words).stdout


def test_a_hang(hook):
    logs, failed = run_workflow(hook, "hang", ranks="--timeout 1.5 --filter *test_sum[1]")
    assert failed == "ranks"
    # On a busy machine the sound ranks may not have finished either.
    where = r"tests/test_ranks.py::test_sum\[1\].*: ranks? \S*2: did not finish in 1.5 s"
    assert_on_both_screens(
        logs["ranks"],
        top=[f"^TIMED OUT {where}", "^  rerun: "],
        bottom=[f"^timed out {where}", r"^  see .*stacks\.txt", "^  try: ", "^FAILED: .*timed out"],
    )
    assert "did not finish" in only_message(hook)
    [hang] = [each for each in read_result("report")["findings"] if each["code"] == "hang"]
    may_trace = "ring.c" in Path(hang["evidence"]["path"]).read_text()
    if may_trace and hang["ranks"] == [2]:
        assert re.search(r"^timed out .* in MPI_Allreduce \(ring.c:\d+\)", logs["ranks"], re.M)


def test_a_slowdown(hook):
    subprocess.run(["make", "build", "keep"], check=True)
    patch = Path("faults/slowdown.patch")  # far beyond any noise, so that one launch will do
    patch.write_text(patch.read_text().replace("began + 1.10 *", "began + 0.2 + 1.10 *"))
    logs, failed = run_workflow(hook, "slowdown", bench=f"{BRIEF} --launches 1 --tolerance 5%")
    assert failed == "bench"
    said = [
        r"^slower all_reduce_float_sum is \S+% slower at 64 KiB",
        "^differs library: .*/last-good/libring.so .* -> .*/build/libring.so",
        "^next .*--min-bytes 65536 --max-bytes 65536$",
        r"^FAILED: all_reduce_float_sum is \S+% slower",
    ]
    assert_on_both_screens(logs["bench"], top=said, bottom=said)
    assert "differs LD_" not in logs["bench"]
    assert "slower at 64 KiB" in only_message(hook)


def test_after_a_fix_the_suggested_command_reruns_the_failures(hook):
    logs, _ = run_workflow(hook, "wrong-sum", ranks=f"{PATIENT} --filter *test_sum[6]")
    suggested = re.search(r"^next after a fix, run: (.*)", logs["ranks"], re.M)[1]
    subprocess.run(["make", "build"], check=True)
    assert "PASSED: 1 case" in subprocess.check_output(suggested, shell=True, text=True)


def test_the_results_of_an_earlier_build_are_not_reported():
    pass_unit_step()
    subprocess.run(["make", "build"], check=True)
    report = subprocess.run(["make", "report"], capture_output=True, text=True)
    assert report.returncode
    assert "No step has run" in report.stdout


def test_on_a_laptop_the_webhook_is_optional(hook):
    pass_unit_step()
    said = subprocess.check_output(["make", "report", "notify"], text=True)
    assert "No message is sent" in said
    env = {**os.environ, "RINGCHECK_NOTIFY_WEBHOOK": hook.url()}
    subprocess.run(["make", "notify"], env=env, check=True)
    assert "PASSED" in only_message(hook)


def test_a_step_without_a_result_is_not_reported_as_a_pass():
    pass_unit_step()
    assert subprocess.run(["make", "bench", "ARGS=--no-such-option"]).returncode
    report = subprocess.run(["make", "report"], capture_output=True, text=True)
    assert "ringcheck: results/bench holds no run" in report.stderr
    assert not Path("report").exists()
