"""Asks the results server, or else the local history, which failures of a run are new."""

from contextlib import suppress

from msgspec.structs import replace

from ringcheck.cli.publish_options import PublishFlags
from ringcheck.cli.senders import results_api
from ringcheck.host.checkout import target_branch
from ringcheck.model.errors import DeliveryError
from ringcheck.model.run.cases import FAILING, Case
from ringcheck.model.run.events import Event, TestsCompared
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.history import FailureQuery
from ringcheck.store.database import StoreError
from ringcheck.store.failures import date_failures


def look_up_failures(result: RunResult, flags: PublishFlags) -> list[Event]:
    """No verdict depends on the answer, and storing or uploading the run warns of any trouble."""
    failed = tuple(
        Case(id=case.id, suite=case.suite, status=case.status, seconds=case.seconds)
        for case in result.cases
        if case.status in FAILING
    )
    if not failed:
        return []
    run = replace(result.run, command_line="", settings={})
    branch, changes = target_branch() or run.branch, None
    if api := results_api(flags):
        with suppress(DeliveryError):
            changes = api.date_failures(FailureQuery(run=run, cases=failed, branch=branch))
    with suppress(StoreError):
        changes = changes or date_failures(run, failed, branch)
    return [TestsCompared(changes=changes)] if changes else []
