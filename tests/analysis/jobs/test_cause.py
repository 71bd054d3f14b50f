import pytest

from ringcheck.formats import stream
from support.jobs import cause_of, jobs_of, timeout, torchrun_end, write
from support.logs import RECORDED, table

LOST = "misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer {}<4511>"
RETRIES = (
    "transport/net_ib.cc:1909 NCCL WARN NET/IB : Got completion from peer 10.0.0.{}<4419> with "
    "status=12 opcode=0 len=0 vendor err 129 (Recv)"
)
DESTROYED = "NCCL INFO comm 0x1 rank 0 nranks 6 cudaDev 0 busId 1b000 - Destroy COMPLETE"
UNKNOWN = "misc/new.cc:7 NCCL WARN The flux is not capacitated"


def origin(rank):
    """Two ranks on each host."""
    return f"n{1 + rank // 2}:{700 + rank % 2}:9 [{rank % 2}]"


def start(ranks=range(6), size=6):
    return [
        line
        for rank in ranks
        for line in (
            f"{origin(rank)} NCCL INFO Bootstrap : Using ib0:10.0.0.{1 + rank // 2}<0>",
            f"{origin(rank)} NCCL INFO ncclCommInitRank comm 0x1 rank {rank} nranks {size} cudaDev "
            f"{rank % 2} nvmlDev 0 busId {1 + rank % 2}b000 commId 0xc0 - Init COMPLETE",
        )
    ]


def raised(error, prefix=""):
    lines = "Traceback (most recent call last):", '  File "t.py", line 3, in f', "    g()", error
    return [prefix + line for line in lines]


def who(files):
    cause = cause_of(write("job", files))
    return cause.code, cause.ranks, cause.hosts


def test_a_kernel_log_gives_the_cause_and_the_bus_gives_the_rank():
    xid = "[1234.5] NVRM: Xid (PCI:0000:2b:00): 79, pid=0, GPU has fallen off the bus."
    files = {"job.log": [*start(), timeout(0), timeout(1)], "dmesg-n2.txt": [xid]}
    assert who(files) == ("gpu_fault", (3,), ("n2",))


def test_a_process_that_the_kernel_killed_is_traced_to_its_rank():
    kill = "Mar  3 10:00:00 n3.example.org kernel: Out of memory: Killed process 700 (python)"
    files = {"job.log": [*start(), f"{origin(0)} {LOST.format('n3')}"], "messages": [kill]}
    assert who(files) == ("out_of_memory", (4,), ("n3",))


@pytest.mark.parametrize(
    "prefix", ["[rank3]: ", "3: ", "[1,3]<stderr>:", "[3] ", "1: [rank3]: ", "n2: [rank3]: "]
)
def test_each_prefix_gives_the_rank_and_its_host(prefix):
    lines = [*start(), f"{origin(0)} {LOST.format('n2')}", *raised("KeyError: 'x'", prefix)]
    assert who({"job.log": lines}) == ("exception", (3,), ("n2",))


@pytest.mark.parametrize("name", ["rank3.log", "out/1/rank.3/stderr", "train_rank_03.err"])
def test_the_name_of_a_file_gives_its_rank(name):
    assert who({"job.log": [timeout(0)], name: raised("KeyError: 'x'")})[:2] == ("exception", (3,))


def test_torchrun_tells_whose_an_unmarked_traceback_is():
    lines = [*raised("KeyError: 'x'"), *torchrun_end(range(4, 8), 6, status=1, host="n2")]
    assert who({"job.log": lines}) == ("exception", (6,), ("n2",))


def test_what_every_rank_says_is_nobodys_fault():
    lines = [line for rank in range(4) for line in raised("KeyError: 'x'", f"[rank{rank}]: ")]
    assert who({"job.log": [*lines, *torchrun_end(range(4), 2, 1)]}) == ("exception", (), ())


