import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ringcheck.suites.following.output import MarkScanner

quickly = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@quickly
@given(st.lists(st.sampled_from([b"<1>", b"<22>", b"<", b"x", b"\n"])), st.integers(1, 9))
def test_marks_are_found_however_output_is_cut(pieces, size):
    data, pattern, marks, everything = b"".join(pieces), re.compile(rb"<\d+>"), [], []
    scanner = MarkScanner(
        pattern, lambda m: (marks.append(m[0]), everything.append(m[0])), everything.append
    )
    for start in range(0, len(data), size):
        scanner.feed(data[start : start + size])
    scanner.flush()
    assert (marks, b"".join(everything)) == (pattern.findall(data), data)
