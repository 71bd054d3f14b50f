"""Finds or fetches the test sources that match the installed PyTorch."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from ringcheck.host.git import without_credentials
from ringcheck.host.system_files import text_if_any
from ringcheck.host.tools import NoAnswerError
from ringcheck.model.errors import UsageError
from ringcheck.model.run.findings import Finding
from ringcheck.process.locks import try_lock
from ringcheck.store.home import ringcheck_home
from ringcheck.suites.torch.git import Repository
from ringcheck.suites.torch.install import Install

UPSTREAM, ROCM_FORK = "https://github.com/pytorch/pytorch", "https://github.com/ROCm/pytorch"
TEST_FILE = Path("test/distributed/test_c10d_nccl.py")

_MARKER = Path(".git/ringcheck.json")  # only a tree that has it is ever changed
_OWN_COMMIT = "the commit that torch was built from"


@dataclass(frozen=True)
class Sources:
    folder: Path
    commit: str | None
    match: str  # how they relate to the installed torch
    findings: tuple[Finding, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.folder}{f' at {self.commit[:12]}' if self.commit else ''}: {self.match}"


class _Marker(Struct, frozen=True):
    format: int = 1
    build: tuple[str, str | None] | None = None  # torch's version and commit
    commit: str | None = None
    match: str = ""
    is_guess: bool = False


@dataclass(frozen=True)
class _Way:
    match: str
    fetch: Callable[[str], str]  # from a remote's name to a commit
    is_guess: bool = False


def find_sources(
    install: Install,
    folder: Path | None,
    mirror: str | None,
    say: Callable[[str], None],
    needed: Path = TEST_FILE,
) -> Sources:
    name = re.sub(r"[^\w.+-]", "_", f"{install.version}-{(install.git_version or '')[:12]}")
    folder = (folder or ringcheck_home() / "pytorch" / name).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--pytorch-src: {folder} is not a folder")
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        sources = _as_it_is(install, folder)
    else:
        urls = [_url(mirror)] if mirror else [ROCM_FORK, UPSTREAM] if install.hip else [UPSTREAM]
        sources = _kept_by_us(install, folder, urls, say)
    if not (folder / needed).exists():
        raise UsageError(
            f"{folder} has no {needed}; give --pytorch-src a PyTorch tree or an empty folder"
        )
    return sources


def _as_it_is(install: Install, folder: Path) -> Sources:
    head = Repository(folder).head()
    if head and install.git_version and head.startswith(install.git_version):
        return Sources(folder, head, _OWN_COMMIT)
    version = text_if_any(folder / "version.txt").strip()
    theirs = f"are at {head[:12]}" if head else "have no known commit"
    message = (
        f"the test sources in {folder} {theirs}{f' ({version[:40]})' if version else ''}, "
        f"but torch {install.version} was built from {(install.git_version or 'another')[:12]}"
    )
    advice = "if tests fail to import, leave --pytorch-src out to have matching ones fetched"
    finding = Finding.of("sources_mismatch", message, advice=advice)
    return Sources(folder, head, "a mismatch, used as it is", (finding,))


def _kept_by_us(
    install: Install, folder: Path, urls: Sequence[str], say: Callable[[str], None]
) -> Sources:
    if not shutil.which("git"):
        raise UsageError("fetching PyTorch's tests needs git; install it, or give --pytorch-src")
    repository, build = Repository(folder), (install.version, install.git_version)
    (folder / _MARKER).parent.mkdir(parents=True, exist_ok=True)
    with (folder / _MARKER).open("ab") as lock:
        try_lock(lock.fileno(), wait=True)
        marker, head = _read_marker(folder), repository.head()
        findings = []
        try:
            if marker.commit and (marker.build, marker.commit) != (build, head):
                if head != marker.commit or repository.is_edited():  # it has become the user's
                    return _as_it_is(install, folder)
                message = f"{folder} held the tests of another torch, and was brought up to date"
                findings.append(Finding.of("sources_mismatch", message, severity="note"))
            if marker.build != build:
                say(f"fetching the tests of torch {install.version} into {folder}")
                marker = _fetch(repository, install, urls)
                (folder / _MARKER).write_bytes(msgspec.json.encode(marker))
        except NoAnswerError as error:
            raise UsageError(
                without_credentials(f"cannot fetch the tests of torch {install.version}: {error}")
                + "\nname a mirror with --pytorch-repo or a tree with --pytorch-src, "
                "or use --test-scope builtin"
            ) from None
    if marker.is_guess:
        message = f"the test sources may not match torch {install.version}: they are {marker.match}"
        findings.append(Finding.of("sources_guessed", message))
    return Sources(folder, marker.commit, marker.match, tuple(findings))


def _fetch(repository: Repository, install: Install, urls: Sequence[str]) -> _Marker:
    remotes, failures = repository.start(urls), []
    for way in _ways(repository, install):
        for remote, url in zip(remotes, urls, strict=True):
            try:
                commit = way.fetch(remote)
            except NoAnswerError as error:
                failures.append(f"\n  {way.match}, from {url}: {error}")
                continue
            repository.check_out(commit)
            build = install.version, install.git_version
            return _Marker(build=build, commit=commit, match=way.match, is_guess=way.is_guess)
    raise NoAnswerError("".join(failures) or "it names no commit, release or date")


def _ways(repository: Repository, install: Install) -> Iterator[_Way]:
    """Yields the ways to fetch matching sources, the best first."""
    if commit := re.fullmatch("[0-9a-f]{40}", install.git_version or ""):
        yield _Way(_OWN_COMMIT, partial(repository.fetch, name=commit[0]))
    public = install.version.partition("+")[0]
    release = re.match(r"\d+\.\d+\.\d+", public)
    tag = release and f"v{release[0]}"
    fetch_tag = partial(repository.fetch, name=f"refs/tags/{tag}")
    if tag == f"v{public}":
        yield _Way(f"the release tag {tag}", fetch_tag)
    # ROCm's wheels have only ROCm's date, which is the day of the build at best.
    if day := re.search(r"(?<!\d)20\d{6}(?!\d)", install.version):
        with suppress(ValueError):
            noon = datetime.strptime(day[0], "%Y%m%d").replace(hour=12, tzinfo=timezone.utc)
            match = f"a guess, the nightly commit nearest {noon:%Y-%m-%d}"
            yield _Way(match, partial(repository.fetch_nightly, near=noon), is_guess=True)
    if tag and tag != f"v{public}":  # the build came before that release
        yield _Way(f"a guess, the release tag {tag}", fetch_tag, is_guess=True)


def _read_marker(folder: Path) -> _Marker:
    try:
        return msgspec.json.decode((folder / _MARKER).read_bytes(), type=_Marker)
    except msgspec.DecodeError:  # empty until the first fetch has ended
        return _Marker()


def _url(mirror: str) -> str:
    path = Path(mirror).expanduser()
    return str(path.absolute()) if path.exists() or mirror.startswith("-") else mirror
