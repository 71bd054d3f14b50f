"""Suites that are not listed, or that share a listing."""

import json
from pathlib import Path

from support.frameworks import Run, order_binary


def run_profile(*entries, expect=0):
    common = {"executable": str(order_binary()), "framework": "gtest"}
    tests = [common | {"name": f"s{number}"} | entry for number, entry in enumerate(entries)]
    Path("ringcheck.yaml").write_text(json.dumps({"profiles": {"p": {"tests": tests}}}))
    return Run("p", ".", expect=expect)


def listings(run):
    return sum(job["suite"] is None for job in run.result["jobs"])


def test_suites_of_one_program_share_a_listing_unless_their_variables_differ():
    opens, spoils = ({"include": [name]} for name in ("Steps.Opens", "Culprit.Spoils"))
    run = run_profile(opens, spoils, opens | {"env": {"NCCL_ALGO": "Tree"}})
    cases = [(case["suite"], case["id"]) for case in run.result["cases"]]
    assert cases == [("s0", "Steps.Opens"), ("s1", "Culprit.Spoils"), ("s2", "Steps.Opens")]
    assert listings(run) == 2


def test_each_suite_fails_by_name_when_their_shared_listing_does():
    absent = {"executable": "absent"}
    assert run_profile(absent, absent, expect=1).statuses == {"s0": "failed", "s1": "failed"}


def test_optional_suites_that_cannot_run_here_start_nothing_and_are_no_pass():
    far = {"nodes": 2, "ranks": 2, "optional": True}
    run = run_profile(far, {"skip": "no switch", "optional": True}, expect=3)
    assert [case["reason"] for case in run.cases.values()] == [
        "needs 2 hosts; found 1",
        "no switch",
    ]
    assert not run.result["jobs"]
    assert run.stdout.count("no_test_ran") == 1