def test_of_two_hosts_the_one_whose_rank_was_killed_is_named():
    files = {
        "node0.log": [timeout(0), timeout(1), *torchrun_end(range(2), 0)],
        "node1.log": torchrun_end(range(2, 4), 3, status=-9, host="n2.example.org"),
    }
    assert who(files) == ("rank_died", (3,), ("n2.example.org",))


def test_under_srun_a_task_can_be_a_whole_host():
    lines = [f"1: {line}" for line in torchrun_end(range(2, 4), 3, status=-11, host="n2")]
    lines += [f"0: {timeout(0)}", "srun: error: n2: task 1: Exited with exit code 1"]
    assert who({"job.log": lines}) == ("rank_died", (3,), ("n2",))


@pytest.mark.parametrize(
    "end",
    [
        torchrun_end(range(4), 1, status=-11),
        raised("ValueError: cleanup failed", "[rank1]: "),
        ["slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01 DUE TO TIME LIMIT ***"],
    ],
    ids=["crash", "exception", "time limit"],
)
def test_what_befalls_the_ranks_that_waited_is_not_the_cause(end):
    lines = [timeout(0), timeout(1), timeout(3), *end]
    assert who({"job.log": lines})[:2] == ("rank_absent", (2,))


def test_a_warning_at_the_start_does_not_hide_who_is_absent():
    lines = [f"{origin(0)} {UNKNOWN}", timeout(0), timeout(1), timeout(3)]
    assert who({"job.log": lines})[:2] == ("rank_absent", (2,))


def test_the_host_that_all_failed_connections_share_is_named():
    lines = [f"{origin(r)} {RETRIES.format(peer)}" for r, peer in ((0, 2), (4, 2), (2, 1))]
    assert who({"job.log": [*start(), *lines]}) == ("ib_no_connectivity", (), ("n2",))
    assert who({"job.log": [*start(), lines[0], lines[2]]}) == ("ib_no_connectivity", (), ())


def test_a_host_that_went_away_is_named_by_those_that_lost_it():
    lines = [f"{origin(r)} {LOST.format(peer)}" for r, peer in ((1, "n2"), (4, "n2"), (5, "n1"))]
    assert who({"job.log": [*start(), *lines]}) == ("peer_lost", (), ("n2",))


@pytest.mark.parametrize(
    ("usual", "odd", "code"),
    [
        ("NCCL version 2.21.5+cuda12.4", "NCCL version 2.27.3+cuda12.4", "mixed_libraries"),
        ("Using network IB", "Using network Socket", "ranks_differ"),
        (
            "NCCL_ALGO set by environment to Ring",
            "NCCL_ALGO set by environment to Tree",
            "ranks_differ",
        ),
        (
            "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB ib0:10.1.1.1<0>",
            "NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB ib0:10.1.1.2<0>",
            "ranks_differ",
        ),
    ],
)
def test_the_host_that_differs_is_the_cause_only_of_a_failure(usual, odd, code):
    lines = start() + [f"{origin(r)} NCCL INFO {odd if r > 3 else usual}" for r in range(6)]
    (job,) = jobs_of(write("job", {"job.log": lines}))
    assert [each.code for each in job.findings] == ["nothing_tested", code]
    (job,) = jobs_of(write("job", {"job.log": [*lines, f"{origin(0)} {DESTROYED}"]}))
    assert (job.is_healthy, [each.code for each in job.findings]) == (True, [code])
    lines.append(f"{origin(0)} {LOST.format('n2')}")
    assert who({"job.log": lines}) == (code, (4, 5), ("n3",))


def test_a_host_that_lost_a_device_is_the_cause_of_a_job_that_never_ends():
    lines = [
        *start((0, 2), 4),
        f"{origin(0)} NCCL INFO NET/IB : Using [0]a_0:1/IB [1]a_1:1/IB [RO]; OOB ib0:10.0.0.1<0>",
        f"{origin(2)} transport/net_ib.cc:301 NCCL WARN NET/IB : Unable to open device a_1",
        f"{origin(2)} NCCL INFO NET/IB : Using [0]a_0:1/IB [RO]; OOB ib0:10.0.0.2<0>",
    ]
    assert who({"job.log": lines})[::2] == ("no_rdma", ("n2",))


