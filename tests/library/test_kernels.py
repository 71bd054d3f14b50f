"""TheRock's builds keep RCCL's GPU kernels in .kpack archives, outside the library."""

import hashlib
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import msgpack

from ringcheck.library.prove.kernels import check_engine_kernels
from ringcheck.library.prove.loaded import check_libraries
from ringcheck.model.launch.machine import Library, Rank, hash_archives
from support.bench import bench, only_error
from support.build import compiled
from support.cli import read_result, ringcheck
from support.copies import FRESH, NATIVE, RPATH, SHARED, STALE, install, linked_caller
from support.libraries import rccl_double
from support.needs import program

ARCHIVE = ".kpack/rccl_lib_gfx942.kpack"
MARKER = {
    "kpack_search_paths": ["../.kpack/rccl_lib_@GFXARCH@.kpack"],
    "kernel_name": "lib/librccl.so.1.0",
}
VARIABLES = ("ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX")


def host_code():
    sources = [NATIVE / "kpack_library.cpp"]
    return compiled("librccl.so.1", sources, *SHARED, "-Wl,-soname,librccl.so.1")


def archive(path, kernel, of="rccl"):
    """In the layout of upstream's writer: a header, the kernels, and a table of contents."""
    blob = f"{of} {kernel}\n".encode()
    contents = {"toc": {f"lib/lib{of}.so.1.0#0": {"gfx942": {"type": "hsaco", "ordinal": 0}}}}
    header = struct.pack("<4sIQ", b"KPAK", 1, 64 + len(blob)).ljust(64, b"\0")
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + blob + msgpack.encode(contents))
    return path


def tree(root, kernel=None, library=None):
    """Every tree has the same library, so that only its kernels tell it from another."""
    file = install(library or host_code(), f"{root}/lib/librccl.so.1")
    Path("marker").write_bytes(msgpack.encode(MARKER))
    objcopy = program("objcopy", "binutils")
    subprocess.run([objcopy, "--add-section", ".rocm_kpack_ref=marker", file], check=True)
    return kernel and archive(f"{root}/{ARCHIVE}", kernel)


def run_test(*flags, before="", caller=None, expect=0, env=None):
    """Returns the result, and which kernel ran."""
    program("ctest", "cmake")
    script = f"{before} {caller or linked_caller(host_code())} > {Path.cwd()}/served"
    Path("suite").mkdir(exist_ok=True)
    Path("suite/CTestTestfile.cmake").write_text(f"add_test(it sh -c [[{script}]])")
    flags = ("--ctest", "suite", "--library", "build", "--out", "run", *flags)
    ringcheck("test", *flags, expect=expect, env=env)
    return read_result("run"), int(Path("served").read_text().split()[-1])


def kernels_of(result):
    return [rank["libraries"][0].get("kernels") for rank in result["jobs"][-1]["ranks"]]


def described(path):
    return [{"path": str(path), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}]


@pytest.mark.parametrize("variable", VARIABLES)
@pytest.mark.parametrize("name", [f"rocm/{ARCHIVE}", "renamed.kpack"])
def test_an_inherited_archive_gives_way_to_the_builds_own(variable, name):
    own, blas = tree("build", FRESH), archive("blas_lib_gfx942.kpack", 0, of="blas")
    before = f"echo ${variable} > {Path.cwd()}/listed;"
    result, kernel = run_test(before=before, env={variable: f"{archive(name, STALE)}:{blas}"})
    assert (kernel, kernels_of(result), result["findings"]) == (FRESH, [described(own)], [])
    assert str(blas) in Path("listed").read_text()
    for report in ("summary.md", "report.html"):
        assert described(own)[0]["sha256"] in Path("run", report).read_text()


def test_a_pipeline_that_copied_the_library_but_not_its_kernels_fails():
    tree("build", FRESH)
    stale, flags = tree("wheel", STALE), ("--inject", "none")
    caller = linked_caller(host_code(), RPATH, "-Wl,-rpath,$ORIGIN/lib")
    caller = install(caller, "wheel/caller")
    result, kernel = run_test(*flags, caller=caller, expect=1)
    assert (kernel, only_error(result)["code"]) == (STALE, "wrong_library")
    assert f"takes GPU kernels from {stale}" in result["reason"]
    archive(stale, FRESH)
    assert run_test(*flags, caller=caller)[1] == FRESH


def test_a_pipeline_may_put_the_builds_archive_before_a_wheels():
    own, _ = tree("build", FRESH), tree("wheel", STALE)
    caller = linked_caller(host_code(), RPATH, "-Wl,-rpath,$ORIGIN/lib", "-DLINGER=1500000")
    caller, env = install(caller, "wheel/caller"), {"ROCM_KPACK_PATH_PREFIX": own}
    result, kernel = run_test("--inject", "none", caller=caller, env=env)
    assert (kernel, kernels_of(result)) == (FRESH, [described(own)])


def test_a_build_whose_archives_are_nowhere_does_not_pass_unremarked():
    tree("build")
    result, _ = run_test(before=f"ROCM_KPACK_PATH={archive('unseen', STALE)}")
    assert [finding["code"] for finding in result["findings"]] == ["no_kernels"]


