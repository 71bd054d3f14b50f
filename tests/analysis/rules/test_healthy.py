"""What healthy jobs and hosts print is no error, and is never taken for a cause."""

from pathlib import Path

import pytest

from ringcheck.explain.diagnose import diagnose
from support.logs import diagnosed
from support.needs import corpus

CHATTER = Path(__file__).with_name("chatter.txt").read_text()


def test_chatter_is_no_error():
    assert [each.finding for each in diagnosed(CHATTER) if each.finding.severity != "note"] == []


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        ("RAISES KeyError: 'labels'", "exception"),
        ("WARN Cuda failure 'out of memory'", "out_of_memory"),
        ("WARN socketProgress: Connection closed by remote peer node2<41240>", "peer_lost"),
    ],
)
def test_chatter_does_not_outrank_a_failure(failure, code):
    assert diagnosed(f"{CHATTER}{failure}\n")[0].finding.code == code


def test_real_output_of_healthy_jobs_and_hosts_has_no_error():
    paths = [*corpus("public/smi").iterdir(), *corpus("public/debuglog").iterdir()]
    for path in [*paths, *corpus("reports").glob("healthy-*")]:
        assert [f for f in diagnose([path]) if f.severity == "error"] == [], path
