"""`ringcheck torch`, on real CPU PyTorch where it takes a torch that works."""

import json
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from ringcheck.suites.suite import Test as Listed
from ringcheck.suites.torch.layout import builtin_env
from ringcheck.suites.torch.names import resolve
from support.bench import only_error
from support.cli import in_process, read_result
from support.copies import FRESH, SHARED, STALE, install, library, linked_caller
from support.needs import program, python_packages

SUMMARY, XML = Path("pytorch_c10d_summary.txt"), Path("pytorch_c10d_results.xml")

ON_GLOO = """
import atexit, ctypes, gc, os, sys
gc.disable(), atexit.register(gc.freeze), sys.modules.update(hypothesis=None)  # twice as quick
import torch, torch.distributed as dist
from torch.testing._internal.common_distributed import MultiProcessTestCase
from torch.testing._internal.common_utils import instantiate_parametrized_tests, parametrize

class CommTest(MultiProcessTestCase):
    world_size = 2

    def setUp(self):
        super().setUp()
        self._spawn_processes()

    def total(self):
        store = dist.FileStore(self.file_name, 2)
        dist.init_process_group("gloo", store=store, rank=self.rank, world_size=2)
        tensor = torch.tensor([ctypes.CDLL(os.environ["EXTENSION"]).all_reduce()])
        dist.all_reduce(tensor)
        return tensor.item()

    @parametrize("eager", [True])
    def test_new_group(self, eager):
        self.assertEqual(self.total(), 2 * 23007)

    def test_new_group_local_sync(self):
        self.assertEqual(self.total(), 0)

instantiate_parametrized_tests(CommTest)
"""
# A listing is spared the import. The batch fails unless the real class has the listed name.
FROM_SIBLING = """
import sys, unittest
if any("--ringcheck-list" in argument for argument in sys.argv):
    class CommTest(unittest.TestCase):
        test_new_group_eager_True = test_new_group_local_sync = lambda self: None
else:
    from test_c10d_common import CommTest
"""
PLAIN = """
import os, pytest, torch

class TestComm:
    def test_collectives(self):
        assert os.listdir(os.environ["MIOPEN_USER_DB_PATH"]) == []
        assert not torch.StrobelightCompileTimeProfiler.enabled

    @pytest.mark.parametrize("turn", [1, 2])
    def test_allgather_base(self, turn):
        assert "LEFT_BEHIND" not in os.environ
        os.environ["LEFT_BEHIND"] = "1"

    def test_gather_subgroup(self):
        pytest.skip("needs 4 GPUs")

    def test_broken(self):
        assert 1 + 1 == 3, "wrong sum"

    def test_known(self):
        raise AssertionError

class NCCLTraceTestDumpOnTimeout(__import__("unittest").TestCase):
    def test_dump(self):
        raise AssertionError
"""


