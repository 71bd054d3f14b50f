"""Opens the port, says where it is, and serves until a signal."""

import ipaddress
import socket
import sys

import uvicorn

from ringcheck.model.errors import UsageError
from ringcheck.server.access import Access, find_token
from ringcheck.server.app import make_app
from ringcheck.store.history import HISTORY

_GRACE_SECONDS = 10


def run_server(host: str, port: int, max_body_bytes: int) -> None:
    HISTORY.prepare()  # now, so that a home that is out of use is said at once
    token, source = find_token()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise UsageError(
            f"cannot listen on {host!r}, port {port}: {getattr(error, 'strerror', error)}; "
            "choose another --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    access = Access(token, open_to_read=ipaddress.ip_address(address).is_loopback)
    needs = "writing needs" if access.open_to_read else "reading and writing need"
    print(f"serving {HISTORY.path}; {needs} the token in {source}", file=sys.stderr)
    print(f"http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
    config = uvicorn.Config(
        make_app(access, max_body_bytes),
        log_level="warning",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])
