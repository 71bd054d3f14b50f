import re

import pytest

from support.jobs import Job, Op, cause_of, jobs_of, steps, timeout, torchrun_end, write
from support.logs import RECORDED

ALL_SOURCES = ["log pickle", "json", "log", "short", "debug"]


def programs(size=8, **changes):
    """`r5=change` has `change` alter the program of rank 5."""
    return [changes.get(f"r{rank}", list)(steps()) for rank in range(size)]


def stop(program):
    return program[:9]


def alter(at, **fields):
    return lambda program: [*program[:at], program[at]._replace(**fields), *program[at + 1 :]]


@pytest.mark.parametrize("sources", ALL_SOURCES)
@pytest.mark.parametrize("ahead", [0, 5])
def test_waits_are_followed_across_groups(sources, ahead):
    cause = cause_of(Job(programs(r5=stop), ahead=ahead).write("job", sources))
    assert (cause.code, cause.ranks) == ("rank_absent", (5,))


@pytest.mark.parametrize("sources", ALL_SOURCES)
def test_several_ranks_can_be_at_fault(sources):
    assert cause_of(Job(programs(r2=stop, r5=stop)).write("job", sources)).ranks == (2, 5)


def test_two_kinds_of_fault_are_both_named():
    job = Job(programs(r2=stop, r5=alter(9, elements=7)))
    assert cause_of(job.write("job", "pickle")).ranks == (2, 5)


@pytest.mark.parametrize("sources", ALL_SOURCES)
def test_a_healthy_job_blames_nobody(sources):
    (job,) = jobs_of(Job(programs()).write("job", sources))
    assert (job.findings, job.is_healthy) == ((), True)


@pytest.mark.parametrize("sources", ALL_SOURCES)
@pytest.mark.parametrize("change", [{"name": "broadcast"}, {"elements": 7}])
def test_the_rank_that_calls_something_else_is_named(sources, change):
    cause = cause_of(Job(programs(r5=alter(10, **change))).write("job", sources))
    assert (cause.code, cause.ranks) == ("collective_mismatch", (5,))


@pytest.mark.parametrize(("sources", "ranks"), [("pickle", (5,)), ("debug", (5,)), ("log", ())])
def test_of_two_ranks_that_disagree_the_other_groups_decide(sources, ranks):
    cause = cause_of(Job(programs(r5=alter(9, elements=7))).write("job", sources))
    assert (cause.code, cause.ranks) == ("collective_mismatch", ranks)


@pytest.mark.parametrize("ahead", [0, 5])
def test_a_circle_of_waits_is_laid_on_the_rank_that_changed_the_order(ahead):
    def swap(program):
        return [*program[:10], program[11], program[10], *program[12:]]

    job = Job(programs(r5=swap), ahead=ahead)
    cause = cause_of(job.write("dumps", "pickle"))
    assert (cause.code, cause.ranks) == ("deadlock", (5,))
    cause = cause_of(job.write("log", "log"))
    assert cause.ranks == ()
    assert "TORCH_NCCL_DUMP_ON_TIMEOUT" in cause.advice


def test_the_line_of_user_code_is_given():
    message = cause_of(Job(programs(r5=stop)).write("job", "pickle")).message
    assert "its last call was at /srv/train.py:33 in step" in message
    assert "distributed_c10d" not in message


def test_a_rank_without_a_dump_is_named_only_if_the_others_have_theirs(tmp_path):
    folder = Job(programs(r5=stop)).write(tmp_path / "job", "pickle")
    (folder / "trace_5").unlink()
    assert cause_of(folder).ranks == (5,)
    (job,) = jobs_of(folder / "trace_0", folder / "trace_1")
    assert (job.cause, job.is_healthy) == (None, False)


def test_the_dumps_of_a_healthy_job_do_not_pass_with_one_missing(tmp_path):
    folder = Job(programs()).write(tmp_path / "job", "pickle")
    (folder / "trace_7").unlink()
    (job,) = jobs_of(folder)
    assert [each.message for each in job.findings] == ["there is no dump of rank 7"]


def test_an_empty_log_is_excused_by_the_dumps_of_all_ranks():
    folder = write(Job(programs()).write("job", "pickle"), {"job.log": ""})
    assert jobs_of(folder)[0].is_healthy


