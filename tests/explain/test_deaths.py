"""A whole table does not pass if its program died afterwards."""

import signal
import subprocess
import sys

import pytest

from support.logs import codes, debug, explain, table
from support.needs import program

OSU = "# OSU MPI Latency Test v7.5\n# Size  Latency (us)\n8 1.00\n"
CSV = (
    "name,ranks,size,type,redop,inPlace,time,algBw,busBw,wrong\nAllReduce,2,8,float,sum,0,1,1,1,0\n"
)
DEATHS = {
    "out_of_memory": [
        "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have",
        "slurmstepd: error: Detected 2 oom-kill event(s) in StepId=7.batch cgroup.",
        "srun: error: node1: task 0: Out Of Memory",
        "[812.5] Memory cgroup out of memory: Killed process 71 (all_reduce_perf)",
        "    Reason:       OOMKilled",
        '"OOMKilled": true,',
        "slurmstepd: error: StepId=7.0 exceeded virtual memory limit (9 > 8), being killed",
    ],
    "memory_corrupted": [
        "free(): invalid pointer",
        "double free or corruption (!prev)",
        "malloc(): unaligned tcache chunk detected",
        "munmap_chunk(): invalid pointer",
        "corrupted size vs. prev_size while consolidating",
        "*** stack smashing detected ***: terminated",
        "==71==ERROR: AddressSanitizer: heap-use-after-free on address 0x60",
    ],
    "rank_died": ["srun: error: node1: tasks 2-3: Illegal instruction (core dumped)"],
    "gpu_fault": ["Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x7f"],
    "launch_failed": [
        "job.sh: line 9: ./build/alltoall_perf: No such file or directory",
        "job.sh: 9: mpirun: not found",
        "slurmstepd: error: execve(): /opt/alltoall_perf: No such file or directory",
        "slurmstepd: error: execve(): /opt/wrapper: Permission denied",
        "HYDU_create_process (launch.c:73): execvp error on file ./a (No such file or directory)",
        "srun: error: Unable to allocate resources: Invalid partition name specified",
    ],
    "time_limit": [
        "[mpiexec@node1] APPLICATION TIMED OUT, TIMEOUT = 1s",
        "The user-provided time limit for job execution has been reached:",
    ],
    "program_failed": [
        "Killed",
        "Illegal instruction",
        "Illegal instruction (core dumped)",
        "[1]+  Killed                  ./all_reduce_perf",
        "zsh: illegal hardware instruction  ./all_reduce_perf",
        "srun: error: node1: task 1: Terminated",
        "terminate called after throwing an instance of 'std::system_error'",
        "all_reduce_perf: common.cu:9: void f(): Assertion `count > 0' failed.",
        "[node1:00071] *** Process received signal ***",
        "[node1:71 :0:71] Caught signal 11 (Segmentation fault: address not mapped to object)",
        "prterun noticed that process rank 1 with PID 71 on node a-long-host-name exited on",
        "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD",
        "prterun has exited due to process rank 1 with PID 549 on node node1 exiting",
        "mpirun noticed that the job aborted, but has no info as to the process",
        "Assertion failed in file src/mpid/ch4/src/ch4_init.c at line 9: size > 0",
        "slurmstepd: error: *** STEP 7.0 STEPD TERMINATED ON node1 AT 2026-01-02T03:04:05 DUE TO",
        "worker-1  | Segmentation fault (core dumped)",
        "job.sh: line 3:    71 Killed                  mpirun -n 2 ./wrapper | tail -n 50",
        "job.sh: line 3:    71 Killed                  /home/watch/all_reduce_perf",
        "Command terminated by signal 9",
        "command terminated with exit code 137",
    ],
}
PREFIXES = ("", " 3: ", "[1,0]<stderr>:", "[0] ", "2026-01-02T03:04:05.1Z ", "[pod/a/b] ")


@pytest.mark.parametrize(("code", "line"), [(c, each) for c in DEATHS for each in DEATHS[c]])
def test_a_death_after_a_whole_table_fails_the_file(code, line):
    for whole in table(), OSU, CSV, debug("Using network IB"):
        assert explain(whole).verdict == "passed"
        for prefix in PREFIXES:
            file = explain(f"{whole}{prefix}{line}\n")
            assert (file.verdict, codes(file)[0]) == ("failed", code), (whole, prefix)


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_what_a_real_shell_says_of_each_signal(shell):
    for name in ("KILL", "TERM", "ILL", "ABRT", "BUS", "FPE", "SEGV", "TRAP", "XCPU", "SYS"):
        script = f"ulimit -c 0\nsh -c 'kill -{getattr(signal, f'SIG{name}'):d} $$'\ntrue\n"
        said = subprocess.run([shell], input=script, capture_output=True, text=True, check=True)
        assert codes(explain(table() + said.stderr)) == ["program_failed"], said.stderr


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
@pytest.mark.parametrize(
    ("command", "code"), [(["./absent"], "launch_failed"), (["sleep", "20"], "time_limit")]
)
def test_what_a_real_launcher_says(mpi, command, code):
    launcher = program(f"mpiexec.{mpi}", "openmpi-bin" if mpi == "openmpi" else mpi)
    flags = ["--allow-run-as-root"] if mpi == "openmpi" else []
    said = subprocess.run(
        ["env", "MPIEXEC_TIMEOUT=1", launcher, *flags, "-n", "1", *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert code in codes(explain(table() + said.stdout + said.stderr), "error"), said


def test_what_the_real_c_library_says_of_a_double_free():
    script = "from ctypes import *; c = CDLL(None); c.malloc.restype = c_void_p\n"
    script += "block = c_void_p(c.malloc(1000)); c.free(block); c.free(block)"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert codes(explain(table() + said.stderr)) == ["memory_corrupted"]


def test_what_was_survived_does_not_hide_a_later_death():
    survived = "CUDA out of memory, trying again\nTraceback (most recent call last):\n"
    assert explain(survived + table()).verdict == "passed"
    for line in "Killed", DEATHS["out_of_memory"][0]:
        assert explain(survived + table() + line).verdict == "failed"


def test_a_debug_log_that_ends_in_a_traceback_fails():
    file = explain(debug("Using network IB") + "Traceback (most recent call last):\n")
    assert file.verdict == "failed"


@pytest.mark.parametrize(
    "line",
    [
        "job.sh: line 9:    71 Terminated              nvidia-smi dmon -s u",
        "job.sh: line 2: module: command not found",
        "cat: /etc/nccl.conf: No such file or directory",
        "Killed 0 stale processes",
        "Jobs Aborted: 0",
        "    State:          Terminated",
        "oom_kill 0",
        '"OOMKilled": false,',
        "job.sh: line 9:    71 Terminated              srun --overlap nvidia-smi dmon | tee gpus",
        "uncorrectable ECC errors: 0",
        "Process completed with exit code 0.",
    ],
)
def test_the_chatter_of_a_healthy_job_is_no_death(line):
    assert explain(f"{table()}{line}\n").findings == ()
