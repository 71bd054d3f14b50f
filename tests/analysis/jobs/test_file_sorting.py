from pathlib import Path

from support.jobs import Job, jobs_of, steps, timeout, torchrun_end, write
from support.logs import recorded, table

HUNG = Job([steps()[: 9 if rank == 2 else None] for rank in range(4)])


def grouped(*paths):
    return [sorted(Path(file.path).name for file in job.files) for job in jobs_of(*paths)]


def test_tables_are_jobs_of_their_own_and_keep_their_error_streams():
    error = "srun: error: n1: task 1: Segmentation fault\n"
    files = {"7.out": table(), "7.err": error, "8.out": table(), "8.err": "\n", "9.log": error}
    assert grouped(write("in", files)) == [["7.err", "7.out"], ["8.err", "8.out"], ["9.log"]]


def test_a_debug_log_goes_to_the_table_that_lists_its_process():
    text = recorded("nccl2.30_one_host/search.log")
    lines = text.splitlines()
    files = {
        "a.log": table(),
        "b.log": [line for line in lines if "NCCL INFO" not in line],
        "debug.txt": [line for line in lines if "NCCL INFO" in line],
    }
    assert grouped(write("in", files)) == [["a.log"], ["b.log", "debug.txt"]]


def test_two_launches_of_the_same_ranks_are_two_jobs_and_two_hosts_are_one():
    first = [timeout(0), *torchrun_end(range(2), 0)]
    second = [timeout(2), *torchrun_end(range(2, 4), 2, host="n2")]
    assert len(grouped(write("twice", {"a.log": first, "b.log": first}))) == 2
    assert len(grouped(write("hosts", {"a.log": first, "b.log": second}))) == 1
    assert len(grouped(write("folders", {"n1/a.log": first, "n2/a.log": second}))) == 1


def test_dumps_in_a_folder_of_their_own_belong_to_the_log_above():
    HUNG.write("job", "log")
    HUNG.write("job/traces/fr", "pickle")
    assert len(grouped("job")) == 1


def test_folders_side_by_side_with_the_same_ranks_stay_apart():
    HUNG.write("all/a", "pickle")
    HUNG.write("all/b", "pickle")
    Path("all/a/trace_2").unlink()
    assert [len(job) for job in grouped("all")] == [3, 4]


def test_the_folders_that_torchrun_makes_for_its_ranks_are_one_job():
    files = {f"attempt_0/{r}/stderr.log": [timeout(r)] if r != 2 else ["step 6"] for r in range(4)}
    (job,) = jobs_of(write("logs", files))
    assert (len(job.files), job.cause.ranks) == (4, (2,))


def test_a_file_that_links_two_sets_of_files_joins_them():
    folder = Path(HUNG.write("job", "log debug"))
    (folder / "nccl.n1.700.log").rename(folder / "z.log")  # the only process that torchrun places
    assert len(grouped(folder)) == 1
