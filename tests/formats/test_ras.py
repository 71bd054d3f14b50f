import json

import pytest

from ringcheck import UsageError
from support.logs import codes, explain, recorded

STALLED = recorded("ras_stalled.txt")
HEALTHY = STALLED[: STALLED.index("Errors\n===")] + "Errors\n======\n\nWarnings\n========\n\n"


def problems(file):
    return [(each.kind, each.ranks) for report in file.ras for each in report.problems]


def test_a_stopped_rank_is_named_once():
    file = explain(STALLED)
    (finding,) = file.findings
    assert (file.kind, finding.code, finding.ranks) == ("ras", "rank_unresponsive", (1,))
    assert "process 944" in finding.message
    assert finding.evidence.line == 27


def test_a_healthy_report_passes_and_a_cut_one_does_not():
    assert explain(HEALTHY).verdict == "passed"
    assert codes(explain(STALLED[: STALLED.index("Errors\n===")])) == ["truncated"]


def test_ranks_that_are_behind_dead_or_in_error():
    where = "GPU 0 managed by process 9 on node 10.0.0.1"
    errors = (
        "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n"
        "  Process 7 on node 10.0.0.2 managing GPU 1\n\n"
        "#0-0 (ab) ERROR\n  Asynchronous error on 1 rank\n"
        f"  Rank 4 reported Remote process error -- {where}\n\nWarnings"
    )
    mismatch = (
        "#0-0 (ab) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
        "  2 ranks have launched up to operation 8\n"
        f"  Rank 2 -- {where}\n  Rank 3 -- {where}\n"
        f"  Rank 0 has launched up to operation 9 -- {where}\n"
        f"  Rank 1 has not launched any operations -- {where}\n"
    )
    file = explain(HEALTHY.replace("Warnings", errors) + mismatch)
    assert problems(file) == [("dead", ()), ("error", (4,)), ("behind", (2, 3, 1))]
    assert codes(file, "error") == ["rank_died", "rank_error"]


def test_json():
    def rank(number, calls, **status):
        counts = {"AllReduce": calls, "Send": number}
        return {"rank": number, "pid": 9, "status": status, "collective_counts": counts}

    communicator = {
        "size": 5.0,  # as a tool may write it again
        "ranks": [rank(0, 9), rank(1, 8, init_state=7), rank(2, 9, async_error=6)],
        "missing_ranks": [rank(3, 0, considered_dead=True)],
    }
    file = explain(json.dumps({"nccl_version": "2.28.9", "communicators": [communicator]}))
    assert sorted(problems(file)) == [
        ("behind", (1,)),
        ("dead", (3,)),
        ("error", (2,)),
        ("missing", (4,)),
    ]


@pytest.mark.parametrize(
    ("communicators", "reason"),
    [('[{"size": 1000001}]}', "more than 1,000,000 ranks"), ("[" * 200_000, "nested too deeply")],
    ids=["ranks", "depth"],
)
def test_json_past_a_limit_is_refused(communicators, reason):
    with pytest.raises(UsageError, match=reason):
        explain('{"nccl_version": "2.28.9", "communicators": ' + communicators)
