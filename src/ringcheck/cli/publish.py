"""`ringcheck publish`."""

from typing import Annotated

import typer

from ringcheck.cli.groups import with_groups
from ringcheck.cli.publish_options import PublishFlags
from ringcheck.cli.settings import Config
from ringcheck.model.errors import UsageError
from ringcheck.model.units import counted


@with_groups
def publish(
    *,
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run or logs. Without one, send queued uploads."),
    ] = None,
    to: PublishFlags,
    config: Config = None,
) -> None:
    """Send a finished run to chat, mail, a results server, a pull request or GitHub Actions."""
    if run is None:
        _send_queue(to)
        return
    from ringcheck.cli.senders import NOWHERE, deliver, make_senders
    from ringcheck.results.combine import load_result

    stored = load_result(run)
    senders = make_senders(to)
    if not senders:
        raise UsageError(NOWHERE)
    deliver(senders, stored.result, stored.directory, to.require_delivery)


def _send_queue(to: PublishFlags) -> None:
    from ringcheck.cli.senders import attempt_all, results_api
    from ringcheck.publish.results_upload import ResultsUploader

    api = results_api(to)
    if api is None:
        raise UsageError("name a run directory, or give --results-url to send the queued uploads")
    uploader = ResultsUploader(api)

    def send() -> str:
        return f"uploaded {counted(uploader.send_queue(wait=to.require_delivery), 'queued run')}"

    attempt_all([send], to.require_delivery)
