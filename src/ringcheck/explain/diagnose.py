"""Why a launch failed, from its logs."""

from collections.abc import Iterable
from pathlib import Path

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.formats.stream import TextStream
from ringcheck.model.errors import UsageError
from ringcheck.model.run.findings import Evidence, Finding


def diagnose(paths: Iterable[Path], *, passed: bool = False) -> list[Finding]:
    """The known messages in the logs of one launch, the likely root cause first.

    Where the launch `passed`, what it survived is only a warning. A log that cannot be read is a
    warning too, so that it never hides the failure itself.
    """
    diagnosis = Diagnosis()
    unread = []
    for path in paths:
        name = str(path)
        try:
            with path.open("rb") as file:
                for block in TextStream(file, name):
                    diagnosis.feed_block(name, block)
        except (OSError, UsageError) as error:
            reason = getattr(error, "strerror", None) or error
            unread.append(
                Finding.of(
                    "unreadable_file",
                    f"a log cannot be read: {reason}",
                    severity="warning",
                    evidence=Evidence(name),
                )
            )
    return diagnosis.findings(passed=passed) + unread
