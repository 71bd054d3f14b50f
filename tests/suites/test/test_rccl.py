"""RCCL's files, run for real on stand-ins for its binaries."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import in_process, ringcheck
from support.copies import FRESH, STALE, install, library, linked_caller
from support.frameworks import Run, gtest_binary, journal, refusal, statuses
from support.ranks import mpi_gtest
from support.slurm import slurm_cluster

NOTE = 'echo "$NCCL_DEBUG $UT_MODE ${PWD##*/} $OMPI_COMM_WORLD_RANK" >> $JOURNAL'


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    for name in ("WORKDIR", "TEST_TYPE", "NCCL_DEBUG", "RCCL_BUILD_DIR", "RCCL_LIB_PATH"):
        monkeypatch.delenv(name, raising=False)


def build(**binaries):
    Path("build/release/test").mkdir(parents=True)
    for name, path in binaries.items():
        Path("build/release/test", name).symlink_to(path)


def config(*tests, **keys):
    document = {
        "env_variables": {"NCCL_DEBUG": "WARN"},
        "test_configurations": {"c": {"binary": "unit", "tests": tests, **keys}},
        "test_suites": [{"name": "S", "config": "c"}],
    }
    Path("ci.json").write_text(json.dumps(document))
    return "--config", "ci.json"


def script(name, text, **keys):
    return {
        "name": name,
        "is_gtest": False,
        "binary": "/bin/sh",
        "command_args": f"-c '{text}'",
        **keys,
    }


def ends(run):
    return {(case["suite"], case["id"]): case["status"] for case in run.result["cases"]}


def test_entries_run_one_after_another_each_in_one_process():
    build(unit=gtest_binary())
    arguments = config(
        script("first", NOTE, env_variables={"UT_MODE": "a"}),
        {"name": "many", "test_filter": "Many/*-*/1*:*/2"},
        {"name": "stale", "test_filter": "Gone.*"},
        {"name": "skips", "test_filter": "Faults.Skips", "flaky": True},
        {"name": "far", "num_ranks": 2, "num_nodes": 2},
        script("last", NOTE, env_variables={"NCCL_DEBUG": "INFO"}),
    )

    run = Run(*arguments)

    first, *many, last = (line.split() for line in journal())
    assert (first, last) == (["WARN", "a", "test"], ["INFO", "test"])
    assert [number for _, number in many] == list("03456789")
    assert len({pid for pid, _ in many}) == 1
    skipped = {suite for (suite, _), status in ends(run).items() if status == "skipped"}
    assert skipped == {"S/stale", "S/skips", "S/far on 2 ranks"}
    assert "unknown key 'flaky'" in run.findings["config_warning"]["message"]
    assert run.result["run"]["settings"]["request"]["profile"] == "ci"


def test_a_file_in_which_nothing_ran_does_not_pass():
    build(unit=gtest_binary())
    Run(*config({"name": "stale", "test_filter": "Gone.*"}), expect=3)
    run = Run(*config(script("fine", ":"), {"name": "t", "binary": "absent"}), expect=1, out="two")
    assert ends(run) == {("S/fine", "S/fine"): "passed", ("S/t", "S/t"): "failed"}


def test_a_stale_pattern_beside_others_is_named():
    build(unit=gtest_binary())
    arguments = config({"name": "half", "test_filter": "Many/*:Gone.*:-Absent.*"})
    warning = "S/half: no test matches Gone.*"
    assert Run(*arguments).findings["config_warning"]["message"] == warning
    assert warning in in_process("test", *arguments, "--dry-run").stderr


def test_a_pipe_does_not_hide_a_program_s_failure():
    build()
    arguments = config(script("piped", "", command_args="-c 'exit 4' | tee out.log"))
    assert "status 4" in Run(*arguments, expect=1).cases["S/piped"]["reason"]


def test_a_failure_runs_again_with_the_variables_for_that_and_can_be_repeated():
    build()
    failing = script("bad", f"{NOTE}; test -e mended", env_variables={"OWN": "1"})
    arguments = config(script("fine", ":"), failing, rerun_env_variables={"NCCL_DEBUG": "INFO"})

    run = Run(*arguments, investigate=True, expect=1)

    assert [line.split()[0] for line in journal()] == ["WARN", "INFO"]
    Path("build/release/test/mended").touch()
    assert Run("--rerun-failed", "run", out="two").statuses == {"S/bad": "passed"}
    _, _, *rerun = shlex.split(run.cases["S/bad"]["rerun"])
    assert Run(*rerun, out="three").statuses == {"S/bad": "passed"}


def test_ranks_get_the_launcher_arguments_and_the_rank_at_fault_is_named():
    build(mpi=mpi_gtest("openmpi"))
    arguments = config(
        {"name": "gtest", "binary": "mpi", "test_filter": "Innocent.A:Guilty.FailsAfter"},
        script("plain", NOTE, mpi_args=["-x UT_MODE=forwarded"]),
        num_ranks=2,
    )

    run = Run(*arguments, "--launcher", "openmpi", expect=1)

    assert list(run.statuses.values()) == ["passed", "failed", "passed"]
    assert "rank 1" in run.cases["Guilty.FailsAfter"]["reason"]
    assert sorted(journal()[-2:]) == [f"WARN forwarded test {rank}" for rank in (0, 1)]


def test_a_dry_run_needs_no_build_and_shows_no_secret():
    variables = {"OWN": "a b", "MY_TOKEN": "hunter2"}
    on_ranks = {"name": "mpi", "num_ranks": "auto", "mpi_args": "--map-by numa"}
    arguments = config({"name": "t", "test_filter": "A.*-A.B"}, on_ranks, env_variables=variables)

    dry = Run(*arguments, "--dry-run")

    alone, launched = dry.stdout.splitlines()
    assert alone.startswith("S/t\t$ ")
    assert alone.endswith("/build/release/test/unit '--gtest_filter=A.*-A.B'")
    assert "'OWN=a b'" in alone
    assert "hunter2" not in dry.stdout
    assert " mpirun -n 8 " in launched
    assert " --map-by numa " in launched
    assert "/test/unit: it does not exist" in dry.stderr
    other = Run(*arguments, "--dry-run", "--launcher", "local")
    assert "numa" not in other.stdout
    assert "mpi_args: they are ignored" in other.stderr


def test_auto_nodes_are_all_the_hosts_that_the_ranks_can_have():
    arguments = config({"name": "t", "num_nodes": "auto", "num_ranks": "auto", "num_gpus": 4})

    def command(*more):
        return Run(*arguments, "--dry-run", *more).stdout

    assert " mpirun -n 4 " in command()
    Path(".mpi_hostfile").write_text("a slots=8\nb\nc\na\n")
    assert " mpirun -n 12 " in command()
    assert "a:4,b:4,c:4" in command()
    Path("own").write_text("x\ny\n")
    assert " mpirun -n 8 " in command("--hostfile", "own")


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [(0, "give num_nodes from 1"), ("all", "num_nodes: expected a whole number or 'auto'")],
)
def test_a_bad_number_of_nodes_is_refused(nodes, problem):
    assert problem in refusal(*config({"name": "t", "num_nodes": nodes}))


def test_a_dry_run_lists_the_tests_of_what_is_built_and_its_command_runs_them():
    build(unit=gtest_binary())
    dry = Run(*config({"name": "t", "test_filter": "Many/*/1?"}), "--dry-run")

    command, *tests = (line.split("\t")[1] for line in dry.stdout.splitlines())
    assert tests == ["Many/Fine.Passes/10", "Many/Fine.Passes/11"]
    subprocess.run(command.removeprefix("$ "), shell=True, check=True, capture_output=True)
    assert [line.split()[1] for line in journal()] == ["10", "11"]


def test_pytest_entries_are_excused_by_the_names_of_rccl_s_known_failures():
    Path("py").mkdir()
    Path("py/test_it.py").write_text(
        "def test_bare(): assert 0\n"
        "def test_fine(): pass\n"
        "def test_unwanted(): assert 0\n"
        "class TestA:\n    def test_x(self): assert 0\n"
        "class TestB:\n    def test_x(self): assert 0\n"
    )
    names = {"test_bare": "slow", "TestA.test_x": "other"}
    known = {"_comment": "text", "tests": names, "categories": {"slow": "it times out"}}
    Path("known_failures.json").write_text(json.dumps(known))
    entry = {"name": "t", "test_filter": "not unwanted", "python_bin": sys.executable}
    arguments = config(entry, is_pytest=True, test_dir="py")

    run = Run(*arguments, "--known-failures", "known_failures.json", expect=1)

    assert {id.removeprefix("test_it.py::"): end for id, end in run.statuses.items()} == {
        "test_bare": "known_failure",
        "test_fine": "passed",
        "TestA::test_x": "known_failure",
        "TestB::test_x": "failed",
    }
    assert run.cases["test_it.py::test_bare"]["reason"] == "it times out"
    assert "known_failure_unmatched" not in run.findings


def test_categories_run_with_their_variables_on_one_rank_or_several(monkeypatch):
    Path("test_categories.yaml").write_text("""
