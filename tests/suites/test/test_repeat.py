"""`--seed`, `--replay` and `--rerun-failed`."""

import os
from pathlib import Path

from support.frameworks import (
    FINE,
    Run,
    catch2_binary,
    cmake_project,
    gtest_binary,
    journal,
    refusal,
    remember,
)


def take_processes():
    """The tests that each process really ran, in their order."""
    processes = {}
    for pid, number in map(str.split, journal()):
        processes.setdefault(pid, []).append(number)
    Path(os.environ["JOURNAL"]).unlink()
    return sorted(processes.values())


def test_a_seed_repeats_an_order(fine, monkeypatch):
    def order(*seed):
        remember(dict.fromkeys(FINE, 0.1))
        run = Run(*fine, "-j", 1, *seed)
        return int(run.stdout.split()[1].rstrip(",")), take_processes()

    seed, first = order()
    assert order("--seed", seed) == (seed, first)
    assert order("--seed", seed + 1)[1] != first
    monkeypatch.setenv("TEST_SHUFFLE_SEED", str(seed))
    assert order() == (seed, first)


def test_a_replay_repeats_the_batches_whatever_the_history(fine):
    crashes = ("--filter", "Faults.Segfaults", "--filter", "Faults.Exits")
    first = Run(*fine, *crashes, "-j", 3, "--retries", 1, expect=1, out="first")
    processes = take_processes()
    remember(dict.fromkeys(FINE, 0.1) | {FINE[3]: 50})

    again = Run("--replay", "first", expect=1)
    assert sorted(again.batches) == sorted(first.batches)
    assert take_processes() == processes
    assert again.statuses == first.statuses


def test_a_run_is_found_by_its_id_or_its_result_file(fine):
    first = Run(*fine, out="first")
    Path("first/result.json").rename("copy.json")
    for name in (first.result["run"]["id"], "copy.json"):
        assert Run("--replay", name).statuses == first.statuses


def test_a_run_of_a_framework_that_this_release_lacks_is_refused(fine):
    Run(*fine)
    record = Path("run/events.jsonl")
    record.write_text(record.read_text().replace('["gtest",', '["tap",'))
    assert "unknown framework 'tap'" in refusal("--replay", "run")


def test_only_what_failed_is_rerun(fine, monkeypatch):
    more = ("--filter", "Odd.FailsOnce", "--filter", "Odd.NeedsASetting", "--gtest", "late")
    Run(*fine, *more, "--env", "SPEED=fast", expect=1)
    assert "the value of SPEED" in refusal("--rerun-failed", "run")

    Path("late").symlink_to(gtest_binary())
    monkeypatch.setenv("SHARD_INDEX", "2")
    monkeypatch.setenv("TOTAL_SHARDS", "1000")
    again = ("--rerun-failed", "run", "--env", "SPEED=slow")
    run = Run(
        *again,
        "--exclude",
        "Faults.*",
        "--exclude",
        "*Floods",
        "--exclude=*Silently",
        "--exclude=Many*",
        "--exclude=Isolated.*",
    )
    ran = {(case["suite"], case["id"]) for case in run.result["cases"]}
    odd = ["Odd.FailsOnce", "Odd.NeedsASetting"]
    assert ran == {("ring_tests", id) for id in odd} | {
        ("late", id) for id in (*odd, "Shared.One", "Shared.Two")
    }
    assert not Run(*again, expect=3).cases


def test_a_repeat_may_move_to_other_hosts():
    def repeat(*flags):
        settings = Run("--replay", "run", *flags).result["run"]["settings"]
        return settings["launcher"], bool(settings["hostfile"]), settings["nodes"]

    Path("hosts").write_text("localhost\n")
    Run("--catch2", catch2_binary(), "--filter", "passes", "--nodes", 2)  # it stays on this host
    assert repeat("--launcher", "local") == ("local", False, None)
    assert repeat("--hostfile", "hosts") == ("local", True, None)
    assert repeat("--nodes", 3) == ("auto", False, 3)
    assert repeat("--hostfile", "hosts") == ("auto", True, None)


def test_a_test_with_its_suite_s_name_is_not_taken_for_a_suite_that_could_not_be_listed():
    build = cmake_project("add_test(NAME build COMMAND ./absent)\nadd_test(NAME fine COMMAND true)")
    assert Run("--ctest", build, expect=1).statuses == {"build": "failed", "fine": "passed"}
    assert Run("--rerun-failed", "run", expect=1).statuses == {"build": "failed"}


def test_a_run_without_a_profile_can_be_repeated_after_its_settings_are_gone():
    Path("ringcheck.yaml").write_text("test: {timeout: 60}")
    Run("--gtest", gtest_binary(), "--filter", "Shared.One")
    Path("ringcheck.yaml").unlink()
    assert Run("--replay", "run", out="again").statuses == {"Shared.One": "passed"}
