"""How the GPUs and RDMA ports of a host are wired. Unknown is None."""

from typing import Literal

from msgspec import Struct

SWITCH = "switch"  # stands for all the NVSwitches of a host

Cpu = Literal["amd", "arm", "power", "broadwell", "skylake", "sapphire_rapids", "emerald_rapids"]


class PciLink(Struct, frozen=True):
    gt_per_s: float
    lanes: int


class PciDevice(Struct, frozen=True, kw_only=True):
    bus_id: str
    above: tuple[str, ...] = ()  # its root complex, then each bridge down to it
    numa_node: int | None = None
    link: PciLink | None = None  # what the slowest link on its way to the CPU is built for
    lanes_lost: tuple[int, int] | None = None  # in use and built, where a link has come up narrow


class WiredGpu(Struct, frozen=True, kw_only=True):
    pci: PciDevice
    architecture: str | None = None  # sm_90, gfx942
    links: dict[str, int] = {}  # working NVLink or xGMI links, by the peer's bus id or SWITCH


class RdmaPort(Struct, frozen=True, kw_only=True):
    name: str  # mlx5_0:1, as in NCCL_IB_HCA
    state: str | None  # ACTIVE, DOWN, INIT, ...
    link_layer: str | None = None
    gbit_per_s: float | None = None
    firmware: str | None = None
    accessible: bool = True  # whether this user may open its device file
    pci: PciDevice | None = None  # None for one that software emulates

    @property
    def is_active(self) -> bool:
        return self.state == "ACTIVE"


class Topology(Struct, frozen=True, kw_only=True):
    cpu: Cpu | None = None
    gpus: tuple[WiredGpu, ...] = ()
    rdma_ports: tuple[RdmaPort, ...] = ()
