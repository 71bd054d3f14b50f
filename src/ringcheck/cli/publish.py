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
    """Send a finished run to chat, mail, a results server or GitHub Actions."""
    if run is None:
        _send_queue(to)
        return
    from ringcheck.cli.senders import deliver, make_senders
    from ringcheck.results.combine import load_result

    stored = load_result(run)
    senders = make_senders(to)
    if not senders:
        raise UsageError(
            "nowhere to send it; give --notify-webhook, --notify-email or --results-url"
        )
    deliver(senders, stored.result, stored.directory)


def _send_queue(to: PublishFlags) -> None:
    from ringcheck.cli.senders import attempt, results_api
    from ringcheck.publish.results_upload import ResultsUploader

    api = results_api(to)
    if api is None:
        raise UsageError("name a run directory, or give --results-url to send the queued uploads")
    attempt(lambda: f"uploaded {counted(ResultsUploader(api).send_queue(), 'queued run')}")
