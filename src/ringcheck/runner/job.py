"""One launch: what to start, and the handle on it while it runs."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ringcheck.host.limits.ulimits import FILE_LIMIT_SIGNS, FILE_LIMIT_STATUSES, ulimits_in_force
from ringcheck.library.inject.injection import Injection
from ringcheck.library.prove.proof import Proof
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.process.child import Child, OutputHandler
from ringcheck.process.deadline import within
from ringcheck.results.layout import STACKS_FILE
from ringcheck.runner.log import JobLog
from ringcheck.runner.reach import Reach

if TYPE_CHECKING:
    from ringcheck.runner.couriers import Couriers

_QUOTED_LINES, _QUOTED_BYTES = 8, 2000
_MAX_STACKS = 24 << 10  # characters


@dataclass(frozen=True)
class Job:
    name: str
    commands: Sequence[Command]  # several where ringcheck itself starts each rank
    suite: str | None = None
    cases: tuple[str, ...] = ()
    worker: int = 0
    reproduce: str | None = None  # for commands that cannot run without ringcheck
    injection: Injection | None = None  # its own library; the plan then judges `Launch.proof`
    reach: Reach | None = None  # if its processes may run on other hosts
    launcher: str | None = None  # through which the ranks' output reaches the log

    def log_header(self) -> str:
        lines = [command.shell_line() for command in self.commands]
        if self.reproduce is not None:
            lines = [self.reproduce, *("# " + line.replace("\n", "\n# ") for line in lines)]
        return "\n".join(lines) + "\n\n"


class Launch:
    """A started job. `Runner.launch` makes it, and ends it when its block is left."""

    def __init__(
        self, id: int, log: JobLog, folder: Path | None, on_output: OutputHandler | None
    ) -> None:
        self.id = id
        self.log_path = log.path
        self.folder = folder  # for its own files, if it asked for one
        self.children: list[Child] = []  # one for each command
        self.proof: Proof | None = None  # of a suite's job on a named library, once it has ended
        self.couriers: Couriers | None = None  # of a job that may leave this machine
        self._log = log
        self._on_output = on_output
        self._beginning = b""
        self._file_limit = ulimits_in_force().get("-f")
        self._met_file_limit = False

    @property
    def status(self) -> int | None:
        """The first exit status that is not 0. Negative for a signal, None if unknown."""
        statuses = [child.status for child in self.children] or [None]
        return next((status for status in statuses if status != 0), 0)

    def first_lines(self) -> str | None:
        """Returns the start of its output, where a launcher or a loader says why it gave up."""
        lines = self._beginning.decode(errors="replace").splitlines()
        return "\n".join([line for line in lines if line.strip("-= \0")][:_QUOTED_LINES]) or None

    def saved_stacks(self) -> str | None:
        """Returns the stacks that were saved when it hung, as far as a record has room for them."""
        if self.folder is None:
            return None
        try:
            text = (self.folder / STACKS_FILE).read_text(errors="replace")
        except OSError:
            return None
        if len(text) <= _MAX_STACKS:
            return text
        return text[:_MAX_STACKS].rpartition("\n")[0] + f"\n[the rest is in {STACKS_FILE}]\n"

    async def start(self, command: Command) -> None:
        self.children.append(await Child.start(command, self.add_output))

    async def wait(self, timeout: float | None = None) -> bool:
        """Returns whether all commands ended in time. If not, they can still be examined."""
        if timeout is None:  # it runs twice for each launch, and tasks are dear
            await self._wait_for_all()
            return True
        try:
            await within(self._wait_for_all(), timeout)
        except asyncio.TimeoutError:
            return False
        return True

    async def fetch_files(self) -> None:
        """Brings what it has written on other hosts so far. All has come once it has ended."""
        if self.couriers:
            await self.couriers.fetch_files()

    def ask_to_stop(self) -> None:
        for child in self.children:
            child.ask_to_stop()

    async def stop(self) -> None:
        """Ends the job. Refuses the run if `ulimit -f` made it fail: the work is not to blame."""
        try:
            await self.fetch_files()
        finally:
            self.ask_to_stop()
        await self.wait()
        for child in self.children:
            self.note_exit(child.status)
        if self.status != 0 and self._met_file_limit and self._file_limit:
            raise UsageError(
                f"{self._file_limit}, shared memory included, and that ended the launch "
                f"(see {self.log_path}); raise it"
            )

    def note_exit(self, status: int | None) -> None:
        """Takes the exit status of one of its processes."""
        self._met_file_limit |= status in FILE_LIMIT_STATUSES

    def add_output(self, chunk: bytes) -> None:
        if self._file_limit and FILE_LIMIT_SIGNS.search(chunk):
            self._met_file_limit = True
        self._log.write(chunk)
        self._beginning += chunk[: _QUOTED_BYTES - len(self._beginning)]
        if self._on_output is not None:
            self._on_output(chunk)

    async def _wait_for_all(self) -> None:
        waits = [child.wait() for child in self.children]
        await (waits[0] if len(waits) == 1 else asyncio.gather(*waits))
