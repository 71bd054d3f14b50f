"""Puts the routes behind their guards."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Response

from ringcheck.server import api, pages
from ringcheck.server.access import Access
from ringcheck.server.bodies import answer
from ringcheck.server.errors import handle_errors


def make_app(access: Access, max_body_bytes: int) -> FastAPI:
    # FastAPI's own pages would be open to all, and load their scripts from the internet.
    app = FastAPI(title="ringcheck results", version=version("ringcheck"), openapi_url=None)
    app.state.max_body_bytes = max_body_bytes
    reader, writer = [Depends(access.require_reader)], [Depends(access.require_writer)]
    app.include_router(api.writes, dependencies=writer)
    app.include_router(api.reads, dependencies=reader)
    app.include_router(pages.router, dependencies=reader, include_in_schema=False)

    @app.get("/openapi.json", dependencies=reader, include_in_schema=False)
    def openapi() -> Response:
        description = app.openapi()
        description["components"].setdefault("schemas", {}).update(api.COMPONENTS)
        return answer(description)

    handle_errors(app)
    return app
