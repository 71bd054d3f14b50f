"""Hosts that share no folder with ringcheck's."""

from pathlib import Path

import pytest

from ringcheck.runner.parcels import Parcels, Piece, named_files
from support.bench import AROUND_THE_FAULT, HANG_TIMEOUT, assert_rank_named, bench
from support.cli import read_result, ringcheck, wait_until
from support.clusters import (
    LAUNCHERS,
    TWO_HOSTS,
    assert_set_up_blamed,
    host_file,
    hosts_of,
    under,
)
from support.libraries import faulty_nccl, rccl_double
from support.needs import program
from support.ranks import mpi_gtest, write_tests

pytestmark = pytest.mark.xdist_group("hosts")


@pytest.fixture
def unshared(hosts, tmp_path):
    """The folder `private` is empty on the hosts. Nothing may stay in their temporary folder."""
    for name in ("private", "tmp"):
        Path(name).mkdir()
    with hosts.without("private", "h1", "h2"):
        yield ("--out", "private/run", "--env", f"TMPDIR={tmp_path}/tmp", *host_file(*TWO_HOSTS))
        assert hosts.run("ls", "private", host="h2").stdout == ""
    wait_until(lambda: not list(Path("tmp").glob("ringcheck-*")))


USES_ITS_FILES = """
import ctypes, os, shutil
def test_a():
    ctypes.CDLL("librccl.so").ncclGroupStart()
    host, env = os.uname().nodename, os.environ
    log = env["NCCL_DEBUG_FILE"].replace("%h", host).replace("%p", "7")
    for path in (log, env["TORCH_FR_DUMP_TEMP_FILE"] + host[1], env["NCCL_GRAPH_DUMP_FILE"]):
        shutil.copy(env["NCCL_GRAPH_FILE"], path)
"""


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_lists_and_graphs_go_out_and_proofs_logs_and_dumps_come_home(hosts, unshared, launcher):
    files = Path("private/run/files").absolute()
    files.mkdir(parents=True)
    (files / "given").write_text("<graphs/>")
    flags, options = under(hosts, launcher, env={"NCCL_DEBUG_FILE": files / "%h.%p.log"})
    flags += ("--env", f"NCCL_GRAPH_FILE={files}/given")
    flags += ("--env", f"NCCL_GRAPH_DUMP_FILE={files}/dump")
    flags += ("--env", f"TORCH_FR_DUMP_TEMP_FILE={files}/trace_")
    flags += ("--pytest", write_tests("test_a.py", USES_ITS_FILES), "--library", rccl_double())
    ringcheck("test", *flags, "--ranks", 2, *unshared, **options)
    result = read_result("private/run")
    assert [case["status"] for case in result["cases"]] == ["passed"]
    assert hosts_of(result) == "h1 h2"
    served = {rank["libraries"][0]["path"] for rank in result["jobs"][-1]["ranks"]}
    assert served == {str(rccl_double())}
    names = ("given", "dump", "h1.7.log", "h2.7.log", "trace_1", "trace_2")
    assert {x.name: x.read_text() for x in files.iterdir()} == dict.fromkeys(names, "<graphs/>")


LOSES_ONE_REPORT = """
import ctypes, os, pathlib, psutil
def test_a():
    ctypes.CDLL("librccl.so").ncclGroupStart()
def test_b():
    ctypes.CDLL("librccl.so").ncclGroupStart()
    if os.uname().nodename == "h2":  # a courier follows no links, so this report stays behind
        words = next(x.cmdline() for x in psutil.Process().parents() if "-I" in x.cmdline())
        reports = next(pathlib.Path(word) for word in words if "library.d/job" in word)
        reports.symlink_to(reports.rename(os.environ["ELSEWHERE"]))
"""


def test_one_launch_s_proof_does_not_cover_a_report_that_another_lost(hosts, unshared):
    flags = ("--pytest", write_tests("test_a.py", LOSES_ONE_REPORT), "--library", rccl_double())
    flags += ("--ranks", 2, "--batch", "test", "--env", f"ELSEWHERE={Path('lost').absolute()}")
    ringcheck("test", *flags, *unshared, expect=1, **hosts.inside())
    result = read_result("private/run")
    assert [case["status"] for case in result["cases"]] == ["passed", "passed"]
    [finding] = result["findings"]
    assert (finding["code"], finding["ranks"]) == ("library_unused", [1])
    assert "test_b" in finding["message"]


def test_a_host_without_room_for_its_copies_is_named(hosts, unshared):
    with hosts.mounted(None, "tmp", "h2", size="64k"):
        flags = ("--command", "true", "--ranks", 2, *unshared)
        ringcheck("test", *flags, expect=2, **hosts.inside())
    words = f"h2 cannot use {Path('tmp').absolute()}: it is full;"
    assert_set_up_blamed(read_result("private/run"), words)


