import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from ringcheck.library import search_paths
from ringcheck.library.find.installed import find_installed
from ringcheck.library.find.named import resolve_library
from ringcheck.library.find.versions import library_version, nccl_version
from ringcheck.library.loader import dependency_dirs
from ringcheck.model.errors import UsageError
from support.needs import program

NCCL, OTHER_NCCL, MPI = "-DVERSION=22809", "-DVERSION=2708", "-DMPI"


def installed_here(kind, **env):
    found = find_installed(kind, {name: str(value) for name, value in env.items()})
    return [path for path in found if path.is_relative_to(Path.cwd())]


def linking_to(library):
    return ("-Wl,--no-as-needed", f"-L{library.parent}", f"-l:{library.name}")


def test_installed_nccl_best_first(shared_object, script, tmp_path, monkeypatch):
    wheel = "lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2"
    places = [
        "loader/libnccl.so.2",
        "home/build/lib/libnccl.so.2",
        "cached/libnccl.so.2",
        f"venv/{wheel}",
        "conda/lib/python3.10/site-packages/torch/lib/libnccl-0123abcd.so.2",
        f"pyenv/versions/3.12/{wheel}",
        f"user/.local/{wheel}",
        "conda/lib/libnccl.so.2",
    ]
    expected = [shared_object(place, NCCL) for place in places]
    (tmp_path / "loader/libnccl.so").symlink_to("libnccl.so.2")
    (tmp_path / "loader/libnccl.so.3").write_text("not a library")
    shared_object("loader/libnccl-net.so", NCCL)
    script("pyenv/shims/python3", f"echo {tmp_path}/pyenv/versions/3.12")
    (tmp_path / "cache").write_bytes(b"glibc\xff\0libnccl.so.2\0%s\0" % bytes(expected[2]))
    monkeypatch.setattr(search_paths, "_LOADER_CACHE", tmp_path / "cache")
    assert expected == installed_here(
        "nccl",
        LD_LIBRARY_PATH=f"/no/such/folder::{tmp_path}/loader",
        NCCL_HOME="home",
        VIRTUAL_ENV="venv",
        CONDA_PREFIX="conda",
        PATH="pyenv/shims",
        HOME="user",
    )


def test_installed_rccl(shared_object, script):
    rocm = shared_object("rocm/lib/librccl.so.1", NCCL)
    wheel = "env/lib/python3.12/site-packages/_rocm_sdk_libraries_gfx94X/lib/librccl.so.1"
    expected = [rocm, shared_object(wheel, NCCL)]
    script("env/bin/python3", "exit 1")
    assert installed_here("rccl", ROCM_PATH="rocm", PATH="env/bin") == expected
    assert installed_here("nccl", LD_LIBRARY_PATH="rocm/lib") == []


def test_links_and_copies_are_one_candidate(shared_object, tmp_path):
    real = shared_object("tree/lib/libnccl.so.2.28.9", NCCL)
    (real.parent / "libnccl.so.2").symlink_to(real.name)
    (real.parent / "libnccl.so").symlink_to("libnccl.so.2")
    (real.parent / "libnccl.so.1").symlink_to("gone")
    (real.parent / "loop").symlink_to("..")
    (real.parent / "up").symlink_to(tmp_path)
    shared_object("outside/libnccl.so.2", OTHER_NCCL)
    shared_object("tree/stage/libnccl.so.2", NCCL)
    shared_object("tree/lib/libmpi.so.40", MPI)
    assert resolve_library(Path("tree")) == (real.with_name("libnccl.so.2"), "nccl")
    assert resolve_library(Path("tree"), "mpi") == (real.with_name("libmpi.so.40"), "mpi")


def test_different_candidates_are_listed(shared_object, tmp_path):
    paths = [shared_object("a/libnccl.so.2", NCCL), shared_object("b/librccl.so.1", OTHER_NCCL)]
    with pytest.raises(UsageError, match="2 different libraries") as error:
        resolve_library(tmp_path)
    assert str(error.value).split()[-2:] == list(map(str, paths))
    assert resolve_library(tmp_path, "rccl") == (paths[1], "rccl")


def test_mpi_counts_where_there_is_nothing_else(shared_object, tmp_path):
    path = shared_object("lib/libmpi.so.12", MPI)
    (path.parent / "libmpi.so").write_text("INPUT(libmpi.so.12)")
    assert resolve_library(tmp_path) == (path, "mpi")
    with pytest.raises(UsageError, match=r"no libnccl.so\* under"):
        resolve_library(tmp_path, "nccl")


def test_a_renamed_file_is_known_by_its_contents(shared_object):
    hip = shared_object("libamdhip64.so.6")
    for kind, flags in [
        ("nccl", [NCCL]),
        ("rccl", [NCCL, *linking_to(hip)]),
        ("rccl", ["-Wl,-soname,librccl.so.1"]),
        ("mpi", [MPI]),
        ("mpi", linking_to(shared_object("libmpi.so.12", MPI))),
        (None, []),
    ]:
        path = shared_object("candidate.bin", *flags)
        assert resolve_library(path) == (path, kind)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda elf: b"", "no ELF header"),
        (lambda elf: b"!<arch>\n", "static archive"),
        (lambda elf: b"version https://git-lfs", "Git LFS"),
        (lambda elf: elf[:30], "cut short"),
        (lambda elf: elf[:100], "cut short"),
        (lambda elf: elf[:5000], "cut short"),
        (lambda elf: elf[:18] + b"\x15\x00" + elf[20:], "another architecture"),
        (lambda elf: Path(shutil.which("sh")).read_bytes(), "a program"),
    ],
)
def test_files_that_cannot_load(shared_object, damage, message):
    path = shared_object("lib/libnccl.so.2", NCCL)
    path.write_bytes(damage(path.read_bytes()))
    for named in (path, path.parent):
        with pytest.raises(UsageError, match=f"libnccl.so.2 is .*{message}"):
            resolve_library(named)


def test_scrambled_files_never_crash_the_reader(shared_object):
    path = shared_object("renamed.so", NCCL)
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(100):
        scrambled = bytearray(whole)
        for _ in range(8):
            scrambled[chance.randrange(600, 1400)] = chance.randrange(256)  # the dynamic tables
        path.write_bytes(scrambled)
        try:
            resolve_library(path)
        except UsageError:
            refused += 1
    assert refused


def test_paths_that_are_no_file(tmp_path):
    os.mkfifo("pipe")
    Path("link").symlink_to("gone")
    for name, fault in [("gone", "does not exist"), ("link", "broken link"), ("pipe", "neither")]:
        with pytest.raises(UsageError, match=fault):
            resolve_library(Path(name))


def test_open_mpis_shmem_is_not_named_by_its_home_page():
    compiler = program("oshcc", "libopenmpi-dev")
    folder = subprocess.check_output([compiler, "--showme:libdirs"], text=True).split()[0]
    version = library_version(Path(folder, "liboshmem.so"), "shmem", os.environ)
    assert version.startswith("OpenSHMEM of Open MPI v")


def test_a_build_loads_with_the_rocm_beside_it(shared_object):
    hip = shared_object("build/dist/rocm/lib/libamdhip64.so.6")
    rccl = shared_object(
        "build/comm-libs/rccl/stage/lib/librccl.so.1", OTHER_NCCL, *linking_to(hip)
    )
    assert dependency_dirs(rccl) == [rccl.parent, hip.parent]
    assert dependency_dirs(hip) == [hip.parent]
    assert dependency_dirs(Path("/usr/lib/libnothing.so")) == []
    assert nccl_version(rccl, {}) == "2.7.8"
