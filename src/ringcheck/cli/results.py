"""From --results-url and the variables that go with it to a client of that server."""

import os
from typing import TYPE_CHECKING

import typer

from ringcheck.cli.publish_options import RESULTS_VARIABLE, PublishFlags, url
from ringcheck.model.errors import UsageError
from ringcheck.model.results_api import KEY_VARIABLE
from ringcheck.publish.delivery import Sender

if TYPE_CHECKING:
    from ringcheck.publish.results_api import ResultsApi

_FALLBACK_VARIABLE = "BENCHMARK_DB_FALLBACK_URL"


def results_api(flags: PublishFlags) -> "ResultsApi | None":
    if not flags.results_url:
        return None
    from ringcheck.publish.results_api import ResultsApi

    try:
        fallback = url(os.environ.get(_FALLBACK_VARIABLE, ""))
    except typer.BadParameter as error:
        raise UsageError(f"${_FALLBACK_VARIABLE}: {error.message}") from None
    urls = tuple(dict.fromkeys(filter(None, (flags.results_url, fallback))))
    return ResultsApi(urls, os.environ.get(KEY_VARIABLE, "").strip() or None)


def uploaders(flags: PublishFlags) -> list[Sender]:
    api = results_api(flags)
    if api is None:
        return []
    from ringcheck.publish.results_upload import ResultsUploader

    # A test that prints its environment would record them.
    for name in (RESULTS_VARIABLE, _FALLBACK_VARIABLE, KEY_VARIABLE):
        os.environ.pop(name, None)
    return [ResultsUploader(api)]
