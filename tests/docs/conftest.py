"""What the reader of each page has at hand: a fixture of the page's name. GPUs are doubles."""

import gzip
import json
import os
import shutil
import sys
from itertools import combinations
from pathlib import Path

import pytest
from aiosmtpd.handlers import Sink
from aiosmtpd.smtp import SMTP

from ringcheck.suites.torch.scopes import SCOPES
from support.build import compiled
from support.cli import in_process
from support.copies import FRESH, install, library, linked_caller
from support.frameworks import catch2_binary, gtest_binary
from support.libraries import before_rccl_double, rccl_double
from support.logs import RECORDED, table
from support.needs import ROOT, program, python_packages
from support.receivers import listening
from support.slurm import slurm_cluster

TESTS = ROOT / "tests"
PASSES = "def test_it():\n    pass\n"
QUICK = {"min-bytes": "4K", "max-bytes": "8K", "iters": 1}
QUICK_COMPARISON = {**QUICK, "ranks-per-process": 2, "launches": 3}
HUNG_JOB = TESTS / "recorded" / "jobs" / "absent"
QUICK_CHECK = {"seconds": 8, "seed": 1, "max-bytes": "4K", "ranks-per-process": 2}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def settings(**sections):
    write("ringcheck.yaml", json.dumps(sections))


def profile(name):
    return {name: {"tests": [{"executable": "unit", "framework": "gtest"}]}}


def unit_tests(*paths):
    source, linked = Path(__file__).with_name("unit.cc"), library(FRESH)
    for path in paths:
        install(
            gtest_binary("system", "unit", [source], linked, f"-Wl,-rpath,{linked.parent}"), path
        )


def nccl_tests(folder, first=""):
    """`first` is a line of Python that the binary runs before it prints its table."""
    source = (TESTS / "experiments/experiment/replay_perf.py").read_text()
    write(f"{folder}/all_reduce_perf", f"#!{sys.executable} -S\n{first}\n{source}")
    Path(folder, "all_reduce_perf").chmod(0o755)


def pytorch(built):
    """A wheel, and sources with the smoke tests' names, whose calls reach the build."""
    write("site/torch/__init__.py", "")
    write("site/torch/version.py", "__version__ = '2.9.0'; git_version = 'abc'")
    tests = "".join(
        f"def {name}():\n    assert calls.ncclAllReduce()\n" for name in SCOPES["smoke"].names
    )
    head = f"import ctypes\ncalls = ctypes.CDLL({Path(built).name!r})\n"
    write("pytorch-src/test/distributed/test_c10d_nccl.py", head + tests)
    write("site/expecttest.py", "")
    install(library(FRESH, name=Path(built).name), built)
    return {"pytorch-src": "pytorch-src"}


@pytest.fixture(autouse=True)
def workstation(monkeypatch):
    """Two small GPUs with RCCL, a home of its own, and no way out of this machine for git."""
    here = Path.cwd()
    for name, value in {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": here,
        "PYTHONPATH": here / "site",
        "GIT_ALLOW_PROTOCOL": "file",
        "NUM_GPUS": 2,
        "LD_LIBRARY_PATH": rccl_double().parent,
        "LAUNCHES": here / "launches.jsonl",
        "RECORDED": RECORDED,
    }.items():
        monkeypatch.setenv(name, str(value))
    settings(bench=QUICK)


@pytest.fixture
def cluster(monkeypatch):
    """Gives the words that put a command inside it."""
    with slurm_cluster(4) as running:
        assert not running.run("scontrol", "create", "PartitionName=gpu", "Nodes=ALL").returncode
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running.prefix


@pytest.fixture
def results():
    in_process("bench", "--ranks-per-process", 2, "--out", "results")


@pytest.fixture
def logs():
    for one, other in combinations("abc", 2):
        write(f"logs/{one}{other}.log", table(host="?").replace("?", one, 1).replace("?", other, 1))


