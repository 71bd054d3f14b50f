"""Matching test sources to a torch, with real repositories on disk."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ringcheck.model.errors import UsageError
from ringcheck.suites.torch import sources as module
from ringcheck.suites.torch.install import Install
from ringcheck.suites.torch.sources import TEST_FILE, find_sources
from support.needs import program

NEVER_PUSHED = "1" * 40


def git(folder, *args, date="2025-01-01"):
    stamp = f"{date}T07:30:00Z"
    env = {**os.environ, "GIT_AUTHOR_DATE": stamp, "GIT_COMMITTER_DATE": stamp}
    who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    argv = [program("git", "git"), "-C", folder, *who, *args]
    return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, text, date="2025-01-01"):
    for name in (TEST_FILE, "torch/__init__.py", "pytest.ini"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", ".")
    git(folder, "commit", "-m", text, date=date)
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origin")
    git(folder, "init")
    git(folder, "config", "uploadpack.allowFilter", "true")
    commits = {text: commit(folder, text) for text in ("old", "built", "release")}
    git(folder, "tag", "-a", "-m", "release", "v2.9.0")
    git(folder, "checkout", "-b", "nightly")
    for day in ("2025-03-01", "2025-03-09", "2025-03-12", "2025-03-20"):
        commit(folder, day, day)
    return folder, commits


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setattr(module, "UPSTREAM", str(tmp_path / "upstream"))
    monkeypatch.setattr(module, "ROCM_FORK", str(tmp_path / "fork"))


def find(version, git_version, mirror=None, folder=None, hip=None):
    install = Install((), version=version, git_version=git_version, hip=hip)
    found = find_sources(install, folder and Path(folder), mirror and str(mirror), print)
    return (found.folder / TEST_FILE).read_text(), [f.code for f in found.findings], found


def test_the_commit_of_the_build_comes_sparse_and_shallow_and_is_reused(origin):
    repository, commits = origin
    text, findings, found = find("2.9.0+cu128", commits["built"], repository)
    assert (text, findings, found.commit) == ("built", [], commits["built"])
    assert sorted(path.name for path in found.folder.iterdir()) == [".git", "pytest.ini", "test"]
    assert git(found.folder, "rev-list", "--count", "HEAD") == "1"
    assert find("2.9.0+cu128", commits["built"], "no such mirror")[2] == found


def test_a_commit_that_was_never_pushed_falls_back_to_the_release_tag(origin):
    text, findings, found = find("2.9.0+rocm6.4", NEVER_PUSHED, origin[0])
    assert (text, findings, found.match) == ("release", [], "the release tag v2.9.0")
    assert find("2.9.0+rocm6.4", NEVER_PUSHED, "no such mirror")[2] == found


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.9.0.dev20250310+cu128", "2025-03-09"),
        ("2.10.0a0+rocm7.10.0a20250311", "2025-03-12"),
        ("2.9.0a0+git1111111", "release"),
    ],
)
def test_the_last_resorts_are_marked_as_guesses(origin, version, expected):
    for mirror in (origin[0], "no such mirror"):  # also when they are reused
        text, findings, found = find(version, NEVER_PUSHED, mirror)
        assert (text, findings) == (expected, ["sources_guessed"])
        assert found.match.startswith("a guess")


def test_a_rocm_build_is_looked_for_in_the_fork_and_upstream(origin):
    shutil.copytree(origin[0], "upstream")
    shutil.copytree(origin[0], "fork")
    assert find("2.9.0+rocm7", commit(Path("fork"), "fork"), hip="7")[0] == "fork"
    assert find("2.9.0+rocm7", commit(Path("upstream"), "upstream"), hip="7")[0] == "upstream"


def test_every_failed_way_is_told_and_a_later_try_works(origin):
    with pytest.raises(
        UsageError, match=r"(?s)built from.*tag v3\.0\.0.*2026-01-01.*--pytorch-repo"
    ):
        find("3.0.0+rocm20260101", NEVER_PUSHED, origin[0], "src")
    assert find("2.9.0", origin[1]["built"], origin[0], "src")[0] == "built"


def test_our_tree_follows_another_torch_until_the_user_edits_it(origin):
    repository, commits = origin
    find("2.8.0", commits["old"], repository, "src")
    assert find("2.9.0", commits["built"], repository, "src")[:2] == ("built", ["sources_mismatch"])
    Path("src", TEST_FILE).write_text("mine")
    assert find("2.8.0", commits["old"], repository, "src")[:2] == ("mine", ["sources_mismatch"])


def test_a_users_tree_is_never_altered(origin):
    def contents():
        return {path: path.read_bytes() for path in Path("mine").rglob("*") if path.is_file()}

    repository, commits = origin
    shutil.copytree(repository, "mine")
    git("mine", "checkout", commits["old"])
    before = contents()
    assert find("2.8.0", commits["old"], repository, "mine")[:2] == ("old", [])
    text, _, found = find("2.9.0", commits["built"], repository, "mine")
    assert text == "old"
    assert all(commits[name][:12] in found.findings[0].message for name in ("old", "built"))
    assert contents() == before
    with pytest.raises(UsageError, match="has no test/distributed"):
        find("2.9.0", commits["built"], repository, "mine/torch")
