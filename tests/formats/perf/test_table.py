import random
import re

import pytest

from ringcheck.formats.perf.table import TableReader
from ringcheck.model.bench.benchmarks import Measurement
from support.logs import SIZES, VERSIONS, codes, explain, recorded, table, table_parts

PREFIXES = {
    "none": "",
    "indented": "    ",
    "open mpi 4": "[1,{rank}]<stdout>:",
    "open mpi 5": "[prterun-node1-77@1,{rank}]<stdout>: ",
    "mpich": "[{rank}] ",
    "srun": "  {rank}: ",
    "kubectl": "[pod/job-worker-0/main] 2026-08-06T14:10:{second:02}.811144667-07:00 ",
    "actions": "2026-08-06T14:10:{second:02}.1234567Z ",
    "gh": "build (gfx942)\tRun tests\t2026-08-06T14:10:{second:02}.1234567Z ",
    "torchrun": "[default{rank}]:",
    "mpirun times": "Fri Dec 25 09:00:{second:02} 2026[1,{rank}]<stdout>:",
    "quoted": "> ",
    "pdsh": "gpu-07: ",
    "compose": "tests-1  | ",
    "logger": "I0806 14:10:{second:02}.5 run.py:88] ",
}


def only_benchmark(text):
    (benchmark,) = explain(text).benchmarks
    return benchmark


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("header", [True, False])
def test_every_version_gives_the_same_figures(version, header):
    text = table(version) if header else re.sub(r"# +size.*\n", "", table(version))
    benchmark = only_benchmark(text)
    assert (benchmark.verdict, benchmark.checked, benchmark.ranks) == ("ok", True, 2)
    assert tuple(row.bytes for row in benchmark.rows) == SIZES
    last = benchmark.rows[-1]
    assert last.out_of_place == last.in_place == Measurement(400.0, 41.94, 41.94, 0)
    assert last.op == ("sum" if "sum" in VERSIONS[version][1] else None)


def disturbed(rng, version, host):
    """A table under a prefix, with debug lines and other output wherever they can land."""
    prefix = rng.choice(list(PREFIXES.values()))
    head, rows, foot = table_parts(version, host)
    lines = [(0, line) for line in head]
    for row in rows:
        line = ""
        for piece in row:
            line += piece
            stamp = rng.choice(["", "[2026-01-02 03:04:05] "])
            origin = f"{stamp}{host}:70:70 [0]"
            kind = rng.choice(["nothing", "info", "info", "warning"])
            if kind == "info":
                lines += [(0, f"{line}{origin} NCCL INFO AllReduce: 8 Bytes -> Algo 1 proto 0")]
            elif kind == "warning":
                lines += [(0, line), (0, f"{origin} net.cc:1 NCCL WARN slow link 4")]
            if kind != "nothing":
                line = ""
                others = [f"{host}:71:75 [1] NCCL INFO Connected all rings", "step 7 loss 0.25"]
                lines += [(1, other) for other in rng.sample(others, rng.randrange(3))]
        lines.append((0, line))
    lines += [(0, line) for line in foot]
    return "".join(
        prefix.format(rank=rank, second=rng.randrange(60)) + line + "\n" for rank, line in lines
    )


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("host", ["node1", "38dcf168f605", "0-e5", "10.1.2.3"])
def test_prefixes_and_debug_lines_change_nothing(version, host):
    clean = explain(table(version, host)).benchmarks
    for seed in range(15):
        text = disturbed(random.Random(f"{version} {host} {seed}"), version, host)
        assert explain(text).benchmarks == clean, text
        reader = TableReader()
        live = [row for line in text.encode().splitlines() for row in reader.feed(line)]
        assert tuple(live) == clean[0].rows, text


def test_a_debug_line_may_cut_a_row_at_any_character():
    text = table(host="38dcf")
    clean = explain(text).benchmarks
    start = text.index("  4194304")
    for at in range(start, text.index("\n", start) + 1):
        cut = f"{text[:at]}38dcf:70:70 [0] NCCL INFO Connected all rings\n{text[at:]}"
        assert explain(cut).benchmarks == clean, cut


def test_a_glued_host_is_split_off_even_where_no_rank_line_names_it():
    _, rows, foot = table_parts()
    glue = "38dcf:7:7 [0] NCCL INFO Connected all rings\n"
    text = "".join(glue.join(row) + glue + "\n" for row in rows) + "\n".join(foot)
    assert only_benchmark(text).rows == only_benchmark(table()).rows


