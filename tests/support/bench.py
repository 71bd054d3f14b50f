"""Runs `ringcheck bench` and picks its result apart."""

from support.cli import in_process, read_result, ringcheck

NINE = (
    *("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce"),
    *("alltoall", "gather", "scatter", "sendrecv"),
)
# The faulty libraries go wrong from 4 KiB up.
AROUND_THE_FAULT = ("--min-bytes", "2K", "--max-bytes", "8K", "--iters", 2)
HANG_TIMEOUT = ("--timeout", 3)  # which the steps before a hang must meet on a busy machine too
WRONG_VALUES = {
    "dropped_tail": "left element 1,023 of 1,024 unwritten",
    "swapped_blocks": "in element 0 of 1,024",
    "missing_share": "2,048 wrong values",
    "untouched": "left element 0 of 1,024 unwritten",
    "overrun": "wrote past the end",
}

# Faults that the last call's output does not show.
HIDDEN_FAULTS = {
    "changed_input": "changed its input from",
    "underrun": "wrote before the start of its output",
    "first_call": "left element 0 of 1,024 unwritten, in the first call at this size",
    "timed_call": "left element 0 of 1,024 unwritten, in a timed call",
}


def bench(*args, **options):
    ringcheck("bench", "--out", "run", *args, **options)
    return read_result("run")


def bench_here(*args, **options):
    in_process("bench", "--out", "run", *args, **options)
    return read_result("run")


def wrong_counts(benchmark, placement="out_of_place"):
    return [row[placement] and row[placement]["wrong"] for row in benchmark["rows"]]


def only_error(result):
    [finding] = [finding for finding in result["findings"] if finding["severity"] == "error"]
    return finding


def assert_all_right(result, ranks, collectives=NINE):
    assert result["verdict"] == "passed"
    assert tuple(benchmark["collective"] for benchmark in result["benchmarks"]) == collectives
    for benchmark in result["benchmarks"]:
        assert (benchmark["verdict"], benchmark["ranks"], benchmark["checked"]) == (
            "ok",
            ranks,
            True,
        )
        assert set(wrong_counts(benchmark)) == {0}
        assert set(wrong_counts(benchmark, "in_place")) <= {0, None}


def assert_caught(result, fault):
    [benchmark] = result["benchmarks"]
    assert (result["verdict"], benchmark["verdict"]) == ("failed", "wrong")
    for placement in ("out_of_place", "in_place"):
        assert [count > 0 for count in wrong_counts(benchmark, placement)] == [False, True, True]
    finding = only_error(result)
    assert finding["code"] == "wrong_values"
    assert "first at 4 KiB" in finding["message"]
    assert WRONG_VALUES[fault] in finding["message"]


def assert_harm_named(result, words):
    [benchmark] = result["benchmarks"]
    assert [count > 0 for count in wrong_counts(benchmark)[:2]] == [False, True]
    finding = only_error(result)
    assert (finding["code"], benchmark["verdict"]) == ("wrong_values", "wrong")
    assert "first at 4 KiB out of place" in finding["message"]
    assert words in finding["message"]


def assert_rank_named(result, code):
    """Rank 1 fell at 4 KiB, and the row before that is kept."""
    finding = only_error(result)
    assert (finding["code"], finding["ranks"]) == (code, [1])
    assert "rank 1" in result["reason"]
    assert "all_reduce_float_sum at 4 KiB" in result["reason"]
    benchmark = result["benchmarks"][0]
    assert (benchmark["verdict"], wrong_counts(benchmark)) == ("failed", [0])
