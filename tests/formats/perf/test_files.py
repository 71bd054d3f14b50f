"""The JSON of nccl-tests, the CSV and JSON of rccl-tests, and OSU tables."""

import json

import pytest

from support.logs import codes, explain, recorded

HEADER = "numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong\n"  # noqa: E501
RECORDS = [
    {
        "numCycle": 0,
        "name": "AllReduce",
        "nodes": 1,
        "ranks": 2,
        "ranksPerNode": 2,
        "gpusPerRank": 4,
        "size": size,
        "type": "half",
        "redop": "sum",
        "inPlace": in_place,
        "time": 10.5 + in_place,
        "algBw": size / 1e4,
        "busBw": size / 5e3,
        "wrong": "0",
    }
    for size in (1000, 2000)
    for in_place in (0, 1)
]
CSV = HEADER + "".join(",".join(map(json.dumps, each.values())) + "\n" for each in RECORDS)
RCCL_FILES = {
    "csv": CSV,
    "old csv": CSV.replace(",", ", "),
    "spreadsheet": "Results\n\n" + CSV.replace(",", ";").replace(".", ",") + "\nEnd\n",
    "array": json.dumps(RECORDS, indent=1),
    "lines": "\n".join(map(json.dumps, RECORDS)).replace('"wrong"', '"#wrong"'),
}


@pytest.mark.parametrize("name", ["wrong", "periter"])
def test_json_agrees_with_the_table_of_the_same_run(name):
    (table,) = explain(recorded(f"perf/{name}.log")).benchmarks
    (document,) = explain(recorded(f"perf/{name}.json")).benchmarks
    for field in ("collective", "ranks", "verdict", "timing", "hosts", "library_version"):
        assert getattr(document, field) == getattr(table, field)
    assert document.avg_busbw == pytest.approx(table.avg_busbw, abs=1e-6)
    assert [(row.bytes, row.wrong, round(row.in_place.time_us, 1)) for row in document.rows] == [
        (row.bytes, row.wrong, round(row.in_place.time_us, 1)) for row in table.rows
    ]


def test_json_with_the_misspelt_key_and_an_infinite_bandwidth():
    text = recorded("perf/periter.json").replace("bandwidth", "bandwidith")
    (benchmark,) = explain(text.replace('"alg_bw":0.000898', '"alg_bw":inf')).benchmarks
    assert (benchmark.verdict, benchmark.avg_busbw) == ("ok", 0.081308)
    assert benchmark.rows[0].out_of_place.algbw is None


def test_cut_off_json_keeps_its_whole_rows():
    text = recorded("perf/wrong.json")
    (benchmark,) = explain(text[: text.index("2097152")]).benchmarks
    assert (benchmark.verdict, len(benchmark.rows), benchmark.ranks) == ("wrong", 3, 2)


@pytest.mark.parametrize("text", RCCL_FILES.values(), ids=RCCL_FILES)
def test_rccl_records_pair_up_into_rows(text):
    file = explain(text)
    (benchmark,) = file.benchmarks
    assert (file.kind, benchmark.collective, benchmark.ranks) == ("rccl-tests", "all_reduce", 8)
    assert (benchmark.verdict, benchmark.checked) == ("ok", True)
    assert benchmark.avg_busbw == pytest.approx(0.3)
    assert [(r.bytes, r.out_of_place.time_us, r.in_place.time_us) for r in benchmark.rows] == [
        (1000, 10.5, 11.5),
        (2000, 10.5, 11.5),
    ]
    assert explain(text[:-12]).benchmarks[0].verdict == "truncated"
    before, _, after = text.rpartition('"0"')
    assert codes(explain(f'{before}"7"{after}')) == ["wrong_values"]
    assert codes(explain(text.replace('"0"', '"N/A"'))) == ["not_checked"]


@pytest.mark.parametrize("size", ['"1,000"', "1.000"])
def test_a_size_with_a_thousands_separator_is_not_guessed_at(size):
    file = explain(CSV.replace(",1000,", f",{size},"))
    assert (file.findings[0].code, file.findings[0].evidence.line) == ("truncated", 2)


def test_rccl_csv_that_ends_between_two_placements_is_truncated():
    assert codes(explain("".join(CSV.splitlines(keepends=True)[:-1]))) == ["truncated"]


