"""Stacks and status reports of a hung job."""

import asyncio
import ctypes
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ringcheck.analysis.stacks import common_place, odd_ones_out
from ringcheck.explain.findings import merge_findings
from ringcheck.host.processes import ras, stacks
from ringcheck.launch.launchers import launcher_named
from ringcheck.model.launch.stacks import Frame, Stack
from ringcheck.model.run.findings import Finding
from ringcheck.runner.hang_evidence import HangProbe
from support.cli import wait_until
from support.needs import ROOT, program


def let_debuggers_in():
    """Under Yama, a user who is not root may otherwise trace only descendants."""
    pr_set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
    ctypes.CDLL(None).prctl(pr_set_ptracer, anyone, 0, 0, 0)


def stack(process, line, *native):
    frames = (
        Frame("test_ring", f"t.py:{line}", True),
        *(Frame(name, "", False) for name in native),
    )
    return Stack(process, frames)


def test_the_process_outside_the_library_is_the_odd_one():
    polling = [stack(0, 9, "MPI_Barrier", "poll"), stack(2, 9, "MPI_Barrier", "progress", "yield")]
    assert odd_ones_out([polling[0], stack(1, 7, "nanosleep")]) == (
        [1],
        "in test_ring (t.py:7), while others are in MPI_Barrier",
    )
    assert odd_ones_out([*polling, stack(1, 8, "MPI_Bcast")])[0] == [1]
    assert odd_ones_out(polling) == ([], None)
    assert odd_ones_out([polling[0], stack(1, 8, "MPI_Bcast")]) == ([], None)


def test_ranks_that_hang_alike_are_placed_by_the_library_s_own_line():
    calls = Frame("MPI_Allreduce", "ring.c:39", False), Frame("PMPI_Recv", "libmpi.so.12", False)
    inside = Stack(0, (*stack(0, 9).frames, *calls))
    assert common_place([inside, inside]) == "in MPI_Allreduce (ring.c:39)"
    assert common_place([stack(0, 9, "MPI_Barrier", "poll")]) == "in MPI_Barrier"
    assert common_place([stack(0, 9)]) == "in test_ring (t.py:9)"
    assert common_place([inside, stack(1, 9)]) is None
    assert common_place([Stack(0)]) is None


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ([sys.executable, "-c", "print(flush=True); input()"], "<module>"),
        (["sh", "-c", "echo; read _"], "read"),
    ],
)
def test_real_debuggers(command, expected):
    program("gdb", "gdb")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, preexec_fn=let_debuggers_in) as process:
        process.stdout.readline()
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        frames, problem = asyncio.run(stacks.read_stack(process.pid))
        process.kill()
    assert problem is None
    assert any(expected in frame.function for frame in frames)


def test_a_stopped_process_gives_its_python_stack_without_gdb(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    script = (
        "import os, signal, threading; threading.Timer(99, print).start()\n"
        "def halt(): os.kill(os.getpid(), signal.SIGSTOP)\n"
        "halt()"
    )
    with subprocess.Popen([sys.executable, "-c", script], preexec_fn=let_debuggers_in) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        frames, _ = asyncio.run(stacks.read_stack(process.pid))
        process.kill()
    assert "halt" in [frame.function for frame in frames]


def test_symptoms_yield_to_the_rank_that_died():
    died = Finding(code="rank_died", message="", ranks=(1,))
    symptom = Finding(code="peer_lost", message="")
    assert merge_findings("log", found=[died, symptom]) == (died,)
    assert merge_findings("log", found=[symptom]) == (symptom,)


def test_ras_is_asked_again_when_the_stuck_process_takes_the_call(monkeypatch):
    """The server stands in for a GPU job; its report is a recorded one."""
    monkeypatch.setattr(ras, "_GREETING_SECONDS", 0.2)
    report = (ROOT / "tests" / "recorded" / "ras_stalled.txt").read_bytes()
    calls = []

    async def answer(reader, writer):
        calls.append(writer)
        if len(calls) > 1:
            await reader.readline()
            writer.write(b"OK\n")
            assert await reader.readline() == b"verbose status\n"
            writer.write(report)
            writer.close()

    async def run():
        probe = HangProbe(launcher_named("local"), {})
        address, port = probe.env["NCCL_RAS_ADDR"].split(":")
        server = await asyncio.start_server(answer, sock=socket.create_server((address, int(port))))
        seen = await probe.examine(Path("hang"))
        server.close()
        calls[0].close()
        return seen

    [finding] = asyncio.run(run()).ras_findings
    assert (finding.code, finding.ranks) == ("rank_unresponsive", (1,))
    assert Path("hang/ras.txt").read_bytes() == report