def test_the_ranks_that_one_broken_gpu_takes_down_are_not_named():
    error = "RuntimeError: CUDA error: unspecified launch failure"
    xid = "May 18 03:12:39 n2 kernel: NVRM: Xid (PCI:0000:dc:00): 74, NVLink: fatal error detected"
    lines = [line for rank in (2, 3) for line in raised(error, f"[rank{rank}]: ")]
    assert who({"job.log": [*start(), *lines], "kern.log": [xid]})[1:] == ((), ("n2",))


def test_each_hosts_torchrun_places_all_its_ranks():
    files = {
        "a.log": [timeout(0), timeout(1), *torchrun_end(range(2), 0)],
        "b.log": [timeout(2), *torchrun_end(range(2, 4), 2, host="n2")],
    }
    assert who(files) == ("rank_absent", (3,), ("n2",))


def test_a_value_that_a_torn_line_cut_is_no_difference():
    lines = [f"{origin(r)} NCCL INFO Using network {'Socket' if r else 'Soc'}" for r in range(6)]
    assert jobs_of(write("job", {"job.log": start() + lines}))[0].findings == ()


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ([], "failed"),
        ([f"{origin(0)} NCCL INFO init.cc:1121 -> 3", *["step"] * 9], "failed"),
        (["step"] * 9, "no_verdict"),
        (
            [f"{origin(0)} {DESTROYED}"],
            "passed",
        ),
        (["[INFO] [launch.py:351:main] Process 700 exits successfully."], "passed"),
        (table().splitlines(), "passed"),
    ],
    ids=["nothing", "an error", "no end", "destroyed", "launcher", "table"],
)
def test_an_unknown_warning_passes_only_if_the_work_reached_its_end(after, verdict):
    (job,) = jobs_of(write("job", {"job.log": [*start(), f"{origin(0)} {UNKNOWN}", *after]}))
    assert job.files[0].verdict == verdict


def test_an_end_before_the_warning_is_that_of_another_launch():
    lines = [*table().splitlines(), f"n9:4242:4242 [0] {UNKNOWN}"]
    assert who({"job.log": lines})[0] == "library_warning"


def test_the_end_of_one_rank_does_not_speak_for_another():
    ended = f"{origin(1)} NCCL INFO comm 0x1 rank 1 nranks 2 cudaDev 1 busId 1 - Destroy COMPLETE"
    files = {"a.log": [*start([0], 2), f"{origin(0)} {UNKNOWN}"], "b.log": [*start([1], 2), ended]}
    assert who(files) == ("library_warning", (0,), ("n1",))


def test_links_that_break_as_the_waiting_ranks_give_up_are_not_the_cause():
    lines = [*start(range(4), 4), *map(timeout, (0, 1, 3)), f"{origin(3)} {RETRIES.format(1)}"]
    assert who({"job.log": lines})[:2] == ("rank_absent", (2,))


def test_a_difference_that_the_job_ran_with_does_not_hide_a_later_death():
    versions = [f"{origin(r)} NCCL INFO NCCL version 2.27.{3 if r > 3 else 5}" for r in range(6)]
    lines = [*versions, *start(), *torchrun_end(range(2), 1, status=-9)]
    assert who({"job.log": lines}) == ("rank_died", (1,), ("n1",))


def test_of_exceptions_in_separate_files_the_launcher_knows_the_first():
    files = {
        "job.log": torchrun_end(range(4), 3, status=1),
        "rank0.log": raised("OSError: the checkpoint is not there"),
        "rank3.log": raised("KeyError: 'x'"),
    }
    assert who(files)[:2] == ("exception", (3,))


