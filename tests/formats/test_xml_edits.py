"""Edits to the graphs and topologies that a library dumped."""

import pytest

from ringcheck.formats.xml_edits import (
    CannotApplyError,
    edit_graphs,
    edit_topology,
    read_dump,
    write_xml,
)
from ringcheck.formats.xml_tree import parse_xml
from ringcheck.model.experiments.experiment import GraphEdit, TopologyEdit
from support.logs import RECORDED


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
