"""What holds for the tables of IMB, NVSHMEM and rocSHMEM alike."""

import re

import pytest

from support.logs import explain, table

LOGS = {
    "imb": "# Benchmarking PingPong\n# #processes = 2\n"
    "       #bytes #repetitions      t[usec]   Mbytes/sec\n"
    "         1000         1000         2.00       500.00\n"
    "         2000         1000         2.00      1000.00\n"
    "# All processes entering MPI_Finalize\n",
    "nvshmem": "mype: 0 mype_node: 0 device name: NVIDIA H100 bus id: 1\n#fcollect_on_stream\n"
    "size(B)  count  type   latency(us)  algbw(GB/s)  busbw(GB/s)\n"
    "3000     750    float  2.000000     1.500        0.750\n",
    "boxed nvshmem": "mype: 0 mype_node: 0 device name: NVIDIA A100 bus id: 1\n"
    "| shmem_p_latency | None       |\n+-----+-----+\n| size (Bytes)    | latency us |\n"
    "| 8000            | 2.000000   |\n",
    "rocshmem": "### Creating Test: Blocking Gets ###\n"
    "# Size (B)   Latency (us)   Bandwidth (GB/s)   Msg Rate (Msg/s)\n"
    "1024                 2.00               0.48          500000.00\n",
}
CHANGES = {
    "open mpi": (r"(?m)^(?=.)", "[1,0]<stdout>:"),
    "tags within rows": (r"(?m)^(?=.)|(?<=\d)(?=  )", "[1,0]<stdout>:"),
    "pdsh": (r"(?m)^(?=.)", "gpu-07: "),
    "compose": (r"(?m)^(?=.)", "tests-1  | "),
    "single blanks": (" +", " "),
    "lost signs": (r"(?m)^#+", ""),
    "other output": ("\n", "\n[n1:21] ucp_context.c:1 UCX WARN unused variable\n1 more process\n"),
}


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_prefixes_and_other_output_change_nothing(log, change):
    (clean,) = explain(log).benchmarks
    assert (clean.verdict, bool(clean.collective)) == ("ok", True)
    assert explain(re.sub(*change, log)).benchmarks == (clean,)


@pytest.mark.parametrize("first", LOGS.values(), ids=LOGS)
def test_no_reader_takes_the_rows_of_the_next_program(first):
    for second in (*LOGS.values(), table()):
        apart = explain(first).benchmarks + explain(second).benchmarks
        assert explain(first + second).benchmarks == apart, second


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
def test_a_death_after_the_table_is_no_pass(log):
    death = "mpirun noticed that process rank 1 with PID 7 on node e exited on signal 11\n"
    assert explain(log + death).verdict == "failed"
