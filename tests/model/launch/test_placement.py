"""Where ranks go."""

import pytest

from ringcheck import UsageError
from ringcheck.model.launch.placement import Host, place


def test_ranks_are_spread_within_the_slots():
    hosts = [Host("a", 8), Host("b", 2), Host("c", 8)]
    assert place(2, hosts).hosts == (("a", 1), ("b", 1))
    assert place(12, hosts, ranks_per_process=2).hosts == (("a", 3), ("b", 1), ("c", 2))
    with pytest.raises(UsageError, match="slots for 18 ranks, not 19"):
        place(19, hosts)
    with pytest.raises(UsageError, match="cannot be split"):
        place(3, hosts, ranks_per_process=2)