@pytest.fixture
def two_builds():
    install(rccl_double(), "old/build/librccl.so")
    install(rccl_double("-DWITHOUT_ROOTED"), "new/build/librccl.so")


@pytest.fixture
def readme_page(two_builds):
    settings(check=QUICK_CHECK, bench=QUICK_COMPARISON)
    install(rccl_double(), "nccl-2.28.9/lib/librccl.so")
    shutil.copytree(HUNG_JOB, "tests/recorded/jobs/absent")


@pytest.fixture
def check_page(readme_page):
    program = {"ranks": 1, "steps": [{"calls": [{"op": "avg", "count": 4097}]}]}
    write("repro1.json", json.dumps({"format": 1, "on_gpu": True, "program": program}))
    install(rccl_double(), "build/lib/librccl.so")


@pytest.fixture
def bench_page():
    install(rccl_double(), "build/lib/librccl.so")
    write("hosts", "localhost:2\n")
    nccl_tests("nccl-tests/build")


@pytest.fixture
def bisect_page():
    from support.histories import project_of_the_manual

    project_of_the_manual()


@pytest.fixture
def ci_page(results, hook, monkeypatch):
    unit_tests("build/unit")
    settings(profiles=profile("quick"))
    monkeypatch.setenv("RINGCHECK_NOTIFY_WEBHOOK", hook.url())
    with listening(lambda: SMTP(Sink(), hostname="mail")) as port:
        monkeypatch.setenv("MAIL_SERVER", f"127.0.0.1:{port}")
        yield


@pytest.fixture
def compare_page(two_builds):
    settings(bench=QUICK_COMPARISON)
    Path("last-good").mkdir()
    Path("last-good/libring.so").symlink_to("../new/build/librccl.so")
    for launch in range(3):
        log = table(times=[time + launch / 10 for time in (100, 200, 400)])
        for folder in ("old-logs", "new-logs", f"run-{launch + 1}"):
            write(f"{folder}/{launch}.log", log if folder == "old-logs" else f"{log}\n")


@pytest.fixture
def configuration_page():
    """The settings of every workstation will do."""


@pytest.fixture
def findings_page():
    shutil.copy(RECORDED / "perf" / "dupgpu.log", "job.log")


@pytest.fixture
def doctor_page(hosts):
    program("jq", "jq")
    install(rccl_double(), "build/lib/librccl.so")
    write("hosts", "h1\nh2\nh3\n")
    return hosts.inside()["prefix"]


