"""NVSHMEM's perftest, printed as versions 2.11 to 3.5 print it."""

from pathlib import Path

import pytest

from ringcheck import compare
from support.cli import in_process
from support.logs import codes, explain

SIZES = (1000, 2000, 4000)
RULE = "+------------------------+----------------------+\n"
OPTIONS = (
    "Runtime options after parsing command line arguments \n"
    "min_size: 1000, max_size: 4000, step_factor: 2, iterations: 10, warmup iterations: 5, "
    "number of ctas: 32, threads per cta: 256 stride: 1, datatype: int, reduce_op: sum, "
    "threadgroup_scope: all_scopes, atomic_op: inc, dir: write, use_graph: 0\n"
)


def pe(number, options=OPTIONS):
    return f"{options}mype: {number} mype_node: {number} device name: NVIDIA H100 bus id: 1 \n"


def plain(job, header, cells, sizes=SIZES):
    rows = "".join(f"{size:<10}  {cells}   \n" for size in sizes)
    return f"#{job:>10}\nsize(B)     {header}\n{rows}"


def boxed(job, labels, unit):
    rows = "".join(f"| {size:<22} | {2:<20.6f} |\n{RULE}" for size in SIZES)
    return f"{RULE}| {job} | {labels} |\n{RULE}| size (Bytes) | {unit} |\n{RULE}{rows}\n\n"


def machine(job, labels, figure):
    return f"{job}\n" + "".join(
        f"&&&& PERF {job}___{labels}___size__{s}___{figure}\n" for s in SIZES
    )


def put_bw(rate=2.0):
    return plain("shmem_put_bw_uni", "scope     BW (GB/sec)", f"None  {rate:.6f}")


def alltoall(scope, sizes=SIZES, busbw="1.000"):
    header = "count  type  scope  latency(us)  algbw(GB/s)  busbw(GB/s)"
    return plain("alltoall_device", header, f"8  64-bit  {scope}  2.000000  2.000  {busbw}", sizes)


OLD_PES, PES = pe(0, "") + pe(1, ""), pe(0) + pe(1)
FIGURES = "latency(us)  algbw(GB/s)  busbw(GB/s)"
AVERAGE = "\n# Avg bus bandwidth    : 1.5\n\n"
REDUCTIONS = {
    "2.11": OLD_PES + boxed("device_reduction", "int32-sum-b", "latency us"),
    "3.1": OLD_PES
    + plain("device_reduction", f"type redop scope {FIGURES}", "int32 sum b 2.000000 2.000 2.000")
    + AVERAGE,
    "3.4": PES
    + plain(
        "device_reduction",
        f"count type redop scope {FIGURES}",
        "8 int32 sum b 2.000000 2.000 2.000",
    ),
    "3.1 machine": OLD_PES
    + machine("device_reduction", "int32-sum-b", "latency 2.000000 -us")
    + AVERAGE,
    "machine": PES + machine("device_reduction", "int32-sum-b", "latency 2.000000 -us"),
}
# Until 3.2, a gigabyte was 2^30 bytes.
BANDWIDTHS = {
    "2.11": (OLD_PES + boxed("shmem_put_bw_uni", "None", "BW GB/sec"), 2.147),
    "3.1": (OLD_PES + put_bw().replace("BW (GB/sec)", "latency(us)"), 2.147),
    "3.1 with bandwidths of 1": (
        OLD_PES
        + plain("shmem_put_bw_uni", f"type scope {FIGURES}", "None (null) 2.000000 1.000 1.000")
        + AVERAGE,
        2.147,
    ),
    "3.4": (PES + put_bw(), 2),
    "old machine": (OLD_PES + machine("shmem_put_bw_uni", "None", "BW 2.000000 +GB/sec"), 2.147),
    "machine": (PES + machine("shmem_put_bw_uni", "None", "BW 2.000000 +GB/sec"), 2),
}


@pytest.mark.parametrize("version", REDUCTIONS)
def test_every_version_gives_the_same_series(version):
    file = explain(REDUCTIONS[version])
    (benchmark,) = file.benchmarks
    assert (file.kind, file.verdict) == ("nvshmem", "passed")
    assert (benchmark.collective, benchmark.ranks) == ("device_reduction_block", 2)
    assert (benchmark.devices, benchmark.checked) == (("NVIDIA H100",), False)
    assert [(r.bytes, r.dtype, r.op, r.out_of_place.time_us) for r in benchmark.rows] == [
        (size, "int32", "sum", 2) for size in SIZES
    ]


