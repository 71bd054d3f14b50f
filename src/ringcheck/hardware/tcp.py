"""How much this process has moved through TCP, which shows a transport without any logging."""

import socket
import struct
from contextlib import suppress
from pathlib import Path

# tcpi_bytes_acked and tcpi_bytes_received of Linux's struct tcp_info.
_BYTE_COUNTS = struct.Struct("=120xQQ")


def tcp_bytes() -> int:
    """Returns the bytes sent and received on the connections that are still open."""
    total = 0
    for entry in Path("/proc/self/fd").iterdir():
        # It may have been closed by now, or be a socket of another kind.
        with suppress(OSError, struct.error):
            if entry.is_socket():
                with socket.fromfd(int(entry.name), socket.AF_INET, socket.SOCK_STREAM) as copy:
                    info = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTE_COUNTS.size)
                total += sum(_BYTE_COUNTS.unpack(info))
    return total
