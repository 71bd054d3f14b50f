import json
import os
import shutil
import subprocess
import sys

import pytest

from ringcheck.host.gpus import inventory as gpus
from ringcheck.host.gpus.inventory import GpuInventory, detect_gpus, visibility_env
from ringcheck.host.tools import probe
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Gpu
from support.cli import ringcheck

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


def applied(env, changes):
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


def selectors(inventory):
    return [gpu.selector for gpu in inventory.gpus]


def cards(inventory):
    """The double's UUIDs hold the card's PCI position."""
    return [int(selector[5]) for selector in selectors(inventory)]


@pytest.fixture
def nvidia(bare_machine, driver_dir, monkeypatch):
    def install(letters):
        monkeypatch.delenv("FAKE_NVML_STATUS")
        monkeypatch.setenv("FAKE_GPUS", letters)
        return {"FAKE_GPUS": letters, "LD_LIBRARY_PATH": str(driver_dir)}

    return install


@pytest.fixture
def amd(bare_machine, script):
    """Four GPUs, through a rocminfo that shows none unless the variables were cleared."""
    agents = "".join(
        f"Agent {n + 2}\n  Name: gfx942\n  Uuid: GPU-b{n}00000000000000\n  Device Type: GPU\n"
        for n in range(4)
    )
    script(
        "rocm/bin/rocminfo",
        "printf 'Agent 1\n  Name: EPYC\n  Device Type: CPU\n'\n"
        f"[ -z \"${{{ROCR}+set}}\" ] && printf '{agents}'\necho '*** Done ***'",
    )


def test_no_gpu_is_a_known_count(bare_machine):
    assert detect_gpus({}) == GpuInventory()


def test_nvidia_gpus_are_described(nvidia):
    found = detect_gpus(nvidia("hh"))
    assert (found.vendor, found.source, found.known, found.problems) == ("nvidia", "NVML", True, ())
    assert found.gpus[1] == Gpu(
        vendor="nvidia",
        selector="GPU-a1000000-0000-0000-0000-000000000000",
        name="H100",
        architecture="sm_90",
        memory_bytes=80 << 30,
    )


@pytest.mark.parametrize(
    ("value", "visible", "remarked"),
    [
        ("2,0", [2, 0], False),
        (" 2, 0,", [2, 0], False),
        ("", [], False),
        ("-1", [], False),
        ("0,2,-1,1", [0, 2], True),
        ("1,4,2", [1], True),
        ("1,2,1", [], True),
        ("all", [], True),
        ("1-3", [1], True),
        ("0 1", [0], True),
        ("NoDevFiles", [], False),
        ("GPU-a3,GPU-a1000000-0000-0000-0000-000000000000", [3, 1], False),
        ("GPU-a3,GPU-a,GPU-a1", [3], True),
    ],
)
def test_cuda_visible_devices(nvidia, value, visible, remarked):
    found = detect_gpus({**nvidia("hhhh"), CUDA: value, HIP: "3", ROCR: "3"})
    assert (cards(found), found.hidden, found.known) == (visible, 4 - len(visible), True)
    assert bool(found.problems) == remarked


def test_numbers_follow_cudas_order_where_the_gpus_differ(nvidia):
    env = {**nvidia("thh"), CUDA: "0,2"}
    assert cards(detect_gpus(env)) == [1, 0]
    assert detect_gpus(env).gpus[1].memory_bytes is None
    assert cards(detect_gpus({**env, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})) == [0, 2]
    (problem,) = detect_gpus({**env, "FAKE_CUDA_STATUS": "803"}).problems
    assert "cuInit returned error 803" in problem


def test_lost_and_denied_cards_are_not_counted(nvidia):
    found = detect_gpus(nvidia("phlh"))
    assert cards(found) == [1, 3]
    assert found.problems == ("NVIDIA GPU 2 does not answer: GPU is lost",)


