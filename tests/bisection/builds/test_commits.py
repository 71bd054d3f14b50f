"""Private copies of the kinds of checkout that people have."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cli import in_process, read_result
from support.histories import BAD, BUILD, GOOD, bisect, history
from support.nights import commit, git

LOCAL = ("-c", "protocol.file.allow=always")


@pytest.fixture
def inside(monkeypatch):
    @contextmanager
    def inside(folder):
        Path(folder).mkdir(exist_ok=True)
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            yield

    return inside


def files_of(folder):
    return {
        p: (p.stat().st_mtime_ns, p.read_bytes()) for p in Path(folder).rglob("*") if p.is_file()
    }


def test_the_checkout_stays_as_it_was_even_from_a_hook(inside, monkeypatch):
    with inside("my repo"):
        commits = history(GOOD, BAD, BAD)
        Path("source").write_text("an edit")
        Path("ring").write_text("an old build")
    before = files_of("my repo")
    monkeypatch.setenv("GIT_DIR", str(Path("my repo/.git").absolute()))
    found = bisect(commits[0], "--repo", "my repo", build=f"git checkout source && {BUILD}")
    assert found["first_bad"] == commits[1]
    assert files_of("my repo") == before


def test_submodules_are_at_the_commit_that_is_pinned_without_their_server(inside):
    with inside("inner"):
        pins = history(GOOD, GOOD, BAD)
    with inside("outer"):
        commit()
        git(*LOCAL, "submodule", "add", "../inner", "third party")
        commits = []
        for pin in (*pins, pins[-1]):
            git("-C", "third party", "checkout", pin)
            git("add", "third party")
            commits.append(commit())
    Path("inner").rename("gone")
    found = bisect(commits[0], "--repo", "outer", build="install 'third party/source' ring")
    assert found["first_bad"] == commits[2]


def test_a_submodule_that_the_user_lacks_is_fetched_or_else_named(inside, monkeypatch):
    with inside("inner"):
        commit(file="")
    with inside("outer"):
        commit()
        git(*LOCAL, "submodule", "add", "../inner")
        commits = history(GOOD, BAD)
    git("clone", "outer", "clone")
    bisect(commits[0], "--repo", "clone")
    assert any(
        "submodule inner is left out" in f["message"] for f in read_result("run")["findings"]
    )
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    bisect(commits[0], "--repo", "clone", build=f"test -e inner/file && {BUILD}")


@pytest.mark.parametrize("kind", ["--depth=3", "--filter=blob:none"])
def test_clones_as_ci_makes_them(inside, kind):
    with inside("server"):
        commits = history(GOOD, f"{GOOD} #", BAD, f"{BAD} #")
        git("config", "uploadpack.allowFilter", "true")
    git("clone", kind, Path("server").absolute().as_uri(), "clone")
    git("-C", "clone", "checkout", "--detach")
    git("-C", "clone", "branch", "--delete", "main")
    assert bisect(commits[1], "--repo", "clone")["first_bad"] == commits[2]


def test_a_subfolder_of_a_worktree_is_built_in_its_own_copy(inside):
    Path("project").mkdir()
    commits = [commit(**{"project/source": f"#!/bin/sh\n{script}"}) for script in (GOOD, BAD)]
    git("worktree", "add", "--detach", "other")
    with inside("other/project"):
        assert bisect(commits[0])["first_bad"] == commits[1]


def test_builds_with_other_flags_are_kept_apart(monkeypatch):
    good, _ = history(GOOD, BAD)

    def folder():
        words = ("--good", good, "--build", "make $WHAT", "--", "test", "--command", "x")
        return in_process("bisect", "--dry-run", *words).stdout.split("builds ")[1]

    folders = [folder(), folder()]
    for name in ("CFLAGS", "WHAT"):
        monkeypatch.setenv(name, "other")
        folders.append(folder())
    assert len(set(folders)) == 3


def test_a_build_that_leaves_no_library_is_none():
    found = bisect(history(GOOD, BAD)[0], "--library", "libring.so", expect=3)
    assert "the build made no libring.so" in found["summary"]
