"""The few things that are asked of git."""

import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from ringcheck.host.git import OTHER_REPOSITORY, QUIET, cause_in
from ringcheck.host.tools import NoAnswerError, run_tool, without

_SECONDS = 900
_NIGHTLY_WINDOW = timedelta(days=14)


class Repository:
    """A git checkout. Its methods raise NoAnswerError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._remotes: list[str] = []  # as options: a URL may hold a password, so it is not stored

    def head(self) -> str | None:
        try:
            return self._git("rev-parse", "--verify", "HEAD").strip()
        except NoAnswerError:
            return None

    def is_edited(self) -> bool:
        return bool(self._git("status", "--porcelain", "--untracked-files=no").strip())

    def start(self, urls: Sequence[str]) -> list[str]:
        """Makes it a sparse repository, and returns a remote for each URL."""
        self._git("init", "--quiet")
        self._git("sparse-checkout", "init", "--cone")
        self._git("sparse-checkout", "set", "test")
        remotes = [f"source{number}" for number in range(len(urls))]
        for remote, url in zip(remotes, urls, strict=True):
            self._remotes += ("-c", f"remote.{remote}.url={url}")
        return remotes

    def fetch(self, remote: str, name: str) -> str:
        """Fetches and returns the commit of that name, without its history or files."""
        self._git("fetch", "--quiet", "--no-tags", "--depth=1", "--filter=blob:none", remote, name)
        return self._git("rev-parse", "--verify", "FETCH_HEAD^{commit}").strip()

    def fetch_nightly(self, remote: str, near: datetime) -> str:
        since = f"--shallow-since={near - _NIGHTLY_WINDOW:%Y-%m-%d}"
        self._git("fetch", "--quiet", "--no-tags", since, "--filter=tree:0", remote, "nightly")
        log = self._git("log", "--first-parent", "--format=%ct %H", "FETCH_HEAD")
        distance, commit = min(
            (abs(int(time) - near.timestamp()), commit)
            for time, commit in map(str.split, log.splitlines())
        )
        if distance > _NIGHTLY_WINDOW.total_seconds():
            raise NoAnswerError(f"none within {_NIGHTLY_WINDOW.days} days")
        return commit

    def check_out(self, commit: str) -> None:
        self._git("checkout", "--quiet", "--detach", commit)

    def _git(self, *args: str) -> str:
        env = without(os.environ, *OTHER_REPOSITORY) | QUIET | {"GIT_LFS_SKIP_SMUDGE": "1"}
        # Naming .git keeps git from settling for a repository further up.
        place = ("-C", str(self.folder), "--git-dir=.git", "--work-tree=.")
        answer = run_tool(Path("git"), *place, *self._remotes, *args, env=env, timeout=_SECONDS)
        if answer.problem:
            raise NoAnswerError(cause_in(answer.stderr) or answer.problem)
        return answer.stdout
