"""`python -I -S witness ORDERS REPORTS COMMAND...`, on the host of the rank.

It needs only the standard library. `library/inject` writes the orders, and `library/prove`
reads the report. The command's streams, signals and exit status pass through.
"""

import hashlib
import json
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from ringcheck.model.launch.kpack import KernelSource
    from ringcheck.ranks.witness import family, loader_log
else:  # run as a folder, without ringcheck on the path
    import family
    import loader_log

_POLL_SECONDS = 0.1
_POLLS_PER_SURVEY, _POLLS_PER_THOROUGH_SURVEY = 2, 10
_GRACE_SECONDS = 2.0  # less than the warden's, which leaves time to report
_ENDING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_PASSED_ON = {*_ENDING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_HOST = os.environ.get("SLURMD_NODENAME") or os.uname().nodename


class _Witness:
    def __init__(self, orders: dict[str, Any], reports: Path, scratch: Path) -> None:
        self._orders = orders
        self._reports = reports
        self._scratch = scratch
        self._env = loader_log.environment_of(os.getpid())  # Python may add LC_CTYPE to its own
        self._rank = loader_log.rank_in(self._env, orders["rank_variables"]) or 0
        (scratch / "logs").mkdir()
        self._logs = loader_log.LoaderLogs(
            scratch / "logs", orders["prefixes"], orders["file_name"], orders["rank_variables"]
        )
        # The loader adds a dot and the pid.
        self._debug = {"LD_DEBUG": loader_log.DEBUG_TOPICS, "LD_DEBUG_OUTPUT": f"{scratch}/logs/of"}
        self._family = family.Family()
        self._mapped: dict[str, int] = {}  # each copy that a survey saw, and in which process
        self._unwatched: dict[str, int] = {}  # those in a process without our variables
        self._kernels = _kernel_source(*orders["kernels"]) if orders["kernels"] else None
        self._archives: set[Path] = set()  # that a process had open, as the HIP runtime keeps them
        self._name = f"{_HOST}.{os.getpid()}.{scratch.name}"

    def run(self, argv: list[str]) -> int:
        """The command's exit status, negative for a signal."""
        if program := shutil.which(argv[0]):  # a static one has no loader to tell of it
            self._logs.programs.add(os.path.realpath(program))
        self._report(final=False)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        pid = os.posix_spawnp(
            argv[0],
            argv,
            self._command_env(),
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these
        )
        status = self._follow(pid)
        self._logs.read(also_ended=True)
        self._report(final=True)
        return status

    def _follow(self, pid: int) -> int:
        deadline, reported, polls = float("inf"), 0, count(1)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            received = signal.sigtimedwait({*_PASSED_ON, signal.SIGCHLD}, _POLL_SECONDS)
            # What the command sends to its own process group has reached it already.
            if (
                received
                and received.si_signo in _PASSED_ON
                and received.si_pid not in self._family.members()
            ):
                os.kill(pid, received.si_signo)
                if received.si_signo in _ENDING:
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            poll = next(polls)
            thorough = poll % _POLLS_PER_THOROUGH_SURVEY == 0
            self._logs.read(also_ended=thorough)
            if poll % _POLLS_PER_SURVEY == 0:
                self._survey(thorough)
            if reported != (known := sum(map(len, self._logs.bindings.values()))):
                reported = known
                self._report(final=False)  # a launcher may kill us without warning
        return os.waitstatus_to_exitcode(ended[1])

    def _survey(self, thorough: bool) -> None:
        for pid in self._family.members():
            with suppress(OSError):
                self._logs.programs.add(str(Path(f"/proc/{pid}/exe").readlink()))
                if self._kernels:  # the runtime opens all that it finds, and asks them in turn
                    files = (f for f in reversed(family.open_files(pid)) if f.suffix == ".kpack")
                    self._archives.update({file.name: file for file in files}.values())
                watched = self._debug.items() <= loader_log.environment_of(pid).items()
                if watched and not thorough:  # it would have to close the loader's file
                    continue
                copies = dict.fromkeys(family.mapped_files(pid, self._orders["file_name"]), pid)
                self._mapped |= copies
                # With several, it may only have overwritten its variables with a new title.
                if not watched and len(copies) == 1:
                    self._unwatched |= copies

    def _command_env(self) -> dict[str, str]:
        env = {**self._env, **self._orders["set"]}
        for name, entries in (self._orders["prepend"] | self._orders["options"]).items():
            if entries:
                env[name] = ":".join(filter(None, [*map(self._listable, entries), env.get(name)]))
        return {**env, **self._debug}

    def _listable(self, entry: str) -> str:
        """Lists of paths have no quoting. A link to the folder keeps $ORIGIN right."""
        if not set(entry) & set(" :;"):
            return entry
        path = Path(entry)
        folder = path if path.is_dir() else path.parent
        link = Path(tempfile.mkdtemp(dir=self._scratch), "link")
        link.symlink_to(folder)
        return str(link / path.relative_to(folder))

    def _report(self, *, final: bool) -> None:
        logs = self._logs
        callees = {callee for bindings in logs.bindings.values() for _, callee, _ in bindings}
        unlogged = {path: pid for path, pid in self._mapped.items() if path not in logs.loaded}
        unwatched = self._unwatched | unlogged
        archives = {callee: self._archives_of(Path(callee)) for callee in callees}
        files = {*callees, *unwatched, *(path for paths in archives.values() for path in paths)}
        report = {
            "host": _HOST,
            "rank": self._rank,
            "processes": [
                {"pid": pid, "rank": logs.ranks[pid], "bindings": sorted(bindings)}
                for pid, bindings in logs.bindings.items()
            ],
            "programs": sorted(logs.programs),
            "loaded": sorted(logs.loaded),
            "unwatched": unwatched,
            "archives": archives,
            # Not before the end, when it cannot disturb a measurement.
            "sha256": {path: self._sha256(Path(path)) for path in files} if final else {},
        }
        self._write(self._reports / f"{self._name}.json", json.dumps(report))

    def _archives_of(self, library: Path) -> list[str]:
        """Returns the kernel archives that the runtime would search, and those that it opened."""
        if self._kernels is None:
            return []
        searched = self._kernels.searched(library, {**self._env, **self._orders["set"]})
        return sorted(map(str, {*searched, *filter(self._kernels.is_in, self._archives)}))

    def _sha256(self, path: Path) -> str | None:
        """Each host reads a file once in a run, unless it changes."""
        try:
            with path.open("rb") as file:
                stat = os.fstat(file.fileno())
                key = (_HOST, stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns)
                known = self._reports.with_name("-".join(map(str, key)) + ".sha256")
                with suppress(OSError):
                    return known.read_text()
                digest = hashlib.sha256()
                while block := file.read(4 << 20):
                    digest.update(block)
        except OSError:
            return None
        self._write(known, digest.hexdigest())
        return digest.hexdigest()

    def _write(self, path: Path, text: str) -> None:
        partial = self._reports / f"{self._name}.partial"
        partial.write_text(text)
        partial.replace(path)


def _kernel_source(key: str, search_paths: list[str]) -> "KernelSource":
    sys.path.append(str(Path(__file__).parents[3]))
    from ringcheck.model.launch.kpack import KernelSource

    return KernelSource(key, search_paths)


def _end_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command's core is the useful one
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    os._exit(status)  # with a sanitizer preloaded, Python's own leaks would change the status


def _describe(error: OSError) -> str:
    return ": ".join(filter(None, (error.filename, error.strerror)))


def _give_up(message: str) -> NoReturn:
    """With a signal, since a test may be expected to exit with any status."""
    print(f"ringcheck: {message}", file=sys.stderr, flush=True)
    _end_as(-signal.SIGABRT)


def main(orders: str, reports: str, *argv: str) -> NoReturn:
    try:
        Path(reports).mkdir(exist_ok=True)
        told = json.loads(Path(orders).read_text())
    except OSError as error:
        _give_up(f"{_HOST} cannot use {reports}: {error.strerror}")
    for entries in told["prepend"].values():
        entries[:] = (str(Path(orders).parent / entry) for entry in entries)
    # Links in it stand for paths that LD_PRELOAD cannot hold, so it must not be such a path.
    parent = "/tmp" if set(tempfile.gettempdir()) & set(" :;") else None
    try:
        with tempfile.TemporaryDirectory(
            prefix="ringcheck-", dir=parent, ignore_cleanup_errors=True
        ) as scratch:
            status = _Witness(told, Path(reports), Path(scratch)).run(list(argv))
    except OSError as error:
        _give_up(f"cannot run {argv[0]} on {_HOST}: {_describe(error)}")
    _end_as(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
