"""pytest, in the user's own Python, through the plugin in `ranks/pytest_plugin`."""

import json
import os
import re
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import msgspec

from ringcheck.formats.listings import ListingError
from ringcheck.model.launch.command import Command
from ringcheck.model.run.cases import Status
from ringcheck.suites.following.watch import Watch
from ringcheck.suites.frameworks.base import Ask, Follower, Framework
from ringcheck.suites.suite import Outcome, Suite, Test, World

_PLUGIN_FOLDER = Path(__file__).parents[2] / "ranks" / "pytest_plugin"
_LISTING = "tests.json"
# In a stack that faulthandler prints, these bury the few frames of the test.
_OWN_FRAME = re.compile(
    r'^  File "(?:[^"\n]*/(?:_?pytest|pluggy)/[^"\n]*|<frozen runpy>)", line \d+ in .*\n', re.M
)


class _News(msgspec.Struct):
    """A line of the plugin's listing, or a mark in the output."""

    event: str = ""
    id: str = ""
    status: Status | None = None
    reason: str | None = None
    seconds: float | None = None
    output: str | None = None
    waits: bool = False
    world: World | None = None

    def of_collection(self) -> Outcome | None:
        """Returns the outcome of a file or class that could not be collected."""
        return self.status and Outcome(self.status, self.reason, output=self.output, began=False)


class Pytest(Framework):
    letter = "P"
    runs_on_ranks = True
    in_python = True

    _paths: dict[str, str]  # of the files that test ids begin with

    async def list_tests(self, ask: Ask) -> list[Test]:
        def command(folder: Path) -> Command:
            (folder / _LISTING).with_suffix(".omit").write_text(json.dumps([*self.leave_out]))
            return self._command(folder, f"--ringcheck-list={folder / _LISTING}")

        answer = await ask(command, any_status=True)
        try:
            listed, self._paths = msgspec.json.decode(
                (answer.folder / _LISTING).read_bytes(), type=tuple[list[_News], dict[str, str]]
            )
        except FileNotFoundError:
            last_line = answer.output.decode(errors="replace").strip().rpartition("\n")[2]
            raise ListingError(f"pytest collected nothing: {last_line[:500]}") from None
        tests = [Test(news.id, news.of_collection()) for news in listed]
        return self.select_by_globs(tests, self.suite.include, self.suite.exclude)

    def command(self, ids: Sequence[str], seed: int, folder: Path) -> Command:
        batch = folder / "batch.json"
        batch.write_text(json.dumps(ids if self.suite.order == "declared" else _grouped(ids)))
        return self._command(folder, f"--ringcheck-batch={batch}")

    def follow(self, watch: Watch, folder: Path) -> Follower:
        watch.output.render = partial(_OWN_FRAME.sub, "")
        return _Follower(watch)

    def rerun(self, id: str) -> Command:
        return self.rerun_together([id], 0)

    def rerun_together(self, ids: Sequence[str], seed: int) -> Command:
        parts = (id.partition("::") for id in ids)
        targets = (self._paths.get(file, file) + colons + rest for file, colons, rest in parts)
        argv = (self.suite.program, "-m", "pytest", *self.suite.args, *targets)
        return Command(argv, cwd=self.suite.cwd)

    def group_of(self, id: str) -> str:
        return id.partition("::")[0]

    def part_of(self, id: str) -> Suite | None:
        return self._parts.get(self._paths.get(self.group_of(id), ""))

    @cached_property
    def _parts(self) -> dict[str, Suite]:
        """By path as pytest writes it, which does not follow links."""
        return {os.path.normpath(part.path): part for part in self.suite.parts}

    def _command(self, folder: Path, task: str) -> Command:
        inherited = self.suite.full_env.get("PYTHONPATH")
        cache = folder.resolve() / "cache"  # pytest refuses a path with ".." in it
        paths = (str(suite.path) for suite in self.suite.parts or [self.suite])
        argv = (
            *(self.suite.program, "-B", "-u", "-m", "pytest", "-p", "ringcheck_pytest"),
            *(*self.suite.args, *paths, task, "-o", f"cache_dir={cache}"),
            *(("-p", "no:randomly") if self.suite.order == "declared" else ()),
            # Captured output would be lost in a crash.
            *("--capture=no", "--verbosity=-1", "--maxfail=0", "--color=no"),
            "--continue-on-collection-errors",
        )
        python_path = os.pathsep.join(filter(None, (inherited, str(_PLUGIN_FOLDER))))
        env: dict[str, str | None] = {"PYTHONPATH": python_path}
        env["PYTHONDONTWRITEBYTECODE"] = "1"  # -B is not inherited
        if "PYTHONOPTIMIZE" in os.environ and "PYTHONOPTIMIZE" not in self.suite.env:
            env["PYTHONOPTIMIZE"] = None  # it removes the assertions of helpers and children
        return Command(argv, env, self.suite.cwd)


def _grouped(ids: Sequence[str]) -> list[str]:
    """Brings the tests of one file or class together, so that their fixtures are set up once."""
    firsts: dict[str, int] = {}
    places = {
        id: [firsts.setdefault(scope, place) for scope in _scopes(id)]
        for place, id in enumerate(ids)
    }
    return sorted(ids, key=places.__getitem__)


def _scopes(id: str) -> tuple[str, str, str]:
    return id.partition("::")[0], id.partition("[")[0].rpartition("::")[0], id


class _Follower(Follower):
    marks = re.compile(rb"\[ringcheck\] (\{[^\n]*\})\n")

    def take_mark(self, mark: re.Match[bytes]) -> None:
        watch = self.watch
        try:
            news = msgspec.json.decode(mark[1], type=_News)
        except (msgspec.DecodeError, UnicodeDecodeError):
            news = _News()
        watch.sync.world = news.world or watch.sync.world
        watch.sync.held |= news.waits
        if news.event == "start":
            watch.start(news.id)
        elif news.event == "end" and news.status and news.id == watch.running:
            watch.end(news.status, news.reason, news.seconds)
        elif news.event == "foreseen" and news.status:
            watch.foresee(news.status, news.reason)
        elif news.event == "missing":
            reason = "the ranks collect different tests: it did not collect this one"
            if news.id not in watch.results.outcomes:
                watch.results.settle(news.id, Outcome("failed", reason, began=False))
        elif news.event == "uncollected" and (outcome := news.of_collection()):
            watch.sync.unloaded[news.id] = outcome
            ids = [id for id in watch.results.tests if id.startswith(news.id + "::")]
            watch.results.settle_all(ids, outcome.status, news.reason or "", watch.output.text())
        elif news.event == "finished":
            watch.foresee("crashed", "it ended pytest's session")
            watch.finished = True
        elif news.event != "ready":
            watch.output.add(mark[0])
