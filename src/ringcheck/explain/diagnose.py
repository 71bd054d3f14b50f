"""Why a launch failed, from its logs."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ringcheck.analysis.jobs.cause import diagnose_job
from ringcheck.analysis.jobs.clues import Clues
from ringcheck.explain.clues import ClueReader
from ringcheck.formats.jobs.printers import who_printed
from ringcheck.formats.stream import TextStream
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.findings import Evidence, Finding


def diagnose(
    paths: Iterable[Path], *, passed: bool = False, sift: Callable[[Block], Block] | None = None
) -> list[Finding]:
    """What the logs of one launch show, the cause first, as `explain` would give it.

    Where the launch `passed`, what it survived is only a warning. A log that cannot be read is a
    warning too, so that it never hides the failure itself. `sift` can take lines out.
    """
    clues, unread = [], []
    for path in paths:
        name = str(path)
        try:
            with path.open("rb") as file:
                blocks = TextStream(file, name)
                clues.append(_read(name, map(sift, blocks) if sift else blocks))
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
    return diagnose_job(clues, who_printed, failed=not passed, ended=passed) + unread


def _read(path: str, blocks: Iterable[Block]) -> Clues:
    clues = Clues(path)
    reader = ClueReader(clues)
    for block in blocks:
        clues.messages.feed_block(path, block)
        reader.feed_block(block)
    reader.finish()
    return clues