def test_ranks_that_only_lose_their_peer_point_at_the_one_that_left():
    lost = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.1]:77"
    lines = [f"[rank{rank}]: {lost}" for rank in (0, 1, 3)]
    assert cause_of(write("left", {"job.log": lines})).ranks == (2,)
    assert cause_of(write("alive", {"job.log": lines + torchrun_end(range(4), 0, 1)})).ranks == ()


def test_where_all_ranks_entered_nobody_is_named():
    lines = [*map(timeout, range(4)), *torchrun_end(range(4), 2)]
    cause = cause_of(write("job", {"job.log": lines}))
    assert (cause.code, cause.ranks, cause.hosts) == ("collective_timeout", (), ())
    assert "ringcheck nodes" in cause.advice


@pytest.mark.parametrize(
    "lines",
    [
        [timeout(1)],
        [timeout(0), timeout(2)],
        [timeout(1), timeout(6), *torchrun_end(range(8), 1)],
        [timeout(0, 8), timeout(1, 7), timeout(2, 8), timeout(3, 8)],
    ],
    ids=["one line", "size unknown", "most were ended first", "a little behind"],
)
def test_thin_evidence_names_nobody(lines):
    cause = cause_of(write("job", {"job.log": lines}))
    assert (cause.code, cause.ranks) == ("collective_timeout", ())


def old(rank, work):
    return (
        f"[E ProcessGroupNCCL.cpp:828] [Rank {rank}] Watchdog caught collective operation timeout: "
        f"WorkNCCL({work}, Timeout(ms)=1800000) ran for 1805432 milliseconds before timing out."
    )


def fingerprints(one, other):
    says = [
        f"Rank {rank} is running collective: CollectiveFingerPrint(SequenceNumber=5, OpType="
        f"ALLREDUCE, TensorShape=[{8 if rank == 2 else 4}, 2], TensorDtypes=Float)"
        for rank in (one, other)
    ]
    return f"RuntimeError: Detected mismatch between collectives on ranks. {', but '.join(says)}."


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ([old(r, "OpType=ALLREDUCE") for r in (0, 1, 3)], "rank_absent"),
        ([old(r, "SeqNum=9, OpType=ALLREDUCE") for r in (0, 1, 3)], "rank_absent"),
        (
            [
                old(r, f"SeqNum=9, OpType={'BROADCAST' if r == 2 else 'ALLREDUCE'}")
                for r in range(4)
            ],
            "collective_mismatch",
        ),
        (
            [timeout(0), timeout(1), timeout(2, 8, "BROADCAST"), timeout(3)],
            "collective_mismatch",
        ),
        ([f"0: Epoch 1:  50%|{'#' * 600}| {timeout(r)}" for r in (0, 1, 3)], "rank_absent"),
        ([fingerprints(r, 0 if r == 2 else 2) for r in range(4)], "collective_mismatch"),
    ],
    ids=["1.9", "1.13", "another call", "gone ahead", "behind a progress bar", "DETAIL"],
)
def test_each_wording_of_the_watchdog_is_compared(lines, code):
    cause = cause_of(write("job", {"job.log": lines}))
    assert (cause.code, cause.ranks) == (code, (2,))


def test_a_rank_that_waits_for_a_communicators_id_names_the_first_rank():
    line = (
        "RuntimeError: [3] is setting up NCCL communicator and retrieving ncclUniqueId from [0] "
        "via c10d key-value store by key '0', but store->get('0') got error: Socket Timeout"
    )
    cause = cause_of(write("job", {"job.log": [line]}))
    assert (cause.code, cause.ranks) == ("rank_absent", (0,))


