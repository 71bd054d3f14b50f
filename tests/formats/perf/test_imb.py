"""The Intel MPI Benchmarks, printed as versions 4.0 to 2021 print them."""

import re
from pathlib import Path

import pytest

from ringcheck import compare
from support.logs import codes, explain

FOOTER = "\n\n# All processes entering MPI_Finalize\n\n"
COLLECTIVE = "#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]"
TRANSFER = "#bytes #repetitions t[usec] Mbytes/sec"
SIZES = (0, 1000, 2000, 4000)


def banner(version="2021.11", part="MPI-1"):
    return (
        f"#-----\n#    Intel(R) MPI Benchmarks {version}, {part} part\n#-----\n"
        "# Minimum message length in bytes:   0\n# Maximum message length in bytes:   4000\n"
        "# MPI_Datatype                   :   MPI_BYTE \n"
        "# MPI_Datatype for reductions    :   MPI_FLOAT \n"
    )


def table(name="Allreduce", columns=COLLECTIVE, cells="1.00 4.00 2.00", ranks=2, sizes=SIZES):
    lines = [columns, *(f"{size} 1000 {cells}" for size in sizes)]
    body = "".join("".join(f"{word:>13}" for word in line.split()) + "\n" for line in lines)
    return f"\n#-----\n# Benchmarking {name} \n# #processes = {ranks} \n#-----\n{body}"


def run(*tables, **heading):
    return banner(**heading) + "".join(tables or [table()]) + FOOTER


PINGPONG = table("PingPong", TRANSFER, "2.00 2000.00")
BARRIER = table("Barrier", COLLECTIVE.removeprefix("#bytes"), sizes=[""])


def test_each_table_is_a_benchmark():
    file = explain(run(PINGPONG, table(), table(ranks=4), table("Bcast"), BARRIER))
    assert (file.kind, file.verdict) == ("imb", "passed")
    last = [(b.collective, b.ranks, b.rows[-1]) for b in file.benchmarks]
    assert [(name, ranks, row.bytes, row.dtype, row.op) for name, ranks, row in last] == [
        ("pingpong", 2, 4000, None, None),
        ("all_reduce", 2, 4000, "float", "sum"),
        ("all_reduce", 4, 4000, "float", "sum"),
        ("broadcast", 2, 4000, None, None),
        ("barrier", 2, 1, None, None),
    ]
    assert {row.out_of_place.time_us for _, _, row in last} == {2.0}
    assert not any(benchmark.checked for benchmark in file.benchmarks)


@pytest.mark.parametrize(("version", "busbw"), [("4.0 Update 1", 2.097152), ("2018", 2)])
def test_a_megabyte_was_binary_in_old_versions(version, busbw):
    (benchmark,) = explain(run(PINGPONG, version=version)).benchmarks
    assert benchmark.rows[-1].out_of_place.busbw == pytest.approx(busbw)


@pytest.mark.parametrize(
    ("text", "name", "time"),
    [
        (
            table(
                "Ibcast",
                "#bytes #repetitions t_ovrl[usec] t_pure[usec] t_CPU[usec] overlap[%]",
                "9.00 3.00 7.00 33.00",
            ),
            "ibcast",
            3,
        ),
        (table("Uniband", "#bytes #repetitions Mbytes/sec Msg/sec", "8000.00 20"), "uniband", 0.5),
        (
            table("Stencil2D (2 x 2)", f"{TRANSFER} Msg/sec", "2.00 1.00 20"),
            "stencil2d",
            2,
        ),
        (
            table("Unidir_put", TRANSFER, "2.00 1.00", "2\n#\n#    MODE: NON-AGGREGATE"),
            "unidir_put_non_aggregate",
            2,
        ),
        (
            table("Multi-Bcast", f"Group {COLLECTIVE}", sizes=[f"1 {size}" for size in SIZES]),
            "multi_bcast",
            2,
        ),
    ],
    ids=["nonblocking", "rates", "stencil", "one-sided", "groups"],
)
def test_other_columns(text, name, time):
    (benchmark,) = explain(run(text)).benchmarks
    row = benchmark.rows[-1]
    assert (benchmark.collective, benchmark.verdict) == (name, "ok")
    assert (row.bytes, row.out_of_place.time_us) == (4000, time)


def test_no_cut_off_log_passes():
    text = run(PINGPONG, BARRIER)
    whole = text.index("MPI_Finalize") + len("MPI_Finalize")
    for end in range(0, whole, 7):
        assert explain(text[:end]).verdict != "passed", text[:end][-200:]
    hung = explain(text[: text.index("#processes = 2", text.index("Barrier"))] + text)
    assert [(b.collective, b.verdict) for b in hung.benchmarks] == [
        ("pingpong", "ok"),
        ("barrier", "truncated"),
        ("pingpong", "ok"),
        ("barrier", "ok"),
    ]


@pytest.mark.parametrize("size", [2000, 4000])
@pytest.mark.parametrize(
    "instead",
    [
        "",
        "{} out-of-mem.; needed X= 1.5 GB\n",
        "{} time-out.; Time limit is over\n",
        "{} 1000 1.0\n",
    ],
)
def test_a_size_that_is_missing_is_no_pass(size, instead):
    text = re.sub(rf"(?m)^ +{size} .*\n", instead.format(size), run())
    assert [benchmark.verdict for benchmark in explain(text).benchmarks] == ["truncated"]


def test_wrong_values_count_though_the_defects_say_nothing():
    checked = run(table(columns=f"{COLLECTIVE} defects", cells="1.00 4.00 2.00 0.00"))
    assert explain(checked).benchmarks[0].checked
    error = "1: Error Allreduce,size = 2000,sample #0\nProcess 1: Got invalid buffer: \n"
    for text in (
        re.sub(r"(?m)^(?= +2000 )", error, checked),
        checked.replace(FOOTER, error + FOOTER),
        checked.replace("0.00\n\n", "0.25\n\n"),
        checked + "!!!!  1  BENCHMARK FAILED     !!!! \n",
    ):
        assert codes(explain(text), "error") == ["wrong_values"], text


def test_a_run_without_a_table_is_no_pass():
    skipped = run("\n# !! Benchmark PingPong invalid for 1 processes !! \n")
    assert explain(skipped).verdict == "failed"


def test_a_misspelt_benchmark_is_no_pass():
    file = explain(run("Invalid benchmark name alreduce\n", PINGPONG))
    assert (file.verdict, file.findings[0].message) == (
        "failed",
        "it has no benchmark named alreduce",
    )


def test_several_jobs_of_one_rank_are_noticed():
    assert "separate_jobs" in codes(explain(2 * run(table(ranks=1))), "error")
    assert codes(explain(2 * run()), "error") == []


def test_another_program_that_says_benchmarking_is_not_taken_for_it():
    assert explain("# Benchmarking resnet50\n# #processes = 8\n1 2 3.00\n").benchmarks == ()


def test_a_slower_barrier_fails_a_comparison():
    Path("old.log").write_text(run(table(), BARRIER))
    Path("new.log").write_text(run(table(), BARRIER.replace("2.00", "3.00")))
    assert compare("old.log", "new.log", tolerance=0.05).reason.startswith("barrier is 50% slower")
