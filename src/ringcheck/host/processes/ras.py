"""Asks NCCL's RAS subsystem (2.24 and newer) for the status of a running job."""

import asyncio
import socket
from contextlib import closing

from ringcheck.process.deadline import within

ADDRESS = "127.0.0.1"

_TRIES = 12
_GREETING_SECONDS = 0.5
_GATHER_SECONDS = 2  # that RAS waits for a silent process
_REPORT_SECONDS = 20


def free_port() -> int:
    with socket.create_server((ADDRESS, 0)) as probe:
        return int(probe.getsockname()[1])


async def ask_status(port: int) -> str | None:
    """The report, or None if nothing answers.

    All processes of a host share the port, so a connection may go to the very one that is stuck.
    """
    for _ in range(_TRIES):
        try:
            reader, writer = await within(asyncio.open_connection(ADDRESS, port), _GREETING_SECONDS)
            with closing(writer):
                writer.write(f"timeout {_GATHER_SECONDS}\n".encode())
                await within(reader.readline(), _GREETING_SECONDS)
                writer.write(b"verbose status\n")
                return (await within(reader.read(), _REPORT_SECONDS)).decode(errors="replace")
        except asyncio.TimeoutError:
            continue
        except OSError:
            break
    return None
