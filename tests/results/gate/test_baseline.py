import random

import pytest

from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.run.events import ComparisonMade, FindingMade
from ringcheck.model.run.verdict import judge
from ringcheck.results.gate.baseline import Gate
from ringcheck.store.baselines import pin_run, unpin_run
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import store_run
from support.history import SIZES, make_run

STEADY = (1, 1.002, 0.998, 1.001, 0.999, 1, 1.002, 0.998)


def gate(result, named=None, **criteria):
    """The run's verdict, and its reason followed by its warnings."""
    events = Gate(named, None, Criteria(**criteria)).judge(result)
    findings = [event.finding for event in events if isinstance(event, FindingMade)]
    comparisons = [event.comparison for event in events if isinstance(event, ComparisonMade)]
    verdict, reason = judge(result.cases, result.benchmarks, findings, comparisons)
    return verdict, "\n".join([reason, *(finding.message for finding in findings)])


@pytest.mark.parametrize(
    ("history", "slowdown", "verdict", "says"),
    [
        ((), 9, "passed", "there is no baseline yet"),
        ((1,), 1.09, "passed", "a plain 10% threshold decided: a statistical test needs 3"),
        ((1,), 1.11, "failed", "a plain 10% threshold decided"),
        ((1,), 1.11, "failed", "the baseline is only 1 run"),
        ((1, 1.05), 1.14, "passed", "the slowest of the last 2 good runs"),
        ((1, 1.05), dict.fromkeys(SIZES[1:], 1.2), "failed", "slower from 1 MiB to 1 GiB"),
        ((1,), {SIZES[1]: 1.2}, "passed", "no size is more than 25% slower"),
        ((1,), {SIZES[1]: 1.26}, "failed", "26% slower at 1 MiB"),
        (STEADY, 1.01, "passed", "the smallest detectable is"),
        (STEADY, 1.05, "failed", "against the last 8 good runs, all_reduce_float_sum is 5% slower"),
        (STEADY, 0.5, "passed", "no slowdown"),
        ((1, 1.06, 0.95), 1.3, "failed", "too scattered for the statistical test"),
        ((1, 2, 1, 2, 1), 1.9, "no_verdict", "one of them was about as slow"),
        ((1, 2, 1, 1), 1.9, "failed", "times of a stalled run left out"),
        ((1, 40), 30, "failed", "of a stalled run left out"),
        ((*STEADY, 40), 1.05, "failed", "5% slower"),
        ((*STEADY, {SIZES[1]: 40}), {SIZES[1]: 30}, "failed", "slower at 1 MiB"),
        ((1, 1.06, 0.95), 1, "passed", "together, the smallest detectable is 16.6% at a typical"),
        ((5, *STEADY, 1, 1), 1.05, "failed", "the last 10 good runs"),
    ],
)
def test_what_decides(history, slowdown, verdict, says):
    for factor in history:
        store_run(make_run(factor))
    found, reason = gate(make_run(slowdown, host="another", library_version="newer"))
    assert (found, says in reason) == (verdict, True), reason


def test_noise_widens_the_limit_so_that_one_good_run_does_not_block_the_next():
    sizes, chance = [8 << n for n in range(28)], random.Random(1)

    def run(slowdown, noise=0.06):
        factors = {size: slowdown * chance.lognormvariate(0, noise) for size in sizes}
        return make_run(factors, sizes=sizes)

    good = run(1)
    assert [gate(run(1), named=good)[0] for _ in range(10)] == ["passed"] * 10
    assert [gate(run(1.3), named=good)[0] for _ in range(10)] == ["failed"] * 10
    assert gate(run(1.12, noise=0.01), named=run(1, noise=0.01))[0] == "failed"


def test_a_tolerance_replaces_the_rules_and_a_sensitivity_insists_on_the_test():
    store_run(make_run())
    assert gate(make_run(1.4), tolerance=0.5)[0] == "passed"
    assert gate(make_run(1.04), tolerance=0.03)[0] == "failed"
    assert gate(make_run(), sensitivity=0.05)[0] == "no_verdict"


def test_failed_interrupted_shared_and_variant_runs_are_never_a_baseline():
    store_run(make_run())
    for bad in ({"verdict": "failed"}, {"verdict": "interrupted"}, {"shared_gpu": True}):
        store_run(make_run(3, **bad))
    store_run(make_run(3, variant="an experiment's"))
    assert gate(make_run(2))[0] == "failed"


def test_each_size_has_its_own_last_good_runs():
    store_run(make_run())
    for factor in STEADY * 2:
        store_run(make_run(factor, sizes=SIZES[:1]))
    assert gate(make_run())[0] == "passed"
    assert gate(make_run({SIZES[0]: 1.05}))[0] == "failed"
    assert gate(make_run({SIZES[2]: 1.5}))[0] == "failed"
    verdict, reason = gate(make_run(sizes=(*SIZES, 4)))
    assert (verdict, "not compared" in reason) == ("passed", True)


def test_a_pin_stops_slow_decay():
    first = store_run(make_run()).id
    for step in range(1, 21):
        store_run(make_run(1.01**step))
    decayed = make_run(1.01**21)
    assert gate(decayed)[0] == "passed"
    pin_run(first)
    verdict, reason = gate(decayed)
    assert (verdict, f"pinned run {first}" in reason) == ("failed", True)
    unpin_run(first)
    assert gate(decayed)[0] == "passed"


def test_other_settings_have_no_baseline_and_the_difference_is_named():
    store_run(make_run(env={"NCCL_ALGO": "Ring"}))
    verdict, reason = gate(make_run(2, env={"NCCL_PROTO": "LL"}))
    assert (verdict, "nearest has NCCL_ALGO=Ring, no NCCL_PROTO" in reason) == ("passed", True)


def test_a_named_run_counts_whatever_its_variables_but_not_on_other_hardware():
    assert gate(make_run(2, env={"NCCL_PROTO": "LL"}), named=make_run())[0] == "failed"
    assert gate(make_run(devices=("MI300X",)), named=make_run())[0] == "no_verdict"
    assert gate(make_run(collective="broadcast"), named=make_run())[0] == "no_verdict"


def test_a_shared_gpu_is_not_judged():
    store_run(make_run())
    verdict, reason = gate(make_run(100, shared_gpu=True))
    assert (verdict, "speed was not judged" in reason) == ("passed", True)


def test_a_history_that_cannot_be_read_gives_no_verdict():
    HISTORY.path.parent.mkdir()
    HISTORY.path.write_text("damaged " * 200)
    assert gate(make_run())[0] == "no_verdict"