test_categories:
  plain: {test_patterns: [Shared.One, NotBuilt.*], labels: [quick]}
  broken: {test_patterns: [Shared.One], labels: [quick], env_variables: [FAULT=suite assert]}
  mpi: {test_patterns: [Innocent.*], exclude: [Innocent.B], labels: [full]}
exclude_gpu:
  exclude_gpu_gfx94X: {test_patterns: [Innocent.C], labels: [mpi, ex_gpu_gfx94X]}
""")
    file = ("--config", "test_categories.yaml")
    quick = Run(*file, "--gtest", gtest_binary(), expect=1)
    monkeypatch.setenv("TEST_TYPE", "full")
    monkeypatch.setenv("AMDGPU_FAMILIES", "gfx942")
    full = Run(*file, "--gtest", mpi_gtest("mpich"), "--ranks", 2, out="full")

    assert ends(quick) == {
        ("ring_tests/plain", "Shared.One"): "passed",
        ("ring_tests/broken", "Shared.One"): "failed",
    }
    assert full.statuses == {"Innocent.A": "passed", "Innocent.D": "passed"}
    assert "give that with --gtest" in refusal(*file)


def test_a_repeated_key_warns_where_ringcheck_s_own_files_refuse_it():
    arguments = config({"name": "t", "test_filter": "Old.*"})
    text = Path("ci.json").read_text().replace('"Old.*"', '"Old.*", "test_filter": "New.*"')
    Path("ci.json").write_text(text)

    dry = Run(*arguments, "--dry-run")

    assert "New.*" in dry.stdout
    assert "ci.json:1: the key 'test_filter' stands twice" in dry.stderr


def test_flags_and_commands_that_do_not_go_with_the_file_are_refused():
    arguments = config({"name": "t"})
    assert "unknown suite 'T'" in refusal("T", *arguments)
    assert "--gtest does not go with" in refusal(*arguments, "--gtest", "unit")
    assert "--system is for" in refusal("--gtest", "unit", "--system", "ib")
    assert "give it to 'ringcheck test'" in in_process("bench", *arguments, expect=2).stderr


def test_in_an_allocation_ranks_start_through_mpirun_and_a_single_one_stays_here():
    build(mpi=mpi_gtest("mpich"))
    on_ranks = {"name": "t", "binary": "mpi", "test_filter": "Innocent.A", "num_ranks": 2}
    alone = script("alone", 'test -z "$SLURM_PROCID$PMI_RANK"')
    arguments = config(on_ranks, alone, mpi_args="-genv UT_MODE 1")  # srun would refuse these

    with slurm_cluster(2) as cluster:
        ringcheck("test", *arguments, "--out", "run", **cluster.inside("--nodes", 2))
        ringcheck("test", "S/alone", *arguments, "--out", "two", **cluster.inside("--nodes", 2))

    assert statuses() == {"Innocent.A": "passed", "S/alone": "passed"}


def test_the_library_under_test_wins_over_the_file_s_build():
    build(unit=linked_caller(library(STALE)))
    install(library(STALE), f"build/release/{library(STALE).name}")
    arguments = config({"name": "t", "is_gtest": False})

    run = Run(*arguments, "--library", library(FRESH), "-v")

    assert (run.statuses, str(FRESH) in run.stdout) == ({"S/t": "passed"}, True)