def test_gtest_s_filter_and_reports_travel(hosts, unshared):
    flags = ("--gtest", mpi_gtest("openmpi"), "--filter", "Innocent.A", "--ranks", 2)
    flags += ("--filter", "*.FailsAfter", "--investigate", 0)
    ringcheck("test", *flags, *unshared, expect=1, **hosts.inside())
    outcomes = {
        case["id"].rpartition(":")[2]: case["status"]
        for case in read_result("private/run")["cases"]
    }
    assert outcomes == {"Innocent.A": "passed", "Guilty.FailsAfter": "failed"}


@pytest.mark.parametrize("launcher", ["openmpi", "openmpi5", "srun"])  # Hydra has the next test
def test_each_host_gives_the_native_stack_of_its_rank(hosts, unshared, launcher, script):
    program("gdb", "gdb")
    flags, options = under(hosts, launcher)
    flags += ("--command", script("hangs", "exec sleep 600"), "--ranks", 2, "--investigate", 0)
    ringcheck("test", *flags, "--timeout", 1.5, *unshared, expect=1, **options)
    [stacks] = Path("private/run/logs").glob("*-files.d/stacks.txt")
    assert stacks.read_text().startswith("ranks 0-1:")
    assert "nanosleep" in stacks.read_text()


def test_a_hang_brings_home_debug_logs_and_native_stacks(hosts, unshared, monkeypatch, tmp_path):
    program("gdb", "gdb")
    hostfile = tmp_path / "hosts"
    monkeypatch.chdir("private")  # so that the hosts lack the working directory too
    Path("work").mkdir()
    monkeypatch.chdir("work")
    flags = ("--library", faulty_nccl(rccl_double()), "--hostfile", hostfile, *unshared[2:4])
    flags += ("--env", "FAULT=hang", "--env", "NCCL_DEBUG=INFO")
    result = bench(*flags, *AROUND_THE_FAULT, *HANG_TIMEOUT, expect=1, **hosts.inside())
    assert_rank_named(result, "hang")
    [folder] = Path("run/logs").glob("*-files.d")
    stuck, _, waiting = (folder / "stacks.txt").read_text().partition("rank 0:")
    assert "libc.so" in waiting  # which only a native stack has
    assert stuck.startswith("rank 1:")
    assert "ncclAllReduce" in stuck
    logs = {path.name.split(".")[1]: path.read_text() for path in folder.glob("nccl.*.log")}
    assert logs == {"h1": "joined as rank 0\n", "h2": "joined as rank 1\n"}


def test_a_host_writes_only_where_its_launch_does(tmp_path):
    run, outside = tmp_path / "run", tmp_path / "outside"
    folder, dump, log = run / "logs/1.d", run / "xml/dump.xml", run / "h1.12.log"
    for made in (folder, outside):
        made.mkdir(parents=True)
    (folder / "link").symlink_to(outside)
    env = {
        "NCCL_GRAPH_DUMP_FILE": dump,
        "NCCL_DEBUG_FILE": run / "%h.%p.log",
        "NCCL_TOPO_FILE": outside / "topo.xml",
        "NCCL_TOPO_DUMP_FILE": run / "../outside/dump.xml",
        "NCCL_PROFILE_FILE": run,
        "A_FILE": run / "a",
    }
    named = named_files({name: str(path) for name, path in env.items()}, run, folder)
    assert named == [run / "%h.%p.log", dump]
    parcels = Parcels([], [], [folder], named)
    refused = [folder, folder / "../../result.json", folder / "link/x", run / "xml/other"]
    for path in (folder / "a/b", dump, log, *refused, dump / "below", outside / "dump.xml"):
        parcels.store(0, Piece(bytes(path), b"one ", first=True, last=False))
        assert not path.is_file()
        parcels.store(0, Piece(bytes(path), b"two", first=False, last=True))
    written = {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert written == dict.fromkeys([folder / "a/b", dump, log], "one two")


def test_neither_dots_nor_links_in_the_run_directory_lead_a_host_out_of_its_copies(hosts, unshared):
    Path("link").symlink_to("private")
    out = "../" * 40 + str(Path("link/run").absolute()).lstrip("/")
    flags = ("--pytest", write_tests("test_a.py", "def test_a(): pass\n"), "--ranks", 2)
    ringcheck("test", *flags, *unshared, "--out", out, **hosts.inside())
    assert [case["status"] for case in read_result(out)["cases"]] == ["passed"]