@pytest.mark.parametrize(("after", "verdict"), [([], "passed"), (["step"] * 9, "no_verdict")])
def test_the_end_of_the_last_of_very_many_launches_counts(monkeypatch, after, verdict):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 4096)
    began = DESTROYED.replace("Destroy", "Init").replace("nranks 6", "nranks 1")
    lines = [f"n1:{pid}:9 [0] {text}" for pid in range(1, 3000) for text in (began, DESTROYED)]
    lines += [f"n1:7:9 [0] {began}", f"n1:7:9 [0] {UNKNOWN}", *(after or [lines[-1]])]
    (job,) = jobs_of(write("job", {"job.log": lines}))
    assert job.files[0].verdict == verdict


def test_all_processes_of_a_large_job_are_compared(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 4096)
    networks = ["IB"] * 2998 + ["Socket"] * 2
    lines = [f"{origin(r)} NCCL INFO Using network {name}" for r, name in enumerate(networks)]
    lines += [*start(range(3000), 3000), f"{origin(0)} {LOST.format('n2')}"]
    assert who({"job.log": lines}) == ("ranks_differ", (2998, 2999), ("n1500",))


@pytest.mark.parametrize(
    "error",
    [
        "[rank1]: ValueError: loss is NaN",
        "[  FAILED  ] 1 test, listed below:",
        "=========== 1 failed, 3 passed in 12.1s ===========",
        "=========== 3 passed, 1 error in 12.1s ===========",
        "F0314 09:41:12.412 100 model.cc:77] Shapes differ",
        "thread 'main' panicked at src/main.rs:4:5:",
        "2026-01-01 00:00:00 | ERROR | the run was given up",
    ],
)
@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ([], "failed"),
        (["step"] * 9, "no_verdict"),
        (["step"] * 99, "passed"),
        (["{'train_runtime': 812.1}"], "passed"),
    ],
    ids=["nothing", "a little", "much work", "an end"],
)
def test_a_log_that_ends_with_an_unknown_error_is_no_pass(error, after, verdict):
    (job,) = jobs_of(write("job", {"job.log": [*start(), error, *after]}))
    assert job.files[0].verdict == verdict


@pytest.mark.parametrize(
    "line",
    [
        "validation error: 0.031",
        "mean squared error: low",
        "TORCH_NCCL_ASYNC_ERROR_HANDLING=1",
        "WARNING: upload FAILED, and will be tried again",
        "Process exited with code 0",
    ],
)
def test_what_only_looks_like_an_error_passes(line):
    assert jobs_of(write("job", {"job.log": [*start(), line]}))[0].is_healthy


def test_a_log_that_ends_before_its_first_communicator_is_no_pass():
    (job,) = jobs_of(write("job", {"job.log": start()[::2]}))
    assert [each.code for each in job.findings] == ["init_unfinished", "nothing_tested"]


@pytest.mark.parametrize(
    ("lines", "is_healthy"),
    [
        ([], False),
        ([f"{origin(0)} {DESTROYED}"], False),
        (["{'train_runtime': 812.1}"], True),
        (["{'train_runtime': 812.1}", *raised("KeyError: 'x'")], False),
    ],
)
def test_a_peer_that_leaves_first_is_no_failure_of_a_job_that_ended(lines, is_healthy):
    files = {"job.log": [*start(), f"{origin(0)} {LOST.format('n2')}", *lines]}
    assert jobs_of(write("job", files))[0].is_healthy == is_healthy


def test_a_plugin_on_some_hosts_only_is_no_torn_line():
    names = "IBext_v8", "IB", "IBext_v8"
    lines = [f"{origin(2 * n)} NCCL INFO Using network {name}" for n, name in enumerate(names)]
    lines += [*start(), f"{origin(0)} {LOST.format('n2')}"]
    assert who({"job.log": lines}) == ("ranks_differ", (2, 3), ("n2",))


def test_the_labels_of_srun_place_the_ranks_of_each_torchrun():
    lines = [f"0: {line}" for line in (timeout(0), timeout(1), *torchrun_end(range(2), 0))]
    lines += [f"1: {line}" for line in (timeout(2), *torchrun_end(range(2, 4), 2, host="n2"))]
    assert who({"job.log": lines}) == ("rank_absent", (3,), ("n2",))


