"""Asks git about the user's repository, and copies a commit of it without changing it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from ringcheck.host.git import OTHER_REPOSITORY, QUIET, cause_in, without_credentials
from ringcheck.model.launch.command import Command
from ringcheck.process.capture import capture_async

_SECONDS = 3600  # a submodule may have to be fetched
# Where submodules, large files and the missing objects of a partial clone come from.
_INHERITED = r"^(remote\..*\.(url|promisor|partialclonefilter)|submodule\..*\.(url|update))$"
_GITLINK = "160000"


class GitError(Exception):
    """git failed. The message is its own."""


@dataclass(frozen=True)
class Repository:
    folder: Path

    async def ask(self, *args: str) -> str:
        argv = ("git", "-C", str(self.folder), "-c", "core.hooksPath=/dev/null", *args)
        answer = await capture_async(Command(argv, OTHER_REPOSITORY | QUIET), _SECONDS)
        if answer.problem:
            cause = cause_in(answer.stderr)
            raise GitError(without_credentials(cause) if cause else answer.problem)
        return answer.stdout.removesuffix("\n")

    async def answer(self, *args: str) -> str | None:
        """For a question to which git says no by failing."""
        try:
            return await self.ask(*args)
        except GitError:
            return None

    async def commit(self, name: str) -> str | None:
        return await self.answer("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    async def git_dir(self) -> Path:
        """Returns the folder that all its worktrees share."""
        return (self.folder / await self.ask("rev-parse", "--git-common-dir")).resolve()

    async def settings(self, pattern: str, *where: str) -> list[tuple[str, str]]:
        found = await self.answer("config", *where, "--null", "--get-regexp", pattern) or ""
        entries = (entry.partition("\n") for entry in found.split("\0") if entry)
        return [(key, value) for key, _, value in entries]

    async def copy(self, commit: str, target: Path) -> list[str]:
        """Checks the commit out there, on this repository's objects.

        Returns a line for each submodule that the user does without, and that cannot be fetched.
        """
        source, copy = await self.git_dir(), Repository(target)
        clone = ("clone", "--quiet", "--shared", "--no-checkout", "--origin", "checkout")
        await self.ask(*clone, "--", str(source), str(target))
        for key, value in await self.settings(_INHERITED, "--local"):
            await copy.ask("config", key, value)
        if not await copy.commit(commit):  # git shares no objects of a shallow clone
            await copy.ask("fetch", "--quiet", "--update-shallow", "checkout", commit)
        await copy.ask("checkout", "--quiet", "--detach", commit)
        lacking = []
        async for name, path, pinned in copy._submodules():
            local = await self._submodule(name, path)
            if local and await local.commit(pinned):
                lacking += await local.copy(pinned, target / path)
                continue
            try:
                await copy.ask("submodule", "update", "--init", "--recursive", "--", path)
            except GitError as error:
                if local:
                    raise GitError(f"the submodule {path}: {error}") from None
                lacking.append(f"the submodule {path} is left out: {error}")
        return lacking

    async def _submodules(self) -> AsyncIterator[tuple[str, str, str]]:
        """Yields the name, the path and the commit of each."""
        for key, path in await self.settings(r"^submodule\..*\.path$", "--file", ".gitmodules"):
            entry = (await self.answer("ls-tree", "HEAD", "--", path) or "").split()
            if entry[:1] == [_GITLINK]:
                yield key.removeprefix("submodule.").removesuffix(".path"), path, entry[2]

    async def _submodule(self, name: str, path: str) -> "Repository | None":
        """Returns the user's clone. git keeps it even if the submodule has gone since."""
        if (self.folder / path / ".git").exists():
            return Repository(self.folder / path)
        kept = await self.git_dir() / "modules" / name
        return Repository(kept) if (kept / "HEAD").exists() else None