def test_calls_whose_sizes_may_differ_are_no_mismatch():
    lines = [timeout(rank, op="ALLTOALL_BASE", elements=100 + rank // 3) for rank in range(4)]
    assert cause_of(write("job", {"job.log": lines})).ranks == ()


def test_a_host_whose_ranks_all_stay_silent_is_named_only_if_its_output_is_there():
    def start(rank):
        return (
            f"n{1 + rank // 4}:{700 + rank}:9 [{rank % 4}] NCCL INFO comm 0x1 rank {rank} nranks 8 "
            f"cudaDev {rank % 4} busId 1000 commId 0xc0 - Init COMPLETE"
        )

    files = {"n1.log": [*map(start, range(4)), *map(timeout, range(4))]}
    assert cause_of(write("job", files)).ranks == ()
    cause = cause_of(write("job", {"n2.log": [*map(start, range(4, 8))]}))
    assert (cause.ranks, cause.hosts) == ((4, 5, 6, 7), ("n2",))


def test_a_rank_that_never_begins_to_initialise_is_named():
    lines = [
        f"n1:70{rank}:9 [{rank}] NCCL INFO ncclCommInitRank comm 0x1 rank {rank} nranks 4 cudaDev "
        f"{rank} nvmlDev {rank} busId 1000 commId 0xc0 - Init START"
        for rank in (0, 1, 3)
    ]
    cause = cause_of(write("job", {"job.log": lines}))
    assert (cause.code, cause.ranks) == ("rank_absent", (2,))


def test_calls_are_counted_where_the_library_does_not_count_them():
    job = Job([[Op(0)] * (5 if rank == 1 else 9) for rank in range(4)])
    files = {
        f"{rank}.log": [
            line.replace(f"opCount {n - 3:x} ", "opCount 0 ")
            for n, line in enumerate(job.debug_log(rank))
        ]
        for rank in range(4)
    }
    assert "opCount 1" not in "".join(files["0.log"])
    assert cause_of(write("job", files)).ranks == (1,)


def test_a_status_report_names_the_rank_that_a_timeout_does_not():
    files = {"job.log": [timeout(0)], "ras.txt": (RECORDED / "ras_stalled.txt").read_text()}
    cause = cause_of(write("job", files))
    assert (cause.code, cause.ranks) == ("rank_unresponsive", (1,))


def test_the_number_in_an_uncaught_exception_is_no_rank():
    job = Job(programs(r0=stop))
    uncaught = (
        "  what():  [PG ID 2 PG GUID 5 Rank 0] Process group watchdog thread terminated with "
        f"exception: {timeout(2, 4, in_group=0).partition('689] ')[2]}"
    )
    assert cause_of(write("job", {"job.log": [*job.log(), uncaught]})).ranks == (0,)


@pytest.mark.parametrize(("absent", "named"), [(1, (1,)), (4, ())])
def test_among_many_idle_ranks_only_a_sure_member_of_the_group_is_named(absent, named):
    job = Job([[Op(1)] * (3 if rank == absent else 6) for rank in range(8)], width=4)
    assert cause_of(job.write("job", "log")).ranks == named


@pytest.mark.parametrize("sources", ["pickle", "log"])
def test_a_call_that_only_one_rank_makes_is_not_laid_on_the_others(sources):
    job = Job([[Op(0), *[Op(0, "barrier")] * (rank == 0)] for rank in range(4)])
    cause = cause_of(job.write("job", sources))
    assert (cause.code, cause.ranks) == ("collective_mismatch", ())


@pytest.mark.parametrize("files", ["*", "job.log", "*rank*"])
@pytest.mark.parametrize(
    ("job", "ranks"), [("absent", (3,)), ("two_absent", (1, 5)), ("diverged", (4,))]
)
def test_recorded_hangs_in_sub_groups_name_the_guilty_ranks(job, ranks, files):
    assert cause_of(*(RECORDED / "jobs" / job).glob(files)).ranks == ranks


def test_the_recorded_healthy_job_blames_nobody():
    (job,) = jobs_of(RECORDED / "jobs" / "healthy")
    assert (job.findings, job.is_healthy) == ((), True)


def test_each_waiting_rank_is_told_in_the_group_in_which_it_first_waited():
    message = cause_of(RECORDED / "jobs" / "absent" / "job.log").message
    waits = re.findall(r"ranks? ([\d, -]+) waits? in collective 4 of group (\d)", message)
    assert sorted(waits) == [("0", "3"), ("1", "4"), ("2", "2")]


@pytest.mark.parametrize("files", ["*", "*rank*"])
@pytest.mark.parametrize(
    ("job", "lost", "rank"), [("absent", 2, 3), ("diverged", 3, 4), ("diverged", 5, 4)]
)
def test_a_witness_whose_dump_is_missing_is_not_named(job, lost, rank, files):
    kept = (p for p in (RECORDED / "jobs" / job).glob(files) if not p.name.endswith(f"_{lost}"))
    assert cause_of(*kept).ranks == (rank,)


def test_the_dumps_of_the_others_do_not_hide_the_call_that_the_log_shows():
    kept = (p for p in (RECORDED / "jobs" / "diverged").iterdir() if not p.name.endswith("_4"))
    cause = cause_of(*kept)
    assert (cause.code, cause.ranks) == ("collective_mismatch", (4,))