def test_an_archive_that_a_test_names_itself_is_seen_while_it_is_open():
    tree("build", FRESH)
    stale, caller = archive("old.kpack", STALE), linked_caller(host_code(), "-DLINGER=1500000")
    result, kernel = run_test(before=f"ROCM_KPACK_PATH={stale}", caller=caller, expect=1)
    assert (kernel, str(stale) in only_error(result)["message"]) == (STALE, True)


def test_archives_elsewhere_in_the_named_folder_are_injected():
    tree("build/rccl_lib_generic")
    own = archive(f"build/rccl_lib_gfx942/{ARCHIVE}", FRESH)
    result, kernel = run_test(env={"ROCM_KPACK_PATH": archive(f"rocm/{ARCHIVE}", STALE)})
    assert (kernel, kernels_of(result)) == (FRESH, [described(own)])
    archive(f"build/yesterday/{ARCHIVE}", STALE)
    said = ringcheck("test", "--ctest", "suite", "--library", "build", expect=2).stderr
    assert "name a folder with only the right one" in said


def test_a_build_without_archives_may_not_borrow_any(monkeypatch):
    tree("build", library=rccl_double())
    monkeypatch.setenv("ROCM_KPACK_PATH", str(stale := archive(f"rocm/{ARCHIVE}", STALE)))
    said = ringcheck("bench", "--library", "build", "--dry-run", env={"NUM_GPUS": 2}, expect=2)
    assert f"would take its GPU kernels from {stale}" in said.stderr


def test_archives_that_are_older_than_their_library_get_a_warning():
    os.utime(tree("build", STALE), (0, 0))
    result, _ = run_test()
    assert [finding["code"] for finding in result["findings"]] == ["old_kernels"]


def test_the_overlay_shows_only_the_builds_archives():
    tree("build", FRESH)
    tree("site/_rocm_sdk_libraries", STALE)
    archive("site/_rocm_sdk_libraries/.kpack/rccl_lib_gfx942:xnack-.kpack", STALE)
    archive("site/_rocm_sdk_libraries/.kpack/blas_lib_gfx942.kpack", 7, of="blas")
    Path("test_it.py").write_text(
        "import ctypes, pathlib, _rocm_sdk_libraries as sdk\n"
        "def test_it():\n"
        "    root = pathlib.Path(sdk.__path__[0])\n"
        f"    assert ctypes.CDLL(root / 'lib/librccl.so.1').ncclAllReduce() == {FRESH}\n"
        "    files = sorted(filter(pathlib.Path.is_file, root.glob('.kpack/*')))\n"
        f"    assert [int(f.read_bytes()[64:].split()[1]) for f in files] == [7, {FRESH}]\n"
    )
    flags = ("--pytest", "test_it.py", "--python", sys.executable, "--library", "build")
    ringcheck("test", *flags, env={"PYTHONPATH": Path("site").absolute()})


def test_the_engine_runs_on_the_builds_kernels_and_a_comparison_names_them():
    new, old = (tree(name, k, rccl_double()) for name, k in (("build", FRESH), ("old", STALE)))
    flags = ("--ranks", 2, "--ranks-per-process", 2, "--min-bytes", "4K", "--max-bytes", "4K")
    flags += ("--library", "build", "--against", "old", "--launches", 1, "--tolerance", "999999%")
    result = bench(*flags, env={"NUM_GPUS": 2, "ROCM_KPACK_PATH": archive("other.kpack", 1)})
    used = {
        job["name"].split(":")[0]: job["ranks"][0]["libraries"][0].get("kernels")
        for job in result["jobs"]
    }
    assert (used["candidate"], used["baseline"]) == (described(new), described(old))
    [library] = [d for d in result["comparisons"][0]["differences"] if d["name"] == "library"]
    assert library["baseline"].split("kernels ")[1] != library["candidate"].split("kernels ")[1]


@pytest.mark.parametrize(("there", "message"), [(STALE, "takes GPU kernels"), (None, "finds none")])
def test_an_engine_on_a_host_with_other_archives_is_named(there, message):
    tree("build", FRESH)
    kernels = hash_archives([archive(f"on_n2/{ARCHIVE}", there)] if there else [])
    used = Library(path="librccl.so.1", sha256=None, version=None, kernels=kernels)
    rank = Rank(rank=1, host="n2", pid=7, libraries=(used,))
    [finding] = check_engine_kernels(Path("build/lib/librccl.so.1"), {}, [rank])
    assert (finding.code, f"on n2) {message}" in finding.message) == ("wrong_library", True)


def test_hosts_whose_installed_library_has_other_kernels_are_named():
    def rank(number, kernel):
        kernels = hash_archives([archive(f"n{number}/{ARCHIVE}", kernel)])
        used = Library(path="librccl.so.1", sha256="same", version=None, kernels=kernels)
        return Rank(rank=number, host=f"n{number}", pid=7, libraries=(used,))

    finding = check_libraries([rank(0, FRESH), rank(1, STALE), rank(2, FRESH)], None)
    assert (finding.code, tuple(finding.ranks)) == ("mixed_libraries", (1,))


def test_nodes_passes_on_what_its_launches_left_unproven():
    tree("build", library=rccl_double())
    Path("hosts").write_text("localhost slots=2\n")
    flags = ("--hostfile", "hosts", "--library", "build", "--size", "4K", "--iters", 1)
    ringcheck("nodes", *flags, "--out", "run", env={"NUM_GPUS": 2})
    assert [finding["code"] for finding in read_result("run")["findings"]] == ["no_kernels"]
