"""Hosts that share no folder with ringcheck's."""

from pathlib import Path

import pytest

from ringcheck.runner.parcels import Parcels, Piece, named_files
from support.bench import AROUND_THE_FAULT, HANG_TIMEOUT, assert_rank_named, bench
from support.cli import read_result, ringcheck, wait_until
from support.clusters import (
    LAUNCHERS,
    TWO_HOSTS,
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


@pytest.mark.parametrize("launcher", ["openmpi5", "srun"])
def test_lists_and_proofs_travel(hosts, unshared, launcher):
    test = "import ctypes\ndef test_a(): ctypes.CDLL('librccl.so').ncclGroupStart()\n"
    flags, options = under(hosts, launcher)
    flags += ("--pytest", write_tests("test_a.py", test), "--library", rccl_double(), "--ranks", 2)
    ringcheck("test", *flags, *unshared, **options)
    result = read_result("private/run")
    assert [case["status"] for case in result["cases"]] == ["passed"]
    assert hosts_of(result) == "h1 h2"
    served = {rank["libraries"][0]["path"] for rank in result["jobs"][-1]["ranks"]}
    assert served == {str(rccl_double())}


def test_gtest_s_filter_and_reports_travel(hosts, unshared):
    flags = ("--gtest", mpi_gtest("openmpi"), "--filter", "Innocent.A", "--ranks", 2)
    flags += ("--filter", "*.FailsAfter", "--investigate", 0)
    ringcheck("test", *flags, *unshared, expect=1, **hosts.inside())
    outcomes = {
        case["id"].rpartition(":")[2]: case["status"]
        for case in read_result("private/run")["cases"]
    }
    assert outcomes == {"Innocent.A": "passed", "Guilty.FailsAfter": "failed"}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_graph_goes_out_and_its_dump_comes_home(hosts, unshared, launcher, script):
    given, dump = (Path("private/run", name).absolute() for name in ("given.xml", "dump.xml"))
    given.parent.mkdir()
    given.write_text("<graphs/>")
    copy = script("copy", '[ "$(uname -n)" = h1 ] || cp "$NCCL_GRAPH_FILE" "$NCCL_GRAPH_DUMP_FILE"')
    flags, options = under(hosts, launcher)
    flags += ("--env", f"NCCL_GRAPH_FILE={given}", "--env", f"NCCL_GRAPH_DUMP_FILE={dump}")
    ringcheck("test", "--command", copy, "--ranks", 2, *flags, *unshared, **options)
    assert dump.read_text() == "<graphs/>"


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
    waiting, _, stuck = (folder / "stacks.txt").read_text().partition("rank 1:")
    assert "libc.so" in waiting  # which only a native stack has
    assert "ncclAllReduce" in stuck
    logs = {path.name.split(".")[1]: path.read_text() for path in folder.glob("nccl.*.log")}
    assert logs == {"h1": "joined as rank 0\n", "h2": "joined as rank 1\n"}


def test_a_host_writes_only_where_its_launch_does(tmp_path):
    folder, dump = tmp_path / "logs" / "1.d", tmp_path / "xml" / "dump.xml"
    env = {
        "NCCL_GRAPH_DUMP_FILE": str(dump),
        "NCCL_TOPO_FILE": "/etc/t.xml",
        "A_FILE": str(tmp_path),
    }
    own = [folder, *named_files(env, tmp_path, folder)]
    for path in (folder / "a/b", dump, folder / "../../result.json", tmp_path / "xml/other"):
        Parcels(own, own, own).store(0, Piece(bytes(path), b"one ", first=True, last=False))
        assert not path.exists()
        Parcels(own, own, own).store(0, Piece(bytes(path), b"two", first=False, last=True))
    written = {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {folder / "a/b": "one two", dump: "one two"}
