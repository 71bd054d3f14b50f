"""JSON in and out through msgspec, and its description in OpenAPI."""

from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from ringcheck.model.units import format_size

_T = TypeVar("_T")
_REFERENCE = "#/components/schemas/{name}"


async def read_body(request: Request) -> bytes:
    limit: int = request.app.state.max_body_bytes
    too_large = HTTPException(413, f"the body is over {format_size(limit)}; see --max-body")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body did not arrive whole") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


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