@pytest.mark.parametrize("version", BANDWIDTHS)
def test_a_bandwidth_is_never_taken_for_a_time(version):
    text, rate = BANDWIDTHS[version]
    (benchmark,) = explain(text).benchmarks
    cell = benchmark.rows[-1].out_of_place
    assert (benchmark.collective, benchmark.verdict) == ("shmem_put_bw_uni", "ok")
    assert (cell.busbw, cell.time_us) == pytest.approx((rate, 4 / rate), rel=1e-3)


def test_other_tables():
    on_stream = "count type latency(us) min_lat(us) max_lat(us) algbw(GB/s) busbw(GB/s)"
    text = (
        plain("fcollect_on_stream", on_stream, "8 float 2.000000 1.000 3.000 2.000 1.000")
        + plain("shmem_p_bw", "scope BW (GB/sec)", "None 2.000000")
        + plain("shmem_p_bw", "scope msgrate (MMPS)", "None 7.000000")
        + plain("Stream_Latency", "scope latency (us)", "with _on_stream 2.000000")
        + plain("barrier_device", "scope latency (us)", "block 2.000000", [256])
    )
    last = [(b.collective, len(b.rows), b.rows[-1]) for b in explain(PES + text).benchmarks]
    assert [(name, rows, row.dtype, row.out_of_place.time_us) for name, rows, row in last] == [
        ("fcollect_on_stream", 3, "float", 2),
        ("shmem_p_bw", 3, None, 2),
        ("stream_latency_with_on_stream", 3, None, 2),
        ("barrier_device_block", 1, None, 2),
    ]


def test_the_lines_of_other_pes_may_follow_the_tables():
    launch = pe(0) + alltoall("thread", SIZES[:1]) + alltoall("block") + pe(2) + pe(1)
    found = explain(launch + PES + put_bw()).benchmarks
    assert [(b.collective, b.ranks, b.verdict, b.timing.iters) for b in found] == [
        ("alltoall_device_thread", 3, "ok", 10),
        ("alltoall_device_block", 3, "ok", 10),
        ("shmem_put_bw_uni", 2, "ok", 10),
    ]


@pytest.mark.parametrize(
    "tables",
    [
        put_bw(),
        alltoall("thread") + alltoall("warp") + alltoall("block"),
        machine("shmem_put_bw_uni", "None", "BW 2.000000 +GB/sec"),
    ],
    ids=["one", "three", "machine"],
)
def test_no_cut_off_log_passes(tables):
    for end in range(0, len(tables.rstrip().removesuffix("/sec")), 3):
        assert explain(PES + tables[:end]).verdict == "failed", tables[:end]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (PES + alltoall("block").replace("64-bit", "32-bit"), "failed"),
        (PES.replace(", use_graph: 0", "") + alltoall("block", SIZES[:2]), "passed"),
        (REDUCTIONS["3.4"].partition("4000  ")[0], "passed"),
        (REDUCTIONS["3.4"].partition("2000  ")[0], "failed"),
        (PES + plain("shmem_at_int_inc_lat", "scope latency (us)", "None 2.000000", [4]), "passed"),
    ],
    ids=["64 bits follow", "sizes per PE", "a reduction", "a cut reduction", "one size"],
)
def test_where_each_program_ends(text, verdict):
    assert explain(text).verdict == verdict


@pytest.mark.parametrize("later", [PES, OPTIONS, OPTIONS.replace("4000", "8000")])
def test_a_later_launch_without_a_table_is_no_pass(later):
    found = explain(PES + put_bw() + later).benchmarks
    assert [benchmark.verdict for benchmark in found] == ["ok", "truncated"]


def test_a_lone_pe_is_noticed_but_not_guessed():
    assert "single_rank" in codes(explain(pe(0) + alltoall("block", busbw="0.000")))
    for some in pe(0), pe(0) + pe(6):
        assert explain(some + alltoall("block")).benchmarks[0].ranks is None


def test_the_other_tests_of_nvshmem_are_no_benchmarks():
    assert explain(OLD_PES + "Runtime options after parsing command line\n").benchmarks == ()


def test_less_bandwidth_is_slower_in_a_comparison_and_in_the_history():
    Path("old.log").write_text(PES + put_bw(3))
    Path("new.log").write_text(PES + put_bw(2))
    assert "shmem_put_bw_uni is 50% slower" in compare("old.log", "new.log", tolerance=0.05).reason
    assert compare("new.log", "old.log", tolerance=0.05).verdict == "passed"
    assert "2 runs" in in_process("history", "import", "old.log", "new.log").stdout
