"""Who may read and who may write."""

import base64
import hmac
import ipaddress
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ringcheck.model.errors import UsageError
from ringcheck.model.store.results_api import KEY_VARIABLE
from ringcheck.store.home import ringcheck_home

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def find_token() -> tuple[str, str]:
    """The token and where it is kept. Without one, a new one goes in a file of the home."""
    token, source = os.environ.get(KEY_VARIABLE, "").strip(), f"${KEY_VARIABLE}"
    if not token:
        path = ringcheck_home() / "server-token"
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
            path.write_text(secrets.token_urlsafe(32) + "\n")
        token, source = path.read_text("utf-8-sig", "replace").strip(), str(path)
    if not (token and token.isascii() and token.isprintable()):
        raise UsageError(f"{source} must hold one line of printable ASCII")
    return token, source


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    open_to_read: bool  # it listens on loopback

    async def require_writer(self, bearer: _Bearer) -> None:
        """Never a password: a browser would send that along with another site's request."""
        if not (bearer and self._is_token(bearer.credentials.encode())):
            raise HTTPException(
                401, f"give the server's token in ${KEY_VARIABLE}", {"WWW-Authenticate": "Bearer"}
            )

    async def require_reader(self, request: Request, bearer: _Bearer) -> None:
        if self.open_to_read and _is_from_this_host(request):
            return
        if not self._is_token(bearer.credentials.encode() if bearer else _password(request)):
            raise HTTPException(
                401,
                f"give the server's token in ${KEY_VARIABLE}, or as a browser's password",
                {"WWW-Authenticate": 'Basic realm="ringcheck"'},
            )

    def _is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self.token.encode())


def _is_from_this_host(request: Request) -> bool:
    """A proxy, or a web page whose name resolves to loopback, connects from here but is not."""
    if any(name in request.headers for name in _PROXY_HEADERS):
        return False
    try:
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _password(request: Request) -> bytes:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