@pytest.fixture
def experiments_page(monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "4")
    choosing = before_rccl_double(TESTS / "experiments" / "tune" / "native" / "choosing_rccl.cpp")
    install(choosing, "nccl/build/librccl.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(choosing.parent))
    settings(experiment={**QUICK, "launches": 2, "ranks-per-process": 4})
    nccl_tests("work/third_party/nccl-tests/build")


@pytest.fixture
def explain_page(logs):
    shutil.copytree(HUNG_JOB, "job")
    write("all_reduce.log", table())
    Path("slurm-1234.out.gz").write_bytes(gzip.compress(table().encode()))


@pytest.fixture
def history_page():
    """An earlier run gives a trend. Its key differs, so that noise cannot fail the page's run."""
    settings(bench={**QUICK, "ranks-per-process": 2})
    in_process("bench", "--iters", 2, "--min-bytes", "64K", "--max-bytes", "64K")


@pytest.fixture
def launchers_page(hosts):
    install(rccl_double(), "build/lib/librccl.so")
    write("hosts", "h1 slots=2\nh2 slots=2\n")
    write("tests/test_it.py", PASSES)
    return hosts.inside()["prefix"]


@pytest.fixture
def library_page():
    settings(bench=QUICK, torch=pytorch("build/lib/libnccl.so.2"))
    unit_tests("build/unit")
    nccl_tests("nccl-tests/build", f"import os; os.system('{linked_caller(library(FRESH))} >&2')")


@pytest.fixture
def migrating_page(monkeypatch):
    unit_tests("build/unit", "build/debug/test/unit")
    runner = {
        "build_configuration": {"install_flags": ["--debug"]},
        "test_configurations": {"unit": {"binary": "unit", "tests": [{"name": "all"}]}},
        "test_suites": [{"name": "Unit tests", "config": "unit"}],
    }
    write("configs/ci-precheckin.json", json.dumps(runner))
    category = {"test_patterns": ["*"], "labels": ["quick", "full"]}
    write("test_categories.yaml", json.dumps({"test_categories": {"all": category}}))
    write("known_failures.json", json.dumps({"tests": {"test_known": "slow"}}))
    write("python/tests/test_other.py", PASSES.replace("test_it", "test_known"))
    nccl_tests("work/third_party/nccl-tests/build")
    write("test-profiles.yaml", json.dumps({"profiles": profile("precheckin")}))
    write("site/rocshmem4py.py", "")
    write("python/tests/test_smoke.py", PASSES)
    pytorch("build/lib/librccl.so.1")
    nccl_tests("bin")
    monkeypatch.setenv("THEROCK_BIN_DIR", "bin")
    matrix = {"benchmarks": ["all_reduce_perf"], "data_types": ["float"], "operations": ["sum"]}
    write("rccl.json", json.dumps({**matrix, "min_size": "4K", "max_size": "8K"}))


@pytest.fixture
def nodes_page(hosts, logs, monkeypatch):
    monkeypatch.setenv("NUM_GPUS", "1")
    settings(nodes={"size": "1M", "iters": 1, "tolerance": "99.99%", "launcher": "srun"})
    write("hosts", "h1\nh2\n")
    write("train.sbatch", "#!/bin/sh\n")
    return hosts.inside()["prefix"]


@pytest.fixture
def ranks_page(cluster):
    python_packages("shmem4py")
    write("python/tests/test_it.py", PASSES)
    write("src/tests/test_it.py", f"from shmem4py import shmem\n{PASSES}")
    write("hosts", "localhost:4\n")
    unit_tests("build/mpi_tests")
    return cluster


@pytest.fixture
def reports_page(results):
    write("test_it.py", "".join(PASSES.replace("it", f"it{n}") for n in range(8)))
    for shard in (1, 2):
        in_process("test", "--pytest", ".", "--shard", f"{shard}/2", "--out", f"shards/{shard}")
    write("old.log", table())
    write("new.log", table(times=(90.0, 200.0, 400.0)))
    shutil.copy(RECORDED / "nccl2.30_one_host" / "search.topo.xml", "topo.xml")


@pytest.fixture
def runs_page(results):
    """The home is the test's own, so completion may be installed in it."""


@pytest.fixture
def server_page(monkeypatch):
    settings(bench={**QUICK, "ranks-per-process": 2}, serve={"port": 0})
    monkeypatch.setenv("API_KEY", "secret")


@pytest.fixture
def test_page():
    unit_tests("build/unit", "out/unit")
    install(catch2_binary(source=Path(__file__).with_name("kernels.cc")), "build/kernels")
    write("python/tests/test_it.py", PASSES)
    settings(profiles=profile("smoke"))
    write("test-profiles.yaml", json.dumps({"profiles": profile("precheckin")}))
    write("test_mended.py", PASSES.replace("pass", "assert False"))
    in_process("test", "--pytest", "test_mended.py", "--out", "results", expect=1)
    write("test_mended.py", PASSES)


@pytest.fixture
def torch_page():
    settings(torch=pytorch("build/lib/librccl.so.1"))


@pytest.fixture
def tune_page():
    native = TESTS / "experiments" / "tune" / "native"
    for name in ("all_reduce_perf", "all_gather_perf"):
        install(compiled("choosing_perf", [native / "choosing_perf.cpp"]), f"bin/{name}")
    plugin = compiled("libtuner.so", [native / "file_tuner.cpp"], "-shared", "-fPIC")
    install(plugin, "libnccl-tuner-example.so")
    settings(tune={"bin-dir": "bin", "min-bytes": "32K", "max-bytes": "128K"})
