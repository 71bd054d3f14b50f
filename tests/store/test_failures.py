import pytest
from msgspec.structs import replace

from ringcheck.model.launch.machine import Gpu, Machine
from ringcheck.model.run.findings import Finding
from ringcheck.store.failures import date_failures
from ringcheck.store.runs import prune_runs, store_run
from support.history import make_run
from support.nights import night


def dates(branch="main", **statuses):
    """Of each failure of a new run: its kind, its last good commit and its first bad one."""
    now = make_run(cases=statuses)
    changes = date_failures(replace(now.run, commit="now", branch=branch), now.cases, branch)
    return changes and {
        test.id: (test.kind, test.last_pass and test.last_pass.commit, test.first_failure.commit)
        for test in changes.tests
    }


def test_each_failure_is_dated_by_its_own_results():
    night("c1", broke="passed", old="passed", idle="passed", never="failed", again="failed")
    night("c2", broke="passed", old="crashed", idle="skipped", never="failed", again="flaky")
    night("c3", old="failed", idle="not_run")  # as a shard, or a rerun
    names = ("broke", "old", "idle", "never", "again", "added")
    assert dates(fine="passed", **dict.fromkeys(names, "failed")) == {
        "broke": ("new_failure", "c2", "now"),
        "old": ("old_failure", "c1", "c2"),
        "idle": ("new_failure", "c1", "now"),
        "never": ("old_failure", None, "c1"),
        "again": ("new_failure", "c2", "now"),
        "added": ("new_failure", None, "now"),
    }


def test_the_last_pass_outlasts_its_run():
    night("c1", test="passed")
    red = make_run(cases={"test": "failed"})
    run = replace(red.run, commit="c2", branch="main")
    store_run(replace(red, run=run, changes=date_failures(run, red.cases, "main")))
    prune_runs(before=None, keep=1)
    assert dates(test="failed") == {"test": ("old_failure", "c1", "c2")}


def test_nothing_is_called_new_without_an_earlier_run():
    assert dates(test="failed") is None


@pytest.mark.parametrize(
    "other",
    [
        {"branch": "feature"},
        {"branch": "bisect"},
        {"info": {"profile": "quick"}},
        {"info": {"settings": {"request": {"profile": "of the first release"}}}},
        {"info": {"command": "compare"}},
        {"info": {"environment": {"NCCL_PROTO": "LL"}}},
        {"findings": (Finding.of("wrong_library", "it ran on the wheel's copy"),)},
        "another GPU",
    ],
    ids=str,
)
def test_a_pass_under_other_conditions_is_not_the_last_pass(other):
    if other == "another GPU":
        gpu = Gpu(vendor="amd", selector="0", name="MI300X")
        machine = Machine(hostname="h", system="Linux", cpu_model=None, cpus=2, gpus=(gpu,))
        other = {"info": {"machine": machine}}
    night("c1", test="passed")
    night("c2", test="passed", **other)
    assert dates(test="failed") == {"test": ("new_failure", "c1", "now")}


def test_a_new_branch_goes_by_the_others_but_not_by_a_bisection():
    night("c1", test="passed")
    night("c2", "bisect", test="failed")
    assert dates("feature", test="failed") == {"test": ("new_failure", "c1", "now")}
    assert dates("bisect", test="failed") is None
