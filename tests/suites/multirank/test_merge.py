from ringcheck.suites.multirank.merge import check_order
from ringcheck.suites.suite import Test as Listed


def test_a_rank_that_collects_a_test_twice_is_named():
    finding = check_order("s", [[Listed("a")], [Listed("a"), Listed("a")]])
    assert "rank 1 has a where rank 0 has no test" in finding.message
