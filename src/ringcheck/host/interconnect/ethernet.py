"""The network interfaces that sockets and RoCE use."""

from msgspec import Struct

from ringcheck.hardware.kernel_files import at, entries, read, read_number


class Interface(Struct, frozen=True, kw_only=True):
    name: str
    state: str | None  # up, down, ...
    gbit_per_s: float | None
    mtu: int | None


def read_interfaces() -> tuple[Interface, ...]:
    """Returns those that are hardware."""
    return tuple(
        Interface(
            name=folder.name,
            state=read(folder / "operstate"),
            gbit_per_s=(read_number(folder / "speed") or 0) / 1000 or None,
            mtu=int(read_number(folder / "mtu") or 0) or None,
        )
        for folder in entries(at("/sys/class/net"))
        if (folder / "device").exists()
    )
