"""HTTP requests that end in bounded time, and whose errors show no more of a URL than its host."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timezone
from email.utils import parsedate_to_datetime
from functools import partial
from importlib.metadata import version
from urllib.parse import unquote, urlsplit

import httpx

from ringcheck.model.errors import DeliveryError
from ringcheck.publish.delivery import quote_answer

_MAX_ANSWER_BYTES = 256 << 20
_FIRST_PAUSE_SECONDS = 0.5  # doubles, unless the server says how long to wait
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


@dataclass(frozen=True)
class Patience:
    attempts: int = 3
    answer_seconds: float = 10  # of silence from the server
    total_seconds: float = 60


class _TryAgain(DeliveryError):
    def __init__(self, message: str, status: int | None = None, pause: float | None = None) -> None:
        super().__init__(message, status)
        self.pause = pause


def host_of(url: str) -> str:
    """The part of a URL that may be shown."""
    return urlsplit(url).hostname or "the server"


def send(
    method: str,
    url: str,
    *,
    json: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    params: Mapping[str, str | int] | None = None,
    patience: Patience | None = None,
    repeatable: bool = False,
) -> bytes:
    """Returns the body of a 2xx answer, and raises DeliveryError for any other or a redirect.

    A request that may have arrived, but got no answer, goes again only if it is `repeatable`.
    """
    patience = patience or Patience()
    deadline = time.monotonic() + patience.total_seconds
    own = {"User-Agent": f"ringcheck/{version('ringcheck')}"}
    if json is not None:
        own["Content-Type"] = "application/json"
    try:
        parts = urlsplit(url)
        secrets = [parts.path, parts.query, parts.password or "", *(headers or {}).values()]
        with httpx.Client(timeout=patience.answer_seconds, headers=own) as client:
            request = client.build_request(
                method, url, content=json, headers=headers, params=params
            )
            secrets += list(map(unquote, secrets))
            attempt = partial(_attempt, client, request, secrets, deadline, repeatable)
            return _persist(attempt, patience, deadline)
    except DeliveryError as error:
        raise DeliveryError(f"{host_of(url)} {error}", error.status) from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError, ImportError) as error:
        # The text of these may quote the URL or a header.
        raise DeliveryError(
            f"no request could be made ({type(error).__name__}); check the URL, the key, "
            "and the variables for proxies and certificates"
        ) from None


def _persist(request: Callable[[], bytes], patience: Patience, deadline: float) -> bytes:
    attempt = 1
    while True:
        try:
            return request()
        except _TryAgain as error:
            usual = _FIRST_PAUSE_SECONDS * 2 ** (attempt - 1)
            pause = usual if error.pause is None else error.pause
            if attempt == patience.attempts:
                raise DeliveryError(f"{error} ({attempt} tries)", error.status) from None
            if time.monotonic() + pause > deadline:
                raise DeliveryError(
                    f"{error} (no time to wait {pause:.0f} s)", error.status
                ) from None
        time.sleep(pause)
        attempt += 1


def _attempt(
    client: httpx.Client,
    request: httpx.Request,
    secrets: list[str],
    deadline: float,
    repeatable: bool,
) -> bytes:
    try:
        response = client.send(request, stream=True)
        body = _read(response, deadline)
    except httpx.ConnectTimeout:
        raise _TryAgain(f"was not reached in {client.timeout.connect:g} s") from None
    except httpx.TimeoutException:
        raise DeliveryError(f"gave no answer in {client.timeout.read:g} s") from None
    except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
        why = quote_answer(str(error).encode(), secrets)
        if isinstance(error, httpx.ConnectError):
            raise _TryAgain(f"was not reached: {why}") from None
        kind = _TryAgain if repeatable else DeliveryError
        raise kind(f"closed the connection, perhaps after taking the request: {why}") from None
    if response.is_success:
        if _WEB_PAGE.match(body):
            raise DeliveryError("answered with a web page, as a login does")
        return body
    status, said = response.status_code, quote_answer(body, secrets)
    message = f"answered {status}" + (f": {said}" if said and not response.is_redirect else "")
    if status in _WORTH_RETRYING:
        raise _TryAgain(message, status, _retry_after(response.headers.get("Retry-After", "")))
    raise DeliveryError(message, status)


def _read(response: httpx.Response, deadline: float) -> bytes:
    body = bytearray()
    try:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                raise DeliveryError("sent an answer that did not end")
    finally:
        response.close()
    return bytes(body)


def _retry_after(header: str) -> float | None:
    """The header gives seconds or a date."""
    if header.isdecimal():
        return float(header)
    try:
        date = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return max(date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp() - time.time(), 0)