def test_a_driver_that_shows_none_of_its_gpus_is_remarked(nvidia, bare_machine, script):
    env = nvidia("")
    (bare_machine / "nvidia0").touch()
    (bare_machine / "kfd").touch()
    script("rocm/bin/rocminfo", "printf 'Agent 1\n  Device Type: CPU\n*** Done ***\n'")
    of_nvidia, of_amd = detect_gpus(env).problems
    assert "has a device node, but NVML shows none" in of_nvidia
    assert "rocminfo shows no GPU" in of_amd
    assert detect_gpus(env).missing == (of_nvidia,)


def test_another_vendor_does_not_hide_a_lost_gpu(nvidia, amd):
    found = detect_gpus(nvidia("l"))
    assert found.vendor == "amd"
    assert found.problems == found.missing == ("NVIDIA GPU 0 does not answer: GPU is lost",)


def test_mig_instances_stand_for_their_card(nvidia):
    env = nvidia("m")
    (first,) = detect_gpus(env).gpus
    (second,) = detect_gpus({**env, CUDA: "MIG-a0000002"}).gpus
    assert (first.selector[:12], second.selector[:12]) == ("MIG-a0000001", "MIG-a0000002")
    assert (first.architecture, first.memory_bytes) == ("sm_80", 20 << 30)


@pytest.mark.parametrize(("node", "vendor"), [("nvidia0", "NVIDIA"), ("kfd", "AMD")])
def test_a_device_node_alone_gives_no_count(bare_machine, node, vendor):
    (bare_machine / node).touch()
    found = detect_gpus({})
    assert (found.gpus, found.known) == ((), False)
    assert f"signs of an {vendor} GPU" in found.problems[0]
    assert detect_gpus({CUDA: ""}).known
    assert detect_gpus({"NUM_GPUS": "2"}).known


def test_a_broken_driver_gives_no_count(bare_machine, monkeypatch):
    monkeypatch.setenv("FAKE_NVML_STATUS", "18")
    found = detect_gpus({})
    assert not found.known
    assert "version mismatch" in found.problems[0]


@pytest.mark.parametrize(
    ("env", "visible"),
    [
        ({}, "0123"),
        ({ROCR: ""}, ""),
        ({HIP: "", CUDA: "1"}, ""),
        ({ROCR: "3, 1"}, "31"),
        ({HIP: "3, 1"}, "3"),
        ({ROCR: "2,2,1"}, "2"),
        ({HIP: "2,2,1"}, "21"),
        ({ROCR: "gpu-B2,0,GPU-b,1"}, "20"),
        ({HIP: "GPU-b2,0,9,1"}, "20"),
        ({CUDA: "1"}, "1"),
        ({CUDA: "1", HIP: "2"}, "2"),
        ({ROCR: "3,2", HIP: "1"}, "2"),
        ({ROCR: "2,3", CUDA: "2,3"}, ""),
    ],
)
def test_amd_variables_layer(amd, env, visible):
    found = detect_gpus(env)
    assert (selectors(found), found.source) == (list(visible), "rocminfo")


def test_the_next_amd_tool_answers_when_one_fails(bare_machine, script):
    (bare_machine / "kfd").touch()
    script("rocm/bin/rocminfo", "echo 'Unable to open /dev/kfd read-write'; exit 1")
    script("rocm/bin/amd-smi", "echo 'driver not initialized'")
    failed = detect_gpus({})
    assert not failed.known
    assert "Unable to open /dev/kfd" in failed.problems[0]
    assert "printed no JSON" in failed.problems[0]

    script("rocm/bin/rocm-smi", """echo '{"card0": {"GFX Version": "gfx90a"}}'""")
    assert detect_gpus({}).gpus == (Gpu(vendor="amd", selector="0", architecture="gfx90a"),)
    script("rocm/bin/amd-smi", """echo '[{"gpu": 0}, {"gpu": 1}]'""")
    found = detect_gpus({})
    assert (len(found.gpus), found.source, len(found.problems)) == (2, "amd-smi", 1)


