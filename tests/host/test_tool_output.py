import json

import pytest

from ringcheck.formats.gpu_tools import Device, read_amd_smi, read_rocm_smi, read_rocminfo
from ringcheck.formats.hostlist import expand_hostlist
from ringcheck.formats.nccl_conf import Assignment, read_nccl_conf
from support.needs import corpus

ROCMINFO = """\x1b[37mROCk module is loaded\x1b[0m
Agent 1
  Name:            Some CPU
  Device Type:     CPU
Agent 2
  Name:            gfx1100
  Uuid:            GPU-XX
  Marketing Name:
  Vendor Name:     AMD
  Device Type:     GPU
  Cacheline Size:  64(0x40)
  Pool Info:
    Pool 1
      Size:        1024(0x400) KB
  ISA Info:
      Name:        amdgcn-amd-amdhsa--gfx1100
Agent 3
  Name:            aie2
  Device Type:     DSP
*** Done ***
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_rocminfo_lists_only_gpus(line_end):
    assert read_rocminfo(ROCMINFO.replace("\n", line_end)) == [
        Device(architecture="gfx1100", memory_bytes=1 << 20)
    ]


@pytest.mark.parametrize(
    ("name", "reader", "count", "architecture", "gibibytes"),
    [
        ("rocminfo_7x_gfx900.txt", read_rocminfo, 7, "gfx900", 16),
        ("rocminfo_gfx90a.txt", read_rocminfo, 8, "gfx90a", 64),
        ("rocminfo_gfx942-mi300x.txt", read_rocminfo, 8, "gfx942", 192),
        ("rocminfo_gfx942-mi300a.txt", read_rocminfo, 4, "gfx942", None),
        ("rocm-smi_mi100_rocm602.json", read_rocm_smi, 4, None, 32),
        ("rocm-smi_rx6700xt_rocm612.json", read_rocm_smi, 1, "gfx1031", 12),
    ],
)
def test_real_output(name, reader, count, architecture, gibibytes):
    devices = reader(corpus(f"public/smi/{name}").read_text())
    assert [device.architecture for device in devices] == [architecture] * count
    uuids = [device.uuid for device in devices if device.uuid]
    assert len(set(uuids)) == len(uuids)
    assert all(len(uuid) == len("GPU-") + 16 for uuid in uuids)
    if gibibytes:
        assert round(devices[0].memory_bytes / 2**30) == gibibytes


@pytest.mark.parametrize("wrap", [list, lambda gpus: {"gpu_data": gpus}])
@pytest.mark.parametrize("size", [{"value": 2048, "unit": "MB"}, "2048 MB", 2048])
def test_amd_smi_in_the_runtimes_order(wrap, size):
    asic = {"market_name": "MI300X", "asic_serial": "0xAB", "target_graphics_version": "gfx942"}
    static = [
        {"cpu": 0},
        {"gpu": 0, "asic": asic, "vram": {"size": size}},
        {"gpu": 1, "asic": "N/A"},
    ]
    listing = [{"gpu": 0, "node_id": 10}, {"gpu": 1, "node_id": 2}]
    assert read_amd_smi("[WARNING] groups\n" + json.dumps(wrap(static)), json.dumps(listing)) == [
        Device(),
        Device(
            uuid="GPU-00000000000000ab", name="MI300X", architecture="gfx942", memory_bytes=2 << 30
        ),
    ]


def test_rocm_smi_in_the_runtimes_order():
    cards = {
        "card0": {"Card Series": "B", "Node ID": "3", "Unique ID": "0x0"},
        "card1": {"Card series": "A", "Node ID": "2", "VRAM Total Memory (B)": "4096"},
        "system": {"Driver version": "6.8"},
    }
    assert read_rocm_smi(json.dumps(cards)) == [
        Device(name="A", memory_bytes=4096),
        Device(name="B"),
    ]


@pytest.mark.parametrize("reader", [read_rocminfo, read_amd_smi, read_rocm_smi])
@pytest.mark.parametrize(
    "text", ["", '[{"gpu": 0}, {"gp', '{"error": "no driver"}', ROCMINFO[:-20]]
)
def test_failed_output_is_not_a_count(reader, text):
    with pytest.raises(ValueError, match=r"JSON|cut short|Unterminated"):
        reader(text)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("", ""),
        ("gpu[08-10,3],login", "gpu08 gpu09 gpu10 gpu3 login"),
        ("n[9-10].ib x", "n9.ib n10.ib x"),
        ("r[1-2]n[0,5]", "r1n0 r1n5 r2n0 r2n5"),
    ],
)
def test_hostlists(text, hosts):
    assert expand_hostlist(text) == hosts.split()


@pytest.mark.parametrize(
    "text", ["n[1", "n1]", "n[[1]]", "n[]", "n[3-1]", "n[a]", "n[0-99999999999]", "[1-999][1-999]"]
)
def test_bad_hostlists(text):
    with pytest.raises(ValueError, match=r"brackets|range|more than"):
        expand_hostlist(text)


def test_conf_lines():
    conf = read_nccl_conf(b"# NCCL_A=1\n\nNCCL_IB_HCA==mlx5_0\nNCCL_B=")
    assert conf.assignments == (
        Assignment(3, "NCCL_IB_HCA", "=mlx5_0"),
        Assignment(4, "NCCL_B", ""),
    )
    assert conf.problems == ()


@pytest.mark.parametrize(
    ("content", "values", "problem"),
    [
        (b"export NCCL_A=1", [], "remove `export`"),
        (b"NCCL_A = 1", [], "remove the spaces"),
        (b"NCCL_A: 1", [], "write NAME=VALUE"),
        ("NCCL_A=1".encode("utf-8-sig"), [], "byte order mark"),
        ("NCCL_A=1".encode("utf-16"), [], "UTF-16"),
        (b"NCCL_A=1\r\n", ["1"], "carriage return"),
        (b'NCCL_A="1"', ['"1"'], "part of the value"),
        (b"NCCL_A=1 # why", ["1 # why"], "part of the value"),
    ],
)
def test_conf_lines_that_do_not_do_what_they_seem_to(content, values, problem):
    conf = read_nccl_conf(content)
    assert [assignment.value for assignment in conf.assignments] == values
    assert [problem in text for text in conf.problems] == [True]