@pytest.mark.parametrize("name", ["cycles.log", "periter.log", "periter.json", "tagged.log"])
def test_no_cut_off_file_is_ok(name):
    text = recorded(f"perf/{name}")
    whole = re.search(r"Avg bus bandwidth +: \S+|\}\s*$(?<=\"\})", text).end()
    step = 1 + whole // 200
    for end in [*range(0, whole, step), *range(whole - 60, whole)]:
        file = explain(text[:end])
        assert all(benchmark.verdict != "ok" for benchmark in file.benchmarks), text[:end][-200:]


def test_rows_arrive_as_they_complete():
    reader = TableReader()
    arrivals = [
        (line.split()[-4], row.bytes)
        for line in recorded("perf/tagged.log").splitlines()
        for row in reader.feed(line)
    ]
    assert arrivals == [("4642.20", 4096), ("4657.99", 65536), ("4719.35", 1 << 20)]
    (run,) = reader.finish()
    assert [(rank.rank, rank.host, rank.pid) for rank in run.ranks] == [
        (0, "vm", 8830),
        (1, "vm", 8831),
    ]
    assert run.benchmark.shared_gpu
    assert not run.printed_usage


@pytest.mark.parametrize("lost", range(3))
@pytest.mark.parametrize("settings", [True, False])
def test_a_lost_row_is_noticed(lost, settings):
    text = re.sub(rf"(?m)^ +{SIZES[lost]} .*\n", "", table())
    text = text if settings else re.sub("# nThread.*\n", "", text)
    assert only_benchmark(text).verdict == "truncated"


def test_sizes_that_memory_ruled_out_are_not_missing():
    text = table().replace("maxBytes 16777216", "maxBytes 68719476736")
    assert only_benchmark(text).reason == "only 3 of 9 rows are there"
    reduced = "# Reducing maxBytes to 20000000 due to memory limitation\n#      "
    file = explain(text.replace("#      ", reduced, 1))
    assert (file.verdict, codes(file, "note")) == ("passed", ["sizes_reduced"])


@pytest.mark.parametrize("damage", [("200.00", "XXX.XX"), ("4194304", "41x4304"), ("20.97 ", "")])
def test_an_unreadable_row_is_named_with_its_line(damage):
    file = explain(table().replace(*damage, 1))
    assert (file.benchmarks[0].verdict, len(file.benchmarks[0].rows)) == ("truncated", 2)
    assert file.findings[0].evidence.line == 9


@pytest.mark.parametrize(("cell", "count"), [("3", 3), ("1.04858e+06", 1048580), ("1e+06", 10**6)])
def test_a_wrong_count_wins_over_the_footer(cell, count):
    benchmark = only_benchmark(table().replace("20.97        0", f"20.97  {cell}", 1))
    assert (benchmark.verdict, benchmark.rows[1].out_of_place.wrong) == ("wrong", count)


def test_old_deviations_are_judged_by_the_footer_or_an_asterisk():
    failed = only_benchmark(table("2019").replace("0 OK", "2 FAILED"))
    assert (failed.verdict, failed.rows[0].wrong) == ("wrong", None)
    starred = only_benchmark(table("2019").replace("2e-07", "3e+00*", 1))
    assert (starred.verdict, [row.wrong for row in starred.rows]) == ("wrong", [1, 0, 0])


def test_the_first_version_printed_milliseconds():
    benchmark = only_benchmark(
        "#   Rank  0 on node1 device  0 [0x04] Tesla P100\n"
        "#   Rank  1 on node1 device  1 [0x05] Tesla P100\n"
        "#  bytes  N  type  root  time  algbw  busbw  res\n"
        "  1000000  250000  float  0  0.100  10.00  10.00  0e+00\n"
        " Out of bounds values : 0 OK\n Avg bus bandwidth    : 10 \n"
    )
    assert (benchmark.verdict, benchmark.ranks, benchmark.hosts) == ("ok", 2, ("node1",))
    assert (benchmark.rows[0].out_of_place.time_us, benchmark.rows[0].in_place) == (100, None)


def test_rccl_tests_in_place_only():
    benchmark = only_benchmark(
        "# nThreads: 1 nGpus: 2 nRanks: 1 minBytes: 64 maxBytes: 64 step: 2(factor) "
        "warmupIters: 5 iters: 20 validation: 1\nrccl-tests: Version develop:abc\n"
        "#                      in-place\n"
        "# size count type redop root time algbw busbw #wrong algo proto nchannels\n"
        "  64  64  fp8_e4m3  sum  -1  9.00  0.01  0.01  0COLLNET_DIRECT  LL  2\n"
        "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 0.00711111 \n"
    )
    (row,) = benchmark.rows
    assert (benchmark.engine, benchmark.verdict) == ("rccl-tests", "ok")
    assert (benchmark.timing.warmup_iters, benchmark.timing.iters) == (5, 20)
    assert (row.dtype, row.out_of_place, row.in_place.time_us) == ("f8e4m3", None, 9)


