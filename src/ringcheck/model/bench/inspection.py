"""What a process of the built-in engine is asked about its host, once all rows are measured."""

from msgspec import Struct

from ringcheck.model.launch.machine import Vendor
from ringcheck.model.launch.topology import Topology


class Inspect(Struct, frozen=True, tag=True, kw_only=True):
    vendor: Vendor | None  # None to leave the GPUs out
    bus_ids: tuple[str, ...]
    with_ports: bool


class Inspected(Struct, frozen=True, tag=True):
    topology: Topology | None = None  # None if it could not be read in time
    tcp_bytes: int = 0