@pytest.mark.parametrize(
    ("others", "hosts"), [("Killed", ("n2",)), ("Exited with exit code 1", ())]
)
def test_srun_tells_on_which_host_an_unmarked_line_was_printed(others, hosts):
    lines = [
        "./app: error while loading shared libraries: libnccl.so.2: cannot open shared object file",
        "srun: error: n2: tasks 2-3: Exited with exit code 127",
        f"srun: error: n1: tasks 0-1: {others}",
    ]
    assert who({"job.log": lines}) == ("missing_library", (), hosts)


def test_spawn_tells_whose_traceback_it_shows():
    lines = [
        *raised("torch.multiprocessing.spawn.ProcessRaisedException: "),
        "-- Process 1 terminated with the following error:",
        *raised("KeyError: 'x'"),
    ]
    assert who({"job.log": lines})[:2] == ("exception", (1,))


@pytest.mark.parametrize("early", ["ModuleNotFoundError: No module named 'x'", "OSError: offline"])
@pytest.mark.parametrize(
    ("end", "code"),
    [
        ([*map(timeout, (0, 1, 3)), *torchrun_end(range(4), 0)], "rank_absent"),
        (torchrun_end(range(4), 2, status=-9), "rank_died"),
        ([*raised("KeyError: 'x'", "[rank2]: "), *torchrun_end(range(4), 2, 1)], "exception"),
    ],
)
def test_a_traceback_that_the_job_outlived_is_not_the_cause(early, end, code):
    cause = cause_of(write("job", {"job.log": [*raised(early), *["step"] * 30, *end]}))
    assert (cause.code, cause.ranks, cause.evidence.line > 30) == (code, (2,), True)


def test_an_unmarked_traceback_stays_the_cause_where_its_rank_exited():
    lines = [*raised("KeyError: 'x'"), *["step"] * 30, *map(timeout, (0, 1, 3))]
    assert who({"job.log": [*lines, *torchrun_end(range(4), 2, 1)]})[:2] == ("exception", (2,))


@pytest.mark.parametrize(("signal", "ranks", "hosts"), [(11, (2,), ("n2",)), (9, (), ())])
def test_the_ranks_that_their_launcher_killed_are_not_named(signal, ranks, hosts):
    lines = ["=   RANK 0 PID 700 RUNNING AT n1", "=   KILLED BY SIGNAL: 9 (Killed)"]
    lines += ["=   RANK 2 PID 700 RUNNING AT n2", f"=   KILLED BY SIGNAL: {signal}"]
    assert who({"job.log": lines}) == ("rank_died", ranks, hosts)


@pytest.mark.parametrize(
    ("ranks", "number", "code"),
    [(4, 1, "wrong_interface"), (4, 900, "collective_timeout"), (2, 1, "collective_timeout")],
    ids=["first call", "later", "one host"],
)
def test_a_bridge_explains_only_a_hang_in_the_first_call_between_hosts(ranks, number, code):
    bridge = f"{origin(0)} NCCL INFO NET/Socket : Using [0]ib0:10.0.0.1<0> [1]virbr0:192.168.9.1<0>"
    lines = [bridge, *start(range(ranks), ranks), *(timeout(r, number) for r in range(ranks))]
    assert who({"job.log": lines})[0] == code


def test_the_host_without_rdma_is_named_where_the_ranks_then_misread_each_other():
    lines = [
        f"{origin(0)} NCCL INFO Using network IB",
        f"{origin(2)} NCCL INFO Using network Socket",
    ]
    lines += [f"{origin(0)} misc/socket.cc:505 NCCL WARN socketFinalizeAccept: wrong type 3 != 4"]
    assert who({"job.log": lines})[::2] == ("ranks_differ", ("n2",))


