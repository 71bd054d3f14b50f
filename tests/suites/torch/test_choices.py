"""Which tests `ringcheck torch` runs."""

import sys
from pathlib import Path

import pytest

from ringcheck.suites.selection import Shard
from ringcheck.suites.suite import Test as Listed
from ringcheck.suites.torch.files import find_files
from ringcheck.suites.torch.names import ByName
from ringcheck.suites.torch.scopes import SCOPES
from support.cli import in_process, read_result

GLOO = """
import os, pytest

class TestGloo:
    def test_fine(self): pass
    def test_skipped(self): pytest.skip("needs 2 GPUs")
    def test_sum(self): assert os.path.exists(os.environ["NCCL_MENDED"])
    def test_broken(self): raise AssertionError("Not equal!" + 2 * os.linesep + "Got 2.")
"""
FILES = {
    "site/torch/__init__.py": "",
    "site/torch/version.py": "__version__ = '2.9.0'; git_version = 'abc'",
    "site/expecttest.py": "",
    "pytorch/test/distributed/test_c10d_gloo.py": GLOO,
    "pytorch/test/distributed/fsdp/test_core.py": "def test_shards(): pass",
}
SETUP = ("--python", sys.executable, "--env", "PYTHONPATH=site", "--pytorch-src", "pytorch")


@pytest.fixture(autouse=True)
def tree(monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def names(run):
    return {case["id"].rpartition("::")[2] for case in read_result(run)["cases"]}


def choose(ids, **options):
    findings = []
    selection = ByName(
        functions={"test_a", "test_b"}, report=lambda *f: findings.extend(f), **options
    )
    chosen = selection.apply({"file": [Listed(f"file.py::{id}") for id in ids]}, complete=True)
    return [test.id.partition("::")[2] for test in chosen["file"]], findings


def test_other_files_and_a_rerun_of_their_failures_as_they_were_set_up():
    mended = Path("mended").absolute()
    files = ("--file", "test_c10d_gloo", "--file", "fsdp/test_core.py", "--exclude", "*_fine")
    setup = (*SETUP, "--env", f"NCCL_MENDED={mended}")
    in_process("torch", *setup, *files, "--min-tests", 4, "--out", "first", expect=1)
    first = read_result("first")
    assert names("first") == {"test_skipped", "test_sum", "test_broken", "test_shards"}
    assert first["reason"] == "3 tests ran, but --min-tests asks for 4"
    assert "AssertionError: Not equal! Got 2." in {case["reason"] for case in first["cases"]}
    mended.touch()
    Path("ringcheck.yaml").write_text("torch: {min-tests: 200, shard: 2/9, test: [test_fine]}")
    in_process("torch", "--rerun-failed", "first", "--out", "second", expect=1)
    assert names("second") == {"test_sum", "test_broken"}
    assert read_result("second")["reason"].startswith("2 cases: ")
    [id] = [case["id"] for case in first["cases"] if case["id"].endswith("test_sum")]
    in_process("torch", "--rerun-failed", first["run"]["id"], f"--test={id}")


def test_a_job_s_shard_variables_leave_out_no_test(monkeypatch):
    monkeypatch.setenv("SHARD_INDEX", "1")
    monkeypatch.setenv("TOTAL_SHARDS", "50")
    listed = in_process("torch", *SETUP, "--file", "test_c10d_gloo", "--dry-run").stdout
    assert listed.count("TestGloo::") == 4


def test_shards_merge_and_their_failures_can_be_rerun():
    tests = "".join(f"def test_{number}(): assert False\n" for number in range(8))
    Path("pytorch/test/test_many.py").write_text(tests)
    for shard in (1, 2):
        flags = ("--file", "test_many", "--shard", f"{shard}/2", "--out", f"shards/{shard}")
        in_process("torch", *SETUP, *flags, expect=1)
    assert len(names("shards/1")) + len(names("shards/2")) == 8
    assert "shard 2 of 2 is missing" in in_process("report", "shards/1", expect=1).stdout
    listed = in_process("torch", "--rerun-failed", "shards", "--dry-run").stdout
    assert len(listed.splitlines()) == 8


def test_a_name_of_another_shard_is_not_unknown():
    ids = ["Comm::test_a", "Comm::test_b"]
    parts = [choose(ids, names=["test_a", "test_b"], shard=Shard(n, 9)) for n in range(1, 10)]
    assert sorted(id for chosen, _ in parts for id in chosen) == ids
    assert not any(findings for _, findings in parts)


@pytest.mark.parametrize(
    "pattern", ["test_a", "Comm", "Comm::test_a", "*_True", "file.py::Comm::*"]
)
def test_exclusions_take_names_classes_and_patterns(pattern):
    assert choose(["Comm::test_a_True", "Other::test_b"], excludes=[pattern])[0] == [
        "Other::test_b"
    ]


def test_smoke_does_without_the_tests_that_come_and_go_and_those_excluded():
    scope = SCOPES["smoke"]
    missing, *present = scope.names
    options = {"names": scope.names, "optional": scope.optional_names}
    ids = [*present, "test_all_reduce_coalesced_nccl"]
    assert choose(ids, **options, excludes=[missing]) == (ids, [])
    assert [finding.code for finding in choose(ids, **options)[1]] == ["unknown_test"]


@pytest.mark.parametrize(
    "name",
    [
        "fsdp/test_core",
        "distributed/fsdp/test_core",
        "test/distributed/fsdp/test_core.py",
        "pytorch/test/distributed/fsdp/test_core.py",
    ],
)
def test_a_file_has_one_name_however_it_is_spelt(name):
    root = Path("site/../pytorch").absolute()
    assert find_files(root, [name]) == {
        "fsdp/test_core": root / "test/distributed/fsdp/test_core.py"
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--file", "test_c10d_glo"), "the nearest are: test_c10d_gloo"),
        (("--file", "site/expecttest.py"), "has no test file"),
        (("--file", "x", "--test-scope", "builtin"), "not both"),
        (("--shard", "0/2"), "give I/N"),
        (("--rerun-failed", "nowhere"), "no such file"),
    ],
)
def test_mistakes_are_refused(flags, message):
    assert message in in_process("torch", *SETUP, *flags, expect=2).stderr
