"""`ringcheck compare`."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from ringcheck import UsageError, compare, load_run
from ringcheck.model.run.events import FindingMade
from ringcheck.model.run.findings import Finding
from support.cli import in_process, ringcheck
from support.experiments import launches
from support.logs import RECORDED, recorded


def write_logs(folder, runs, debug=""):
    head = recorded("perf/cycles.log").splitlines()[1:12]
    Path(folder).mkdir()
    for number, run in enumerate(runs):
        head[2] = "# nThread 1 nGpus 1 minBytes 1024 maxBytes 131072 step: 2(factor) validation: 1"
        lines = [debug, *head]
        for row in run.rows:
            cell = row.out_of_place
            figures = f"{cell.time_us:.2f} {cell.algbw:.2f} {cell.algbw:.2f} 0"
            lines.append(f"{row.bytes:12} {row.bytes // 4} float sum -1 {figures} {figures}")
        average = sum(row.out_of_place.algbw for row in run.rows) / len(run.rows)
        lines += ["# Out of bounds values : 0 OK", f"# Avg bus bandwidth    : {average:g}", ""]
        Path(folder, f"{number}.log").write_text("\n".join(lines))
    return sorted(Path(folder).iterdir())


def debug_lines(name):
    lines = recorded(f"nccl2.30_one_host/{name}.log").splitlines()
    return "\n".join(line for line in lines if " NCCL INFO " in line and line.startswith("vm"))


def test_logs_are_compared_and_what_differs_is_shown():
    old = write_logs("old", launches(4, seed=1), debug_lines("search"))
    write_logs("new", launches(4, seed=2, slower={4096: 1.3}), debug_lines("max4"))
    done = ringcheck("compare", "--baseline", *old, "--candidate=new", "--json", expect=1)
    [comparison] = json.loads(done.stdout)["comparisons"]
    assert comparison["curves"][0]["sizes"][0]["baseline"]["launches"] == 4
    assert "slower at 4 KiB" in done.stderr.splitlines()[-1]
    assert "differs coll channels: 64 -> 4" in done.stderr
    assert "differs NCCL_MAX_NCHANNELS: unset -> 4" in done.stderr

    in_process("compare", "--baseline", "old", "--candidate", "new", "--out", "run", expect=1)
    assert load_run("run").comparisons[0].reason == comparison["reason"]
    assert "slower at 4 KiB" in Path("run/junit.xml").read_text()
    refused = in_process(
        "compare", "--baseline", "old", "--candidate", "run", "--out", "run", expect=2
    )
    assert "would replace" in refused.stderr


def test_one_log_against_one_needs_a_tolerance():
    [old], [new] = write_logs("old", launches(1, seed=1)), write_logs("new", launches(1, seed=2))
    both = ("compare", "--baseline", old, "--candidate", new)
    assert "128 KiB" in in_process(*both, expect=3).stdout
    assert "no size is more than 5% slower" in in_process(*both, "--tolerance", "5%").stdout
    piped = ("compare", "--baseline", old, "--candidate", "/dev/stdin", "--tolerance", "5")
    ringcheck(*piped, input=new.read_text())
    assert "0.05% or 5%" in in_process(*both, "--tolerance", "0.05", expect=2).stderr


def test_copies_of_one_launch_count_once():
    [old] = write_logs("old", launches(1, seed=1))
    write_logs("new", launches(1, seed=2, slower={1024: 1.1}))
    for number in range(1, 5):
        shutil.copy(old, f"old/{number}.log")
    found = compare("old", "new")
    assert (found.verdict, found.notes[0]) == ("no_verdict", "old/1.log is a copy of old/0.log")
    twins = [RECORDED / "perf/periter.json", RECORDED / "perf/periter.log"]
    assert compare(twins, twins).curves[0].sizes[0].baseline.launches == 1


def test_wrong_values_fail_and_bad_input_is_refused():
    assert compare(RECORDED / "perf/cycles.log", RECORDED / "perf/wrong.log").verdict == "failed"
    with pytest.raises(UsageError, match="the candidate has no benchmark"):
        compare(RECORDED / "perf/cycles.log", RECORDED / "junit")
    with pytest.raises(UsageError, match="no such file"):
        compare("absent", RECORDED / "perf/cycles.log")
    with pytest.raises(UsageError, match="not a fraction"):
        compare("a", "b", margin=float("nan"))


def test_a_launch_that_died_without_a_table_is_not_passed_over():
    write_logs("old", launches(4, seed=1))
    write_logs("new", launches(4, seed=2))
    Path("new/9.log").write_text("./a: error while loading shared libraries: libnccl.so.2: no\n")
    for candidate in ("new", "new/9.log"):
        found = compare("old", candidate)
        assert found.verdict == "failed"
        assert "new/9.log: the program cannot be linked" in found.reason
    found = compare("new", "old")
    assert found.verdict == "passed"
    assert found.notes[0].startswith("a launch of the baseline failed: new/9.log")


@pytest.mark.parametrize(
    ("code", "verdict"), [("wrong_library", "failed"), ("below_floor", "passed")]
)
def test_a_stored_run_on_the_wrong_library_does_not_pass(code, verdict):
    write_logs("old", launches(4, seed=1))
    write_logs("new", launches(4, seed=2))
    in_process("compare", "--baseline", "old", "--candidate", "new", "--out", "run")
    *events, end = Path("run/events.jsonl").read_bytes().splitlines(keepends=True)
    event = FindingMade(finding=Finding(code=code, message="candidate: no"))
    Path("run/events.jsonl").write_bytes(
        b"".join([*events, msgspec.json.encode(event), b"\n", end])
    )
    assert compare("old", "run").verdict == verdict


def test_osu_bandwidth_tables_are_compared():
    for name, rate in ("old", "100.00"), ("new", "50.00"):
        Path(name).write_text(
            f"# OSU MPI Bandwidth Test v7.5\n# Size  Bandwidth (MB/s)\n8 {rate}\n"
        )
    assert "100% slower at 8 B" in compare("old", "new", tolerance=0.05).reason