def test_num_gpus_0_looks_at_nothing(monkeypatch):
    monkeypatch.setattr(gpus.nvidia, "survey", lambda env: pytest.fail("it probed"))
    assert detect_gpus({"NUM_GPUS": "0"}) == GpuInventory(source="NUM_GPUS")


def test_num_gpus_without_a_tool(bare_machine):
    found = detect_gpus({"NUM_GPUS": " 4 "})
    assert found.gpus == tuple(Gpu(vendor=None, selector=n) for n in "0123")
    assert selectors(detect_gpus({"NUM_GPUS": "3", CUDA: "6,4"})) == ["6", "4", "7"]
    assert detect_gpus({"NUM_GPUS": ""}) == GpuInventory()


def test_num_gpus_never_reaches_a_hidden_gpu(amd):
    assert selectors(detect_gpus({"NUM_GPUS": "1", HIP: "3,2"})) == ["3"]
    found = detect_gpus({"NUM_GPUS": "3", HIP: "3,2"})
    assert selectors(found) == ["3", "2", "4"]
    assert found.problems == ("NUM_GPUS is 3, but rocminfo shows 2 visible",)


@pytest.mark.parametrize("text", ["two", "-1", "1.5", "²", "1025", "9" * 5000], ids=lambda t: t[:4])
def test_num_gpus_nonsense(text):
    with pytest.raises(UsageError, match=r"NUM_GPUS is .* whole number"):
        detect_gpus({"NUM_GPUS": text})


def assert_leases_hold(env):
    visible = detect_gpus(env).gpus
    assert len(visible) == 3
    for lease in (visible[1:], visible[::-1], visible[2:], ()):
        assert detect_gpus(applied(env, visibility_env(lease, env))).gpus == lease


def test_a_child_sees_its_nvidia_lease(nvidia):
    assert_leases_hold({**nvidia("hhhh"), CUDA: "3,1,2"})


def test_a_child_sees_its_amd_lease(amd):
    assert_leases_hold({ROCR: "3,2,1,0", HIP: "1,2,3", CUDA: "0"})


def test_a_child_sees_its_lease_of_undescribed_gpus(bare_machine):
    assert_leases_hold({"NUM_GPUS": "3", CUDA: "5,6,7"})


COUNT_WITH_CUDA = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""


@pytest.mark.gpu
def test_detection_agrees_with_nvidia_smi_and_cuda():
    query = ["--query-gpu=uuid,name,compute_cap,memory.total", "--format=csv,noheader,nounits"]
    smi = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", *query], capture_output=True, text=True
    )
    if not smi or smi.returncode or not smi.stdout.strip():
        pytest.skip("no NVIDIA GPU")
    env = applied(os.environ, {CUDA: None, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    found = detect_gpus(env)
    rows = [line.split(", ") for line in smi.stdout.splitlines()]
    assert [(gpu.selector, gpu.name, gpu.architecture) for gpu in found.gpus] == [
        (uuid, name, f"sm_{capability.replace('.', '')}") for uuid, name, capability, _ in rows
    ]
    assert found.gpus[0].memory_bytes >> 20 == pytest.approx(int(rows[0][3]), abs=1)
    assert probe("cuda_order", env=env)["uuids"] == selectors(found)

    uuid = found.gpus[0].selector
    values = ["", "-1", "0", " 0", "0,", "0,99", "99,0", "0,0", "0x", "all", uuid, uuid[:12]]
    ours, cudas = {}, {}
    for value in [*values, f"{uuid},{uuid}", f"{uuid},99"]:
        child_env = {**env, CUDA: value}
        ours[value] = len(detect_gpus(child_env).gpus)
        counter = [sys.executable, "-c", COUNT_WITH_CUDA]
        cudas[value] = int(subprocess.check_output(counter, env=child_env))
    assert ours == cudas
    assert json.loads(ringcheck("doctor", "--json").stdout)["cuda_driver"]["version"]
