"""Statements about facts, and orders of ranks."""

import pytest

from ringcheck.model.experiments.expectations import parse_expectation
from ringcheck.model.experiments.orders import resolve_order


@pytest.mark.parametrize(
    ("fact", "statement", "right", "wrong"),
    [
        ("coll_channels", "baseline", "12", "6"),
        ("coll_channels", "min(baseline, 4)", "4", "12"),
        ("coll_channels", "max( baseline,16 )", "16", "12"),
        ("coll_channels", "at most 0.5 * baseline", "6", "7"),
        ("coll_channels", ">= 9", "10", "8"),
        ("coll_channels", "below baseline", "2", "12"),
        ("ring_bandwidth", "20", "20.0", "0.1"),
        ("fallback", "No", "false", "true"),
        ("first_ring", "evens-first", "0-2-1-3", "0-1-2-3"),
        ("first_ring", "2 1 3 0", "0-2-1-3", "0-3-1-2"),
        ("protocol", "ll", "LL", "LL, Simple"),
        ("transport", "not NET/*", "P2P/CUMEM, SHM", "NET/Socket, SHM"),
    ],
)
def test_expectations(fact, statement, right, wrong):
    expectation, baseline = parse_expectation(fact, statement), {"coll_channels": "12"}
    assert expectation.failure({fact: right, "ranks": "4"}, baseline) is None
    assert f"is {wrong};" in expectation.failure({fact: wrong, "ranks": "4"}, baseline)
    assert "does not show it" in expectation.failure({}, baseline)


def test_named_orders_hold_for_any_number_of_ranks():
    assert resolve_order("outside-in", 4) == (0, 3, 1, 2)
    for name in ("natural", "reversed", "evens-first", "outside-in"):
        for ranks in range(1, 10):
            assert sorted(resolve_order(name, ranks)) == list(range(ranks))
