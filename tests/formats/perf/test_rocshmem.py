"""rocSHMEM's functional tests, in each layout that they have had."""

from pathlib import Path

import pytest

from ringcheck import compare
from support.logs import codes, explain

SIZES = (1024, 2048, 4096)
TITLE = "### Creating Test: Blocking Puts ###\n"
FULL_TITLE = "### Creating Test:\tBlocking Puts\tB=ipc PE=2 W=4 Z=64 ###\n"
FIGURES = "        Latency (us)    Bandwidth (GB/s)    Msg Rate (Msg/s)"
# The header of a table, and a row.
LAYOUTS = {
    "1.6": (
        "",
        "\n##### Message Size {size} #####\n"
        "     Latency AVG (us)     Bandwidth (GB/s)Avg Message rate (Messages/s)\n"
        "{time:20.2f} {rate:20.2f}  5000.00\n",
    ),
    "sizes": (f"# Size (B){FIGURES}\n", "{size:<10}{time:20.2f}{rate:20.2f}  5000.00\n"),
    "messages": (
        f"# Size (B)     # of timed Msgs{FIGURES}\n",
        "{size:<15}20  {time:20.2f}{rate:20.2f}  5000.00\n",
    ),
    "volumes": (
        f"# Volume (B)   Msg Size (B)   # of timed Msgs{FIGURES}\n",
        "{size}0  {size:<15}20  {time:20.2f}{rate:20.2f}  5000.00\n",
    ),
}


def table(layout="volumes", sizes=SIZES, time=2.0):
    header, row = LAYOUTS[layout]
    return header + "".join(row.format(size=size, time=time, rate=size / 1024) for size in sizes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_figures(layout):
    file = explain(TITLE + table(layout) + table(layout, time=3))
    (benchmark,) = file.benchmarks
    assert (file.kind, file.verdict, benchmark.collective) == (
        "rocshmem",
        "passed",
        "blocking_puts",
    )
    assert [(row.bytes, row.op, row.out_of_place.time_us) for row in benchmark.rows] == [
        *((size, None, 2) for size in SIZES),
        *((size, "2", 3) for size in SIZES),
    ]
    assert benchmark.rows[0].out_of_place.busbw == pytest.approx(2**30 / 1e9)


def test_a_table_that_names_its_type():
    typed = table().replace("(Msg/s)", "(Msg/s)   Type: long long")
    (benchmark,) = explain(FULL_TITLE + table() + typed).benchmarks
    assert {(row.dtype, row.op) for row in benchmark.rows} == {(None, None), ("long_long", None)}


@pytest.mark.parametrize(
    ("text", "file_name", "name"),
    [
        (FULL_TITLE, "a.log", "blocking_puts_ipc_w4_z64"),
        (TITLE, "put_n2_w4_z64_4096B.log", "blocking_puts_w4_z64"),
        ("put_n2_w4_z64\n" + TITLE, "a.log", "blocking_puts_w4_z64"),
    ],
)
def test_the_shape_of_the_kernel_is_part_of_the_name(text, file_name, name):
    (benchmark,) = explain(text + table(), file_name).benchmarks
    assert (benchmark.collective, benchmark.ranks, benchmark.verdict) == (name, 2, "ok")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_log_of_the_driver_that_is_cut_off_is_no_pass(layout):
    text = TITLE + table(layout)
    second_row_ends = len(TITLE + table(layout, SIZES[:2])) - 1
    for end in [*range(0, len(TITLE) + 30, 5), *range(second_row_ends - 20, len(text) - 1, 3)]:
        assert explain(text[:end], "put_n2_w1_z1_4096B.log").verdict != "passed", text[:end]


@pytest.mark.parametrize("sizes", [(), SIZES[:1], SIZES[:2]])
def test_a_later_table_must_go_as_far_as_the_first(sizes):
    assert codes(explain(TITLE + table() + table(sizes=sizes)), "error") == ["truncated"]


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("Data validation error at idx 12\nGot 1, Expected 0\n", "wrong"),
        ("data validation error\ngot 3, expected 4\n", "wrong"),
        ("ROCSHMEM_SIGNAL_ADD Value 3, Expected 4\n", "wrong"),
        ("Fetched Value 3, Expected 4\n", "wrong"),
        ("error = 719 \n", "failed"),
    ],
)
@pytest.mark.parametrize("rows", [table(), ""], ids=["after rows", "at once"])
def test_a_failed_validation_is_no_pass(said, verdict, rows):
    file = explain(TITLE + rows + said + FULL_TITLE + table())
    assert [benchmark.verdict for benchmark in file.benchmarks] == [verdict, "ok"]


def test_a_test_that_prints_no_table_shows_nothing():
    init = "### Creating Test: Init ###\n"
    assert explain(init).verdict == "no_verdict"
    assert explain(init + TITLE + table()).verdict == "passed"
    assert explain(TITLE + TITLE + table()).verdict == "failed"


def test_kernels_of_different_shapes_are_compared_apart():
    for side, time in ("old", 2), ("new", 3):
        Path(side).mkdir()
        Path(side, "put_n2_w1_z1.log").write_text(TITLE + table(time=time))
        Path(side, "put_n2_w8_z64.log").write_text(TITLE + table(time=90 + time / 100))
    assert "blocking_puts_w1_z1 is 50% slower" in compare("old", "new", tolerance=0.05).reason
