import json

from support.cli import in_process, ringcheck
from support.nights import BAD, GOOD, night


def shown(*words, **options):
    done = in_process("history", "test", *words, **options)
    return done.stdout + done.stderr


def test_one_test_from_night_to_night():
    night(GOOD, ring="passed", ring_large="passed")
    night("c" * 40, "feature", ring="timed_out")
    night(BAD, ring="failed", ring_large="passed")
    night("d" * 40, "bisect", ring="passed")
    night("e" * 40, ring="failed")
    [test] = json.loads(ringcheck("history", "test", "ring", "--json").stdout)["tests"]
    assert [each["status"] for each in test["results"]] == [
        "passed",
        "timed_out",
        "failed",
        "failed",
    ]
    on_main = shown("ring", "--branch", "main")
    assert "feature" not in on_main
    assert f"failing since {BAD[:12]}, last passed at {GOOD[:12]}" in on_main
    assert f"ringcheck bisect --good {GOOD} --bad {BAD}" in on_main
    assert "bisect" not in shown("r*large")
    assert shown("rin").count(" (suite)") == 2


def test_a_name_that_means_no_test_or_too_many():
    assert "no test like 'x'" in shown("x", expect=2)
    night(GOOD, **{f"test{number}": "passed" for number in range(30)}, test="failed")
    assert "matches over 20 tests" in shown("tes", expect=2)
    assert shown("test").count(" (suite)") == 1
    assert "as git writes it" in shown("test", "--branch", "caf\udce9", expect=2)
