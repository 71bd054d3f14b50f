"""Flags as shells and word processors leave them, and paths with awkward names."""

import json
from pathlib import Path

import pytest

from support.cli import in_process, read_result, ringcheck
from support.copies import FRESH, STALE, install, library, linked_caller
from support.libraries import faulty_mpi
from support.needs import program


def planned(*args):
    return in_process("bench", "--dry-run", *args).stdout


def test_env_adds_to_the_variables_of_the_settings():
    Path("ringcheck.yaml").write_text("bench: {env: {NCCL_ALGO: Ring, NCCL_PROTO: LL}}")
    shown = planned("--env", "NCCL_PROTO=Simple")
    assert "NCCL_ALGO=Ring" in shown.replace("NCCL_ALGO Ring", "NCCL_ALGO=Ring")
    assert "Simple" in shown
    assert " LL" not in shown.replace("=", " ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("bench", "--library", ""), "--library has an empty value"),
        (("torch", "--artifact-dir="), "--artifact-dir has an empty value"),
        (("test", "--pytest", ""), "--pytest has an empty value"),
        (("bench", "--launches", "3"), "need --against"),
        (("bench", "--out", ""), "--out has an empty value"),
        (("bench", "--env", "A=\u201cb\u201d"), "its quotes are typographic"),
    ],
)
def test_what_would_be_misread_is_refused(words, message):
    assert message in in_process(*words, expect=2).stderr


def test_a_percentage_may_have_a_no_break_space():
    assert planned("--against", faulty_mpi(), "--library", faulty_mpi(), "--margin", "5\xa0%")


@pytest.mark.parametrize("path", ["lib ring.so", "a:b/libring.so"])
def test_an_mpi_that_cannot_be_preloaded_is_refused(path):
    refused = in_process("bench", "--library", install(faulty_mpi(), path), expect=2)
    assert "the loader cannot preload" in refused.stderr


def test_a_library_is_proven_where_its_folder_and_tmpdir_have_spaces():
    program("ctest", "cmake")
    fresh = install(library(FRESH), "my build/libnccl.so.2")
    Path("t mp").mkdir()
    Path("CTestTestfile.cmake").write_text(f"add_test(calls {linked_caller(library(STALE))})")
    arguments = ("--ctest", ".", "--library", fresh, "--out", "run")
    ringcheck("test", *arguments, env={"TMPDIR": Path("t mp").absolute()})
    [rank] = read_result("run")["jobs"][-1]["ranks"]
    assert [used["path"] for used in rank["libraries"]] == [str(fresh)]


@pytest.mark.parametrize("key", ["ranks", "gpus", "shard", "worker-cap"])
def test_a_mistake_in_the_test_section_names_the_file(key):
    Path("ringcheck.yaml").write_text(f"test: {{{key}: many}}")
    refused = in_process("test", "--pytest", ".", expect=2)
    assert refused.stderr.startswith(f"ringcheck: ringcheck.yaml: test.{key}: ")


def test_criteria_wait_in_the_settings_for_a_baseline_but_are_not_typed_in_vain():
    Path("ringcheck.yaml").write_text("bench: {sensitivity: 10%}")
    assert "all_reduce" in planned()
    refused = in_process("bench", "--tolerance", "5%", expect=2)
    assert "need --against or --baseline" in refused.stderr


def test_a_dry_run_with_json_prints_json():
    shown = ringcheck("bench", "--dry-run", "--json").stdout
    assert any("all_reduce_float_sum" in line for line in json.loads(shown)["plan"])