@pytest.mark.parametrize(
    ("lines", "is_healthy"),
    [
        (["ERROR: no plugin", *start()], True),
        ([*start(), "ERROR: no plugin", *["step"] * 5, f"{origin(0)} {DESTROYED}"], True),
        ([*start(), "ERROR: the sums differ", *[f"{origin(0)} {DESTROYED}"] * 5], False),
    ],
)
def test_an_unknown_error_is_outlived_by_work_and_not_by_a_clean_up(lines, is_healthy):
    assert jobs_of(write("job", {"job.log": lines}))[0].is_healthy == is_healthy


ALARMS = [
    "proxy.cc:899 -> 6 [Progress Thread]",
    "proxy.cc:983 (ncclProxyProgress) -> 6 [Progress Thread]",
    "group.cc:107 -> 1",
    "/build/rccl/src/enqueue.cc:2012 -> 3",
    "RAS declaring peer 10.0.0.2<40321> as DEAD; rasDeadPeersHash 0x5e",
]


@pytest.mark.parametrize("after", [[], ["step 9"] * 5, [f"{origin(0)} {DESTROYED}"]])
@pytest.mark.parametrize("alarm", ALARMS)
def test_a_failure_that_only_an_info_line_shows_is_no_pass(alarm, after):
    lines = [*start(), f"{origin(0)} NCCL INFO {alarm}", *after]
    (job,) = jobs_of(write("job", {"job.log": lines}))
    (finding,) = job.findings
    assert (finding.code, finding.evidence.line) == ("nothing_tested", len(start()) + 1)
    assert alarm in finding.message
    assert not job.is_healthy


@pytest.mark.parametrize("alarm", ALARMS)
def test_such_a_failure_is_outlived_by_a_new_communicator(alarm):
    lines = [f"{origin(0)} NCCL INFO {alarm}", *start()]
    assert jobs_of(write("job", {"job.log": lines}))[0].is_healthy


@pytest.mark.parametrize(
    "trace", ["misc/socket.cc:64 -> 3", "misc/ibvwrap.cc:112 -> 2", "group.cc:107 -> 7"]
)
def test_traces_that_healthy_jobs_print_pass(trace):
    lines = [*start(), f"{origin(0)} NCCL INFO {trace}"]
    assert jobs_of(write("job", {"job.log": lines}))[0].is_healthy


@pytest.mark.parametrize("ending", ["ERROR: the sums differ", f"{origin(0)} NCCL INFO {ALARMS[0]}"])
def test_a_table_does_not_vouch_for_a_later_launch(ending):
    measured = (RECORDED / "nccl2.30_one_host" / "search.log").read_text().splitlines()
    assert jobs_of(write("same", {"job.log": [*start(), *measured, ending]}))[0].is_healthy
    assert not jobs_of(write("later", {"job.log": [*measured, *start(), ending]}))[0].is_healthy


@pytest.mark.parametrize("ending", ["ERROR: the sums differ", f"{origin(0)} NCCL INFO {ALARMS[0]}"])
def test_the_next_rank_s_log_does_not_show_that_work_went_on(ending):
    lines = [*start(range(5)), ending, *start([5])]
    assert not jobs_of(write("job", {"job.log": lines}))[0].is_healthy


@pytest.mark.parametrize("launches", [1100, 3000])
@pytest.mark.parametrize(("steps", "is_healthy"), [(1, False), (2, True)])
def test_a_hang_in_initialising_shows_past_the_limits(monkeypatch, launches, steps, is_healthy):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 4096)
    comm = "NCCL INFO ncclCommInitRank comm 0x1 rank 0 nranks 1 cudaDev 0 busId 1b000 commId"
    lines = [
        f"n1:{pid}:9 [0] {comm} {pid:#x} - Init {step}"
        for pid in range(1, launches + 1)
        for step in ("START", "COMPLETE")[: steps if pid == launches - 5 else 2]
    ]
    (job,) = jobs_of(write("job", {"job.log": lines}))
    assert job.is_healthy == is_healthy
    assert ("init_unfinished" in [each.code for each in job.findings]) != is_healthy
