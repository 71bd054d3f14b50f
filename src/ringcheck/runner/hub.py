"""The line between ringcheck and the processes of one job, apart from the library under test.

Processes connect over TCP with `ranks/link.py`. Both ends prove that they know the job's token,
which travels in the environment only. After that, each message is one line of JSON.
"""

import asyncio
import contextlib
import hmac
import ipaddress
import os
import resource
import secrets
import socket
from collections.abc import AsyncIterator
from pathlib import Path

import psutil

from ringcheck.launch.launchers import Launcher
from ringcheck.model.errors import UsageError
from ringcheck.process.deadline import within

# Speaks on the line for a rank that cannot do so itself.
ESCORT = Path(__file__).parents[1] / "ranks" / "escort.py"
COURIER = ESCORT.with_name("courier.py")

_ADDRESS_SETTING = "RINGCHECK_ADDRESS"
_LOOPBACK = "127.0.0.1"
_HANDSHAKE_SECONDS = 30
_MAX_MESSAGE_BYTES = 16 << 20
_OPEN_FILES = 1 << 17


class Hub:
    """A process is known by its index in the job."""

    def __init__(self, line: str = "RINGCHECK_HUB") -> None:
        """`line` begins the names of its variables, since a job may have two hubs."""
        self._line = line
        self.env: dict[str, str] = {}  # what the job's processes need to find the hub
        self._token = secrets.token_hex(16)
        self._writers: dict[int, asyncio.StreamWriter] = {}
        self._inbox: asyncio.Queue[tuple[int, bytes | None]] = asyncio.Queue()
        self._sessions: set[asyncio.Task[None]] = set()

    async def receive(self) -> tuple[int, bytes | None]:
        """Returns the next message and its sender. None says that the sender's line has closed."""
        return await self._inbox.get()

    def send(self, process: int, message: bytes) -> None:
        writer = self._writers.get(process)
        if writer is not None and not writer.is_closing():
            writer.write(message + b"\n")

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = asyncio.ensure_future(self._serve(reader, writer))
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        process = None
        try:
            process = await within(self._handshake(reader, writer), _HANDSHAKE_SECONDS)
            self._writers.setdefault(process, writer)
            while True:
                self._inbox.put_nowait((process, await reader.readuntil(b"\n")))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.TimeoutError):
            if process is not None:
                self._inbox.put_nowait((process, None))
        finally:
            writer.close()

    async def _handshake(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> int:
        their_nonce, our_nonce = await reader.readexactly(16), secrets.token_bytes(16)
        writer.write(self._proof(b"hub" + their_nonce) + our_nonce)
        proof, index = await reader.readexactly(32), await reader.readexactly(4)
        if not hmac.compare_digest(proof, self._proof(b"rank" + our_nonce + index)):
            raise ValueError("not a process of this job")
        return int.from_bytes(index, "big")

    def _proof(self, challenge: bytes) -> bytes:
        return hmac.digest(self._token.encode(), challenge, "sha256")

    @contextlib.asynccontextmanager
    async def listen(self, launcher: Launcher, *, remote: bool) -> AsyncIterator["Hub"]:
        """Listens on loopback, or on every interface where processes run on other hosts.

        An address that the user has set counts with any launcher, which may know of more hosts.
        """
        chosen = None if launcher.starts_each_rank else os.environ.get(_ADDRESS_SETTING)
        chosen = chosen or (None if remote else _LOOPBACK)
        raise_open_files_limit()
        try:
            server = await asyncio.start_server(
                self._accept,
                sock=socket.create_server((chosen or "", 0)),
                limit=_MAX_MESSAGE_BYTES,
                backlog=4096,
            )
        except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
            why = error.strerror if isinstance(error, OSError) else error
            raise UsageError(
                f"cannot listen for ranks on {chosen or 'this machine'}: {why}; "
                f"set {_ADDRESS_SETTING} to an IPv4 address of this machine"
            ) from None
        self.env = {
            f"{self._line}_ADDRESSES": ",".join([chosen] if chosen else _own_addresses()),
            f"{self._line}_PORT": str(server.sockets[0].getsockname()[1]),
            f"{self._line}_TOKEN": self._token,
            "RINGCHECK_RANK_VARIABLE": launcher.rank_variable,
            "RINGCHECK_SIZE_VARIABLE": launcher.size_variable,
            "RINGCHECK_NODE_VARIABLE": launcher.node_variable or "",
        }
        try:
            yield self
        finally:
            server.close()
            for session in list(self._sessions):
                session.cancel()
            await asyncio.gather(*self._sessions, return_exceptions=True)


def raise_open_files_limit() -> int:
    """Returns the new limit. The usual 1,024 are too few for 128 hosts of 8 GPUs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, _OPEN_FILES)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(soft, wanted)


def _own_addresses() -> list[str]:
    """Returns every address of this machine; a process tries them all at once."""
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    return [
        address.address
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in up
        and address.family == socket.AF_INET
        and not ipaddress.ip_address(address.address).is_link_local
    ]
