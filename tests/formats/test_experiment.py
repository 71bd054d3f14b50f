"""Experiment files."""

from pathlib import Path

import pytest

from ringcheck import UsageError
from ringcheck.formats.experiment import read_experiment
from ringcheck.model.experiments.experiment import GraphEdit


def read(text):
    Path("e.yaml").write_text(text)
    return read_experiment(Path("e.yaml"))


def test_variants_build_on_the_baseline():
    experiment = read(
        "baseline: {env: {A: 1, B: 2}, library: old}\n"
        "variants:\n"
        "- {name: a, env: {B: null, C: 010}, graph: {ring: [0, 2, 1], bad-device: 0}, timed: no}\n"
        "- {name: b, library: new, must-fail: x}\n"
    )
    _, a, b = experiment.variants
    assert (a.env, a.library, a.timed) == ({"A": "1", "B": None, "C": "010"}, Path("old"), False)
    assert a.graph == GraphEdit(orders={0: "0-2-1"}, bad_device=0)
    assert (b.library, b.timed) == (Path("new"), False)


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ("name: ../x", r"variants\[0\].name: give a name"),
        ("env: {}", r"variants\[0\].name: give a name"),
        ("name: Baseline", "stands twice"),
        ("name: a, expects: {}", "did you mean 'expect'"),
        ("name: a, graph: null", "graph: it has no value"),
        ("name: a, env: {A=B: 1}", "cannot be set"),
        ("name: a, expect: {coll_chanels: 1}", "did you mean 'coll_channels'"),
        ("name: a, expect: {coll_channels: many}", "expect.coll_channels: 'many' is not a num"),
        ("name: a, expect: {coll_channels: != 4}", r"e.yaml:1: .* needs quotes"),
        ("name: a, expect: {fallback: above true}", "not a number"),
        ("name: a, timed: false, expect: {time: slower}", "no timed launches"),
        ("name: a, graph: {ring: 0-1-1}", "each rank from 0 to 2 once"),
        ("name: a, graph: {keep: tree, ring: natural}", "each one that is edited"),
        ("name: a, graph: {bad_device: gpu}", "not a device"),
        ("name: a, topology: {pcie_speed: 3}", "one of 2.5, 5"),
    ],
)
def test_a_mistake_names_its_place(variant, message):
    with pytest.raises(UsageError, match=message):
        read(f"variants: [{{{variant}}}]")
