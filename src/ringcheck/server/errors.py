"""Turns errors into answers: a page for a person in a browser, and JSON for everyone else."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ringcheck.server.bodies import answer
from ringcheck.server.pages import error_page
from ringcheck.store.database import StoreError
from ringcheck.store.runs import NoSuchRun


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        detail = error.detail
        if detail == HTTPStatus.NOT_FOUND.phrase:  # the router's own
            detail = f"there is no page at {request.url.path}"
        page = _page(request, error.status_code, detail, error.headers)
        return page or await http_exception_handler(request, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (f"the address has a wrong {e['loc'][-1]}: {e['msg']}" for e in error.errors())
        page = _page(request, 422, "; ".join(faults))
        return page or await request_validation_exception_handler(request, error)

    @app.exception_handler(NoSuchRun)
    def not_found(request: Request, error: NoSuchRun) -> Response:
        detail = f"this server has no run {request.path_params.get('id')}; it may have been pruned"
        return _page(request, 404, detail) or answer({"detail": str(error)}, 404)

    @app.exception_handler(StoreError)
    def unavailable(request: Request, error: StoreError) -> Response:
        logging.getLogger("uvicorn.error").error("%s", error)
        detail = "the history is out of use; the server's log says why"
        return _page(request, 503, detail) or answer({"detail": detail}, 503)


def _page(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response | None:
    """Returns None for a program, and for any path of the API."""
    is_api = request.url.path.startswith(("/api/", "/openapi.json"))
    if is_api or "text/html" not in request.headers.get("accept", ""):
        return None
    depth = request.scope["raw_path"].partition(b"?")[0].count(b"/") - 1
    return error_page(status, detail, "../" * depth or "./", headers)