def test_a_floor_that_the_binary_reports_as_missed_fails():
    assert only_benchmark(re.sub(r"(bandwidth.*)", r"\1FAILED", table())).verdict == "failed"


def test_cycles_are_numbered_within_each_type_and_operation():
    assert [row.cycle for row in only_benchmark(recorded("perf/cycles.log")).rows] == [
        cycle for cycle in range(3) for _ in range(3)
    ]
    assert {row.cycle for row in only_benchmark(recorded("perf/alltypes.log")).rows} == {0}


def test_runs_in_turn_are_not_separate_jobs_even_after_one_died():
    lines = table().splitlines(keepends=True)
    for kept in range(1, 11):
        file = explain("".join(lines[:kept]) + table() + table())
        assert [each.verdict for each in file.benchmarks] == ["truncated", "ok", "ok"]
        assert "separate_jobs" not in codes(file)


@pytest.mark.parametrize("prefix", ["", "[1,{}]<stdout>:", "{}: "])
def test_jobs_that_interleave_are_found_out(prefix):
    for seed in range(20):
        rng = random.Random(seed)
        jobs = [table(ranks=1).splitlines(keepends=True) for _ in range(3)]
        turns = [0, 1, 2, *rng.sample([0, 1, 2] * (len(jobs[0]) - 1), 3 * (len(jobs[0]) - 1))]
        text = "".join(prefix.format(turn) + jobs[turn].pop(0) for turn in turns)
        file = explain(text)
        assert codes(file)[0] == "separate_jobs", text
        assert [(len(each.rows), each.ranks) for each in file.benchmarks] == [(3, 1)] * 3, text


def test_launcher_ranks_that_each_print_a_table_are_separate_jobs_but_pods_are_not():
    def one_after_another(prefix):
        lines = table().splitlines(keepends=True)
        return explain("".join(prefix.format(n) + line for n in (0, 1) for line in lines))

    assert codes(one_after_another("[{}] ")) == ["separate_jobs"]
    assert codes(one_after_another("[pod/test-{}/main] ")) == []


def test_usage_text_does_not_swallow_the_next_run():
    runs = explain(recorded("perf/usage.log") + table()).benchmarks
    assert [(run.verdict, len(run.rows)) for run in runs] == [("failed", 0), ("ok", 3)]


def test_mpirun_may_tag_each_piece_of_a_row():
    head, rows, foot = table_parts()
    tag = "[1,0]<stdout>:"
    text = "".join(f"{tag}{line}\n" for line in (*head, *map(tag.join, rows), *foot))
    assert explain(text).benchmarks == explain(table()).benchmarks


TAGS = {
    "open mpi 4": "[1,{}]<stdout>:",
    "open mpi 5": "[prterun-node1-77@1,{}]<stdout>: ",
    "with times": "Fri Dec 25 09:00:00 2026[1,{}]<stdout>:",
    "horovod": "[{}]<stdout>:",
    "hydra": "[{}] ",
}


@pytest.mark.parametrize("tag", TAGS.values(), ids=TAGS)
@pytest.mark.parametrize(
    "between",
    ["", "node1:71:75 [1] NCCL INFO Connected all rings\n", "  1.50 2.50 3.50 4.50 loss\n"],
    ids=["nothing", "a debug line", "figures"],
)
def test_a_rank_tag_may_stand_in_the_middle_of_a_row(tag, between):
    head, rows, foot = table_parts()
    own, other = tag.format(0), between and tag.format(1) + between
    lines = [*head, *((other + own).join(row) for row in rows), *foot]
    assert only_benchmark("".join(f"{own}{line}\n" for line in lines)) == only_benchmark(table())


@pytest.mark.parametrize(
    ("devices", "shared"),
    [
        (("0 [0x01]", "0 [0x01]"), None),
        (("0 [0x01]", "1 [0x01]"), False),
        (("0 [0009:01:00]", "0 [0019:01:00]"), False),
        (("0 [0009:01:00]", "0 [0009:01:00]"), True),
    ],
)
def test_only_a_whole_bus_id_shows_that_a_gpu_is_shared(devices, shared):
    printed = iter(devices)
    text = re.sub(r"\d \[0000:1\d:00\]", lambda _: next(printed), table())
    assert only_benchmark(text).shared_gpu is shared
