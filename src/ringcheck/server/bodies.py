"""JSON in and out through msgspec, and its description in OpenAPI."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from ringcheck.model.units import format_size
from ringcheck.store.database import StoreError
from ringcheck.store.home import ringcheck_home

_T = TypeVar("_T")
_REFERENCE = "#/components/schemas/{name}"
_MAX_SMALL_BYTES = 256 << 10

# Decoding takes five times a body's size. Each thread would also keep that memory for itself.
_LARGE_BODIES = ThreadPoolExecutor(1)


async def with_body(request: Request, use: Callable[[bytes], _T]) -> _T:
    """Calls `use` with the request's body, in a thread. Large bodies wait on disk for their turn.

    A body takes its turn only once it has arrived, so a slow client holds up no other.
    """
    limit: int = request.app.state.max_body_bytes
    too_large = HTTPException(413, f"the body is over {format_size(limit)}; see --max-body")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    # Not in $TMPDIR, which may itself be memory.
    with SpooledTemporaryFile(_MAX_SMALL_BYTES, dir=str(ringcheck_home())) as file:
        try:
            async for chunk in request.stream():
                if file.tell() + len(chunk) > limit:
                    raise too_large
                file.write(chunk)
            executor = _LARGE_BODIES if file.tell() > _MAX_SMALL_BYTES else None
            file.seek(0)
        except ClientDisconnect:
            raise HTTPException(400, "the body did not arrive whole") from None
        except OSError as error:
            raise StoreError(f"{ringcheck_home()}: {error.strerror}") from None
        return await asyncio.get_running_loop().run_in_executor(
            executor, lambda: use(file.read().removeprefix(b"\xef\xbb\xbf"))
        )


def decode(body: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, f"the body is not JSON in UTF-8: {error}") from None


def answer(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def describe(schemas: dict[Any, Any], *, takes: Any = None, gives: Any) -> dict[str, Any]:
    """What FastAPI cannot see of a route. `schemas` is from `make_schemas`."""

    def content(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[kind]}}}

    extra: dict[str, Any] = {"responses": {"200": content(gives)}}
    if takes is not None:
        extra["requestBody"] = {"required": True, **content(takes)}
    return extra


def make_schemas(*kinds: Any) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The schema of each type, and the components that they refer to."""
    schemas, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    return dict(zip(kinds, schemas, strict=True)), components
