"""`ringcheck publish`."""

from pathlib import Path
from typing import Annotated

import typer

from ringcheck.cli.groups import with_groups
from ringcheck.cli.publish_options import PublishFlags
from ringcheck.cli.settings import Config
from ringcheck.model.errors import UsageError


@with_groups
def publish(
    *,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run directory.")],
    to: PublishFlags,
    config: Config = None,
) -> None:
    """Send a finished run to chat, mail, a results server or GitHub Actions."""
    from ringcheck.cli.senders import deliver, make_senders
    from ringcheck.formats.record import load_run

    directory = run.expanduser()
    result = load_run(directory)
    senders = make_senders(to)
    if not senders:
        raise UsageError(
            "nowhere to send it; give --notify-webhook, --notify-email or --results-url"
        )
    deliver(senders, result, directory)
