"""The one log that pipelines expect of `shmem` and `torch`."""

import shutil
from collections.abc import Callable
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.run import events
from ringcheck.model.run.ledger import Ledger, Listener
from ringcheck.model.run.result import RunResult
from ringcheck.report.progress import Display


class JoinedLog:
    """The log of each launch as it ends, and then what `conclude` says of the run."""

    def __init__(self, path: Path, option: str, conclude: Callable[[RunResult], str]) -> None:
        """Make it before anything can be refused: an earlier verdict must not pass for this one."""
        self.result: RunResult | None = None  # once the run has ended
        self._path = path
        self._conclude = conclude
        self._job_logs: dict[int, str] = {}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"")
        except OSError as error:
            raise UsageError(
                f"cannot write to {path}: {error.strerror}; choose another {option}"
            ) from None

    def write(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(text)

    def attach(self, display: Display) -> Listener:
        """The listener that keeps this log."""

        def listen(event: events.Event, ledger: Ledger) -> None:
            match event:
                case events.JobStarted(job=job, log=log):
                    self._job_logs[job] = log
                case events.JobEnded(job=job):
                    path = display.directory / self._job_logs.pop(job)
                    with path.open("rb") as source, self._path.open("ab") as joined:
                        shutil.copyfileobj(source, joined)
                        joined.write(b"\n")
                case events.RunEnded():
                    self.result = ledger.result()
                    self.write(self._conclude(self.result))

        return listen
