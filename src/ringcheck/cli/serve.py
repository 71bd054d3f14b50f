"""`ringcheck serve`."""

from typing import Annotated

import typer

from ringcheck.cli import options
from ringcheck.cli.settings import Config
from ringcheck.model.errors import UsageError

_MAX_BODY = 64 << 20


def serve(
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to listen on. Beyond loopback, reading needs the token too.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, options.count_option(0, "The port to listen on; 0 takes a free one.", max=65535)
    ] = 8000,
    max_body: Annotated[
        int | None, options.size_option("Refuse larger uploads.  [default: 64M]")
    ] = None,
    config: Config = None,
) -> None:
    """Host the history: a results API for CI runners, and pages for people."""
    try:
        from ringcheck.server.listen import run_server
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the server needs {error.name}; run `pip install 'ringcheck[server]'`"
        ) from None
    run_server(host, port, _MAX_BODY if max_body is None else max_body)
