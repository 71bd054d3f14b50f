"""The commits of a git repository, each built in a private copy that is kept."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ringcheck.bisection.builds.git import GitError, Repository
from ringcheck.bisection.builds.source import Build, BuildError, Graph, relative_to
from ringcheck.bisection.digest import digest_of
from ringcheck.host.git import OTHER_REPOSITORY
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.model.run.bisection import Revision
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.runner.job import Job
from ringcheck.runner.runner import Runner
from ringcheck.store.home import ringcheck_home

_MAX_COMMITS = 50_000
_SHORT = 12  # digits of a hash
_ERROR = re.compile(r"(?i)(?<![\w.-])error\b(?!\.)|not found$|\*\*\*")
_MAX_QUOTED = 200
_COMPILERS = ("cc", "c++", "nvcc", "hipcc", "mpicc")
_BUILD_VARIABLES = re.compile(
    r"CC|CXX|MPICC|NVCC|NVCC_GENCODE|(C|CXX|CPP|LD|NVCC|NVCU|HIP)FLAGS|CMAKE_BUILD_TYPE"
    r"|(CUDA|ROCM|HIP|MPI)_(HOME|PATH)|(AMD)?GPU_TARGETS|DEBUG"
)


@dataclass(frozen=True, kw_only=True)
class Commits:
    repository: Repository
    top: Path  # of the user's checkout
    subfolder: Path  # of that, in which the build command runs
    command: str
    library: Path | None  # from the subfolder
    good: Revision
    bad: Revision
    count: int  # of the commits after the good one
    folder: Path
    notes: tuple[Finding, ...] = ()
    keeps_builds = True

    @property
    def identity(self) -> object:
        return self.good.id, self.bad.id, str(self.library)

    def lines(self) -> Iterator[str]:
        yield f"good     {self.good.title}"
        yield f"bad      {self.bad.title}"
        steps = counted((self.count - 1).bit_length(), "step")
        yield f"search   {counted(self.count, 'commit')}, in about {steps}"
        yield f"build    {self.command}"
        yield f"builds   {self.folder}"

    async def revision(self, id: str) -> Revision:
        return await _describe(self.repository, id)

    async def between(self, good: str, bad: str) -> Graph:
        order = ("--ancestry-path", "--topo-order", "--reverse")
        lines = await _ask(self.repository, "rev-list", *order, f"{good}..{bad}", "--parents", "--")
        return {id: parents for id, *parents in map(str.split, lines.splitlines())}

    async def fork(self, one: str, other: str) -> str | None:
        return await self.repository.answer("merge-base", one, other)

    async def build(self, runner: Runner, revision: Revision) -> Build:
        # Each commit keeps its own tree, since a build holds the paths at which it was made.
        tree = self.folder / revision.name
        folder, finished = tree / self.subfolder, tree / ".git" / "ringcheck-built"
        library = folder / self.library if self.library else None
        if not (finished.exists() and (library is None or library.exists())):
            await self._copy(runner, revision, tree)
            if not folder.is_dir():
                raise BuildError(f"it has no folder {self.subfolder}")
            log = await self._run_command(runner, revision, folder)
            if library and not library.exists():
                raise BuildError(f"the build made no {self.library}", log)
            finished.touch()
        return Build(revision, library, folder, (self.top, tree))

    async def _copy(self, runner: Runner, revision: Revision, tree: Path) -> None:
        if tree.exists():
            shutil.rmtree(tree)
        try:
            lacking = await self.repository.copy(revision.id, tree)
        except GitError as error:
            raise BuildError(f"it cannot be checked out: {error}") from None
        runner.report(
            *(Finding.of("config_warning", line).about(revision.name) for line in lacking)
        )

    async def _run_command(self, runner: Runner, revision: Revision, folder: Path) -> str:
        command = Command(("sh", "-c", self.command), OTHER_REPOSITORY, folder)
        async with runner.launch(Job(f"{revision.name}: build", [command])) as launch:
            await launch.wait()
        log = str(launch.log_path.relative_to(runner.directory.path))
        if launch.status != 0:
            how = describe_exit(launch.status) if launch.status else "was ended"
            raise BuildError(f"the build {how}{_first_error(launch.log_path)}", log)
        return log


async def find_commits(
    folder: Path, good: str, bad: str, command: str, library: Path | None
) -> Commits:
    """Checks what the user gave. Nothing is built or written yet."""
    try:
        top = Path(await Repository(folder).ask("rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        raise UsageError(f"{folder.absolute()}: {error}; name a git checkout with --repo") from None
    repository, subfolder = Repository(top), folder.resolve().relative_to(top)
    named, last = await _find(repository, "--good", good), await _find(repository, "--bad", bad)
    fork = await repository.answer("merge-base", named.id, last.id)
    if fork is None:
        raise UsageError(
            f"--good {good} and --bad {bad} have no commit in common; "
            "in a shallow clone, run git fetch --unshallow"
        )
    if fork == last.id:
        why = "the same commit as" if named == last else "newer than"
        raise UsageError(f"--good {good} is {why} --bad {bad}; name an older one")
    first, notes = await _describe(repository, fork), []
    if first != named:
        message = (
            f"--bad does not descend from --good, so the good end is their fork, {first.title}"
        )
        notes.append(Finding.of("config_warning", message))
    count = int(await _ask(repository, "rev-list", "--count", f"{fork}..{last.id}", "--"))
    if count > _MAX_COMMITS:
        raise UsageError(
            f"{count:,} commits follow --good, and the limit is {_MAX_COMMITS:,}; name a newer one"
        )
    recipe = digest_of([str(await repository.git_dir()), str(subfolder), _recipe(command)])
    name = re.sub(r"[^\w.-]", "_", top.name, flags=re.ASCII)  # the loader splits at ':' and ' '
    return Commits(
        repository=repository,
        top=top,
        subfolder=subfolder,
        command=command,
        library=library and _within_checkout(library, top, subfolder),
        good=first,
        bad=last,
        count=count,
        folder=ringcheck_home().absolute() / "bisect" / f"{name[:40]}-{recipe}",
        notes=tuple(notes),
    )


def _first_error(log: Path) -> str:
    with log.open(errors="replace") as lines:
        next((line for line in lines if not line.strip()), None)  # the log begins with the command
        line = next(filter(_ERROR.search, lines), "").strip()
    return f": {line[:_MAX_QUOTED]}" if line else ""


def _recipe(command: str) -> object:
    """Returns what shapes a build besides its commit, as far as that can be known."""
    named = re.findall(r"\$\{?(\w+)", command)
    variables = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name in named or _BUILD_VARIABLES.fullmatch(name)
    )
    files = (Path(os.path.expanduser(word.strip("'\""))) for word in command.split())  # noqa: PTH111
    scripts = [file_sha256(file) for file in files if _is_an_outside_script(file)]
    return command, variables, scripts, [shutil.which(name) for name in _COMPILERS]


def _is_an_outside_script(path: Path) -> bool:
    """Other files that a build command names may be its logs, which change all the time."""
    is_a_file = path.is_absolute() and os.path.isfile(path)  # noqa: PTH113 (never raises)
    return is_a_file and (path.suffix in (".sh", ".py", ".cmake") or os.access(path, os.X_OK))


def _within_checkout(library: Path, top: Path, subfolder: Path) -> Path:
    inside = relative_to(Path(os.path.normpath(top / subfolder / library)), top)
    if inside is None:
        raise UsageError(
            f"--library: {library} lies outside {top}, so all commits would share it; "
            "have --build put it inside, and give --library that place"
        )
    return Path(os.path.relpath(top / inside, top / subfolder))


async def _find(repository: Repository, flag: str, name: str) -> Revision:
    if not (id := await repository.commit(name)):
        raise UsageError(f"{flag}: {repository.folder} has no commit {name!r}; fetch it first")
    return await _describe(repository, id)


async def _describe(repository: Repository, id: str) -> Revision:
    subject = await _ask(repository, "log", "-1", "--no-show-signature", "--format=%s", id, "--")
    return Revision(id, id[:_SHORT], subject)


async def _ask(repository: Repository, *args: str) -> str:
    try:
        return await repository.ask(*args)
    except GitError as error:
        raise UsageError(f"git cannot read {repository.folder}: {error}") from None