@pytest.fixture(autouse=True)
def confined(monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # idle threads spin, on cores that ranks need


@pytest.fixture
def real_torch():
    python_packages("torch", "expecttest")


def tree(tests, common=""):
    file = Path("pytorch/test/distributed/test_c10d_nccl.py")
    file.parent.mkdir(parents=True)
    file.write_text(tests)
    file.with_name("test_c10d_common.py").write_text(common)
    Path("pytorch/torch").mkdir()
    Path("pytorch/torch/__init__.py").write_text("raise ImportError('the unbuilt sources')")
    return "--pytorch-src", "pytorch"


def wheel(**modules):
    """Of a torch that lacks the profiler, as some nightly ones do."""
    files = {
        "torch/__init__.py": "from torch._strobelight.compile_time_profiler import *",
        "torch/version.py": "__version__ = '2.9.0'; git_version = 'abc'",
        **{f"{name}.py": text for name, text in modules.items()},
    }
    for name, text in files.items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text(text)
    return "--python", sys.executable, "--env", "PYTHONPATH=site"


def statuses():
    return {c["id"].rpartition("::")[2]: c["status"] for c in read_result("run")["cases"]}


def test_upstreams_multi_process_class_runs_on_the_library(real_torch, monkeypatch):
    extension = linked_caller(library(STALE), *SHARED, "-Wl,--disable-new-dtags", name="libext.so")
    arguments = (
        *tree(FROM_SIBLING, ON_GLOO),
        "--python",
        sys.executable,
        "--artifact-dir",
        library(FRESH).parent,
    )
    monkeypatch.setenv("EXTENSION", str(extension))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("GITHUB_OUTPUT", "outputs")
    before = sorted(Path("pytorch").rglob("*"))
    in_process("torch", *arguments, "--test", "test_new_group", "--timeout", 600, "--out", "run")
    assert statuses() == {"test_new_group_eager_True": "passed"}
    ranks = read_result("run")["jobs"][-1]["ranks"]
    assert [rank["libraries"][0]["path"] for rank in ranks] == [str(library(FRESH))] * 2
    assert f"Library:  {library(FRESH)} (NCCL 2.30.7, sha256 " in SUMMARY.read_text()
    assert Path("outputs").read_text() == f"NCCL_LIB_DIR={library(FRESH).parent}\n"
    assert sorted(Path("pytorch").rglob("*")) == before


def test_builtin_on_gloo_catches_wrong_sums_and_a_dead_rank(real_torch):
    Path("sitecustomize.py").write_text(
        "import atexit, gc, os\n"
        "gc.disable(), atexit.register(gc.freeze)\n"
        "if os.getenv('RANK') == '1':\n"
        "    import torch.distributed as dist\n"
        "    real = dist.all_reduce\n"
        "    def faulty(tensor, op=dist.ReduceOp.SUM, group=None):\n"
        "        real(tensor, op, group)\n"
        "        tensor[-1] += len(tensor) == 1031 and group is not None\n"
        "    dist.all_reduce = faulty\n"
        "    dist.destroy_process_group = lambda: os._exit(5)\n"
    )
    arguments = ("--test-scope", "builtin", "--python", sys.executable, "--env", "PYTHONPATH=.")
    in_process("torch", *arguments, "--out", "run", expect=1)
    cases = read_result("run")["cases"]
    failed = {case["id"]: case["reason"] for case in cases if case["status"] != "passed"}
    wrong = failed.pop("c10d_builtin.py::test_collective[subgroup]")
    assert "rank 1: subgroup gave wrong values in 1 of 1,031 elements; element 1,030" in wrong
    assert len(cases) == 21
    [last] = failed.values()
    assert "rank 1 ended with status 5 while shutting down" in last
    assert "2 ranks on Gloo" in SUMMARY.read_text()


def test_smoke_runs_what_exists_and_then_fails_for_the_rest(monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "o/r")
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    log = Path("results/c10d.log")
    arguments = (*tree(PLAIN), *wheel(expecttest=""), "--results-log", log, "--out", "run")
    done = in_process("torch", *arguments, expect=1)
    assert statuses() == {
        "test_collectives": "passed",
        "test_allgather_base[1]": "passed",
        "test_allgather_base[2]": "passed",
        "test_gather_subgroup": "skipped",
    }
    summary = log.with_name(SUMMARY.name).read_text()
    for part in (
        "Status:   FAILED",
        "Scope:    smoke",
        "PyTorch:  2.9.0",
        "4 cases: 3 passed, 1 skipped",
        "/o/r/actions/runs/7",
        "no test is named test_scatter_subgroup; the nearest are: test_gather_subgroup",
        "a shim stands in",
        "1 skipped: needs 4 GPUs",
        "TestComm::test_collectives (",
    ):
        assert part in summary
    assert summary in done.stdout
    assert summary in log.read_text()
    assert "-m pytest" in log.read_text()
    assert ET.parse(log.with_name(XML.name)).getroot().get("failures") == "1"
    assert sorted(path.name for path in Path("site/torch").glob("*.py")) == [
        "__init__.py",
        "version.py",
    ]


def test_all_leaves_out_the_dump_tests_and_honours_known_failures():
    arguments = (
        "torch",
        *tree(PLAIN),
        *wheel(expecttest=""),
        "--test-scope",
        "all",
        "--out",
        "run",
    )
    Path("known.yaml").write_text("known_failures: [{test: '*test_known', reason: arithmetic}]")
    in_process(*arguments, "--known-failures", "known.yaml", expect=1)
    assert "test_dump" not in statuses()
    assert "AssertionError: wrong sum" in SUMMARY.read_text().partition("Failed:")[2]
    assert "1 known failure: arithmetic" in SUMMARY.read_text()


def test_without_a_gpu_the_bindings_of_an_import_prove_nothing():
    arguments = (*wheel(expecttest=""), "--library", library(FRESH), "--test", "test_import")
    links = linked_caller(library(STALE), *SHARED, name="libext.so")
    links = install(links, "site/torch/lib/libtorch_cuda.so")
    sources = tree(f"import ctypes\ndef test_import(): ctypes.CDLL('{links}')")
    in_process("torch", *sources, *arguments, "--out", "run", expect=1)
    assert statuses() == {"test_import": "passed"}
    assert "shows no GPU" in only_error(read_result("run"))["message"]


def test_the_password_of_a_mirror_is_kept_nowhere():
    program("git", "git")
    mirror = ("--pytorch-repo", "file://me:s3cr@t@/no/such/mirror")
    refused = in_process("torch", *wheel(expecttest=""), *mirror, expect=2)
    assert "'/no/such/mirror' does not appear to be a git repository" in refused.stderr
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert b"s3cr" not in b"".join([refused.stderr.encode(), *files])


def test_missing_dependencies_are_named_and_leave_a_summary():
    bare = Path("python").absolute()
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    SUMMARY.write_text("Status:   PASSED")
    refused = in_process("torch", *wheel(pytest=""), "--python", bare, expect=2)
    assert f"run: {bare} -m pip install expecttest numpy" in refused.stderr
    assert "pip install expecttest numpy" in SUMMARY.read_text().splitlines()[0]
    assert "pip install" in XML.read_text()
    assert "has no PyTorch" in in_process("torch", "--python", bare, expect=2).stderr
    in_process("torch", "--python", bare, "--out", bare, expect=2)  # not even a run begins
    assert not SUMMARY.exists()


def test_a_dry_run_lists_the_tests_and_tells_of_unknown_names():
    names = ("--test", "test_point_to_point", "--test", "test_all_redcue")
    done = in_process("torch", *wheel(), "--test-scope", "builtin", *names, "--dry-run", expect=1)
    assert done.stdout.count("::test_point_to_point[") == len(done.stdout.splitlines()) == 2
    assert "the nearest are: test_all_reduce" in done.stderr


def test_discover_only(monkeypatch):
    rccl = install(library(FRESH, name="librccl.so.1"), "build/comm-libs/rccl/lib/librccl.so.1")
    Path("build/dist/rocm/lib").mkdir(parents=True)
    monkeypatch.setenv("GITHUB_OUTPUT", "outputs")
    done = in_process("torch", "--artifact-dir", "build", "--discover-only")
    expected = f"RCCL_LIB_DIR={rccl.parent}\nROCM_LIB_DIR={Path.cwd()}/build/dist/rocm/lib\n"
    assert done.stdout == Path("outputs").read_text() == expected
    assert not SUMMARY.exists()
    assert "needs --artifact-dir" in in_process("torch", "--discover-only", expect=2).stderr


def test_a_name_means_its_parametrised_forms_but_no_longer_name():
    ids = ["new_group_eager_init_True", "new_group_local_sync", "gather_subgroup_group_rank_False"]
    tests = [Listed(f"file.py::Comm::test_{id}") for id in ids]
    functions = {"test_new_group", "test_new_group_local_sync", "test_gather_subgroup"}
    names = ["Comm::test_new_group", "test_gather_subgroup_group_rank_False", "test_gather"]
    chosen, [unknown] = resolve(names, tests, functions)
    assert chosen == [tests[0], tests[2]]
    assert "named test_gather; the nearest are: test_gather_subgroup" in unknown.message


def test_ranks_that_share_a_gpu_pose_as_hosts():
    def each(*arguments):
        return json.loads(builtin_env(*arguments, None, {})[0]["RINGCHECK_TORCH_RANKS"])

    shared = each(None, 1, False)
    assert [rank["RINGCHECK_TORCH_DEVICE"] for rank in shared] == ["cuda:0"] * 2
    assert len({rank["NCCL_HOSTID"] for rank in shared}) == 2
    assert [rank["RINGCHECK_TORCH_DEVICE"][-1] for rank in each(None, 3, False)] == list("012")


def test_an_inherited_variable_turns_no_skip_into_a_pass(real_torch, monkeypatch):
    tests = """
import sys, unittest
sys.modules.update(hypothesis=None)
from torch.testing._internal.common_utils import skip_but_pass_in_sandcastle_if

class CommTest(unittest.TestCase):
    @skip_but_pass_in_sandcastle_if(True, "needs 2 GPUs")
    def test_collectives(self): pass
"""
    monkeypatch.setenv("SANDCASTLE", "1")
    arguments = (*tree(tests), "--python", sys.executable, "--test-scope", "all", "--out", "run")
    in_process("torch", *arguments, expect=3)
    assert statuses() == {"test_collectives": "skipped"}