OSU = """\
[0] MPI startup(): 0       30264    host-0  {0,4}
# OSU MPI-CUDA All-to-All Personalized Exchange Latency Test v7.4
# Datatype: MPI_FLOAT.
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations    Validation
4000                    4.00              3.00              5.00        1000          Pass
8000                    5.00              4.00              6.00        1000          Pass
2 more processes have sent help message
# OSU MPI Multiple Bandwidth / Message Rate Test v7.4
# [ pairs: 1 ] [ window size: 64 ]
# Size                  MB/s        Messages/s
1024                 2500.00        2441406.25
# OSU MPI Barrier Latency Test v5.7
# Avg Latency(us)
            41.14
"""


@pytest.mark.parametrize("change", [("", ""), ("#", ""), (" ", "\xa0"), ("\n", "\n[1,0]<stdout>:")])
def test_osu_tables(change):
    alltoall, rate, barrier = explain(OSU.replace(*change)).benchmarks
    assert [each.verdict for each in (alltoall, rate, barrier)] == ["ok"] * 3
    assert (alltoall.collective, alltoall.checked, rate.checked) == ("alltoall", True, False)
    assert [(r.bytes, r.dtype, r.out_of_place.time_us) for r in alltoall.rows] == [
        (4000, "float", 4),
        (8000, "float", 5),
    ]
    assert (rate.rows[0].out_of_place.algbw, rate.rows[0].out_of_place.time_us) == (2.5, None)
    assert (barrier.collective, barrier.rows[0].out_of_place.time_us) == ("barrier", 41.14)


def test_osu_failures():
    assert explain(OSU.replace("Pass", "Fail", 1)).benchmarks[0].verdict == "wrong"
    assert explain(OSU[:-2]).benchmarks[2].verdict == "truncated"
    assert explain(OSU[: OSU.index("4000")]).benchmarks[0].verdict == "truncated"


BANDWIDTH = "# OSU MPI Bandwidth Test v7.5\n# Size  Bandwidth (MB/s)\n512  9.00\n1024  18.00\n"


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ("$ echo $?\n0\n8 16 32\n", "ok"),
        ("# OSU MPI Hello World Test v7.5\nThis is a test with 2 processes\n", "ok"),
        ("20", "truncated"),
        ("2048\n", "truncated"),
        ("Segmentation fault (core dumped)\n", "failed"),
        ("slurmstepd: error: *** STEP 1.0 ON a CANCELLED AT 2026-01-02T03:04:05 ***\n", "failed"),
        ("srun: error: a: task 1: Terminated\n", "failed"),
    ],
)
def test_what_follows_an_osu_table(after, verdict):
    assert [each.verdict for each in explain(BANDWIDTH + after).benchmarks] == [verdict]


def test_osu_tables_of_openshmem():
    rate, atomics = explain(
        "# OSU OpenSHMEM Put Message Rate Test v7.4\n# Size  Messages/s\n1000  2000000.00\n"
        "# OSU OpenSHMEM Atomic Operation Rate Test v7.4\n"
        "# Operation  Million ops/s  Latency (us)\nshmem_int_fadd  0.40  2.50\n"
    ).benchmarks
    assert (rate.verdict, rate.rows[0].out_of_place.algbw) == ("ok", 2)
    assert [(row.op, row.out_of_place.time_us) for row in atomics.rows] == [("shmem_int_fadd", 2.5)]


@pytest.mark.parametrize(
    ("escaped", "host"),
    [
        (r"\ud800", "?"),
        (r"\\\udc00", "\\?"),
        (r"\\ud800", r"\ud800"),
        (r"\ud83d\ude00", "\U0001f600"),
    ],
)
def test_only_a_lone_surrogate_in_json_is_replaced(escaped, host):
    text = recorded("perf/wrong.json").replace('"vm"', f'"{escaped}"')
    assert explain(text).benchmarks[0].hosts == (host,)


@pytest.mark.parametrize("size", ["-", "9" * 400], ids=["negative", "huge"])
def test_json_with_an_impossible_size_is_damaged(size):
    text = recorded("perf/periter.json").replace('"size":', f'"size":{size}', 1)
    assert codes(explain(text)) == ["unreadable_file"]


def test_an_unreadable_rccl_record_is_named_before_the_gap_that_it_leaves():
    (finding,) = explain(CSV.replace("10.5", "#DIV/0!", 1)).findings
    assert (finding.message, finding.evidence.line) == ("all_reduce: rows cannot be read", 2)
