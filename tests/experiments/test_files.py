"""Experiment files, expectations, XML edits and the cleaned environment."""

import os
from pathlib import Path

import pytest

from ringcheck import UsageError
from ringcheck.experiments.environment import cleaning, conf_files_in_force, stubborn_conf_files
from ringcheck.formats.experiment import read_experiment
from ringcheck.formats.xml_edits import (
    CannotApplyError,
    edit_graphs,
    edit_topology,
    read_dump,
    write_xml,
)
from ringcheck.formats.xml_tree import parse_xml
from ringcheck.model.experiments.expectations import parse_expectation
from ringcheck.model.experiments.experiment import GraphEdit, TopologyEdit
from ringcheck.model.experiments.orders import resolve_order
from ringcheck.model.explain.debug_log import DebugLog
from ringcheck.model.launch.environment import changed_env
from support.logs import RECORDED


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
    a, b = experiment.variants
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


@pytest.mark.parametrize(
    ("fact", "statement", "right", "wrong"),
    [
        ("coll_channels", "baseline", "12", "6"),
        ("coll_channels", "min(baseline, 4)", "4", "12"),
        ("coll_channels", "max( baseline,16 )", "16", "12"),
        ("coll_channels", "at most 0.5 * baseline", "6", "7"),
        ("coll_channels", ">= 9", "10", "8"),
        ("coll_channels", "below baseline", "2", "12"),
        ("ring_bandwidth", "20", "20.0", "0.1"),
        ("fallback", "No", "false", "true"),
        ("first_ring", "evens-first", "0-2-1-3", "0-1-2-3"),
        ("first_ring", "2 1 3 0", "0-2-1-3", "0-3-1-2"),
        ("protocol", "ll", "LL", "LL, Simple"),
        ("transport", "not NET/*", "P2P/CUMEM, SHM", "NET/Socket, SHM"),
    ],
)
def test_expectations(fact, statement, right, wrong):
    expectation, baseline = parse_expectation(fact, statement), {"coll_channels": "12"}
    assert expectation.failure({fact: right, "ranks": "4"}, baseline) is None
    assert f"is {wrong};" in expectation.failure({fact: wrong, "ranks": "4"}, baseline)
    assert "does not show it" in expectation.failure({}, baseline)


def test_named_orders_hold_for_any_number_of_ranks():
    assert resolve_order("outside-in", 4) == (0, 3, 1, 2)
    for name in ("natural", "reversed", "evens-first", "outside-in"):
        for ranks in range(1, 10):
            assert sorted(resolve_order(name, ranks)) == list(range(ranks))


def xml(text):
    return parse_xml(text)[0]


def test_an_order_is_of_ranks_whatever_their_devices():
    channel = '<channel><gpu dev="0x2"/><gpu dev="0xa"/><gpu dev="0"/></channel>'
    graphs = xml(f'<graphs><graph id="0" nchannels="2">{channel * 2}</graph></graphs>')
    ranks = '<gpu dev="10" rank="0"/><gpu dev="0" rank="1"/><gpu dev="2" rank="2"/>'
    edit_graphs(graphs, GraphEdit(orders={0: "0-2-1"}), xml(f"<system>{ranks}</system>"), 3)
    assert [gpu.attributes["dev"] for gpu in graphs.find_all("gpu")] == ["0xa", "0x2", "0"]
    assert graphs.children[0].attributes["nchannels"] == "1"


def test_a_bad_device_loses_the_rank_that_would_win_over_it():
    graphs = read_dump(RECORDED / "nccl2.30_one_host/search.graph.xml")
    edit_graphs(graphs, GraphEdit(bad_device=255), None, 4)
    assert write_xml(graphs).count(b'<gpu dev="0xff"/>') == 1


def test_ranks_of_several_hosts_cannot_be_ordered():
    graphs = read_dump(RECORDED / "nccl2.28_four_hosts/native.graph.xml")
    with pytest.raises(CannotApplyError, match="1 of the 4 ranks"):
        edit_graphs(graphs, GraphEdit(orders={0: "evens-first"}), None, 4)


@pytest.mark.parametrize("name", ["search.graph.xml", "search.topo.xml"])
def test_xml_is_written_as_the_library_writes_it(name):
    path = RECORDED / "nccl2.30_one_host" / name
    assert write_xml(read_dump(path)) == path.read_bytes()


@pytest.mark.parametrize("link", ["nvlink", "xgmi"])
def test_only_the_links_of_gpus_are_weakened(link):
    gpu = f'<pci link_width="16"><gpu><{link} count="2"/></gpu></pci>'
    system = xml(
        f'<system><pci link_width="16">{gpu}<pci link_width="8"><nic/></pci></pci></system>'
    )
    edit_topology(system, TopologyEdit(gpu_links=0, pcie_width=1, pcie_speed=2.5))
    text = write_xml(system).decode()
    assert text.count('link_width="1" link_speed="2.5 GT/s PCIe"') == 1
    assert f'<{link} count="0"/>' in text


@pytest.mark.parametrize(
    ("library", "version", "warned"),
    [("nccl", "2.23.4", False), ("nccl", "2.22.3", True), ("rccl", "2.27.7", True)],
)
def test_a_conf_file_that_cannot_be_hidden_is_named(library, version, warned, monkeypatch):
    Path(f".{library}.conf").write_text("NCCL_ALGO=Tree\n")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("NCCL_CONF_FILE", "mine")
    env = changed_env(cleaning(()))
    assert os.environ["NCCL_CONF_FILE"] == "mine"
    assert env["NCCL_CONF_FILE"] == os.devnull
    files = conf_files_in_force(DebugLog(library=library, version=version), env)
    assert any("NCCL_ALGO" in each.message for each in stubborn_conf_files(files, env)) == warned


def test_the_conf_file_can_be_kept():
    assert cleaning(["NCCL_IB_HCA,NCCL_CONF_FILE", "NCCL_SOCKET_*"]) == {}
