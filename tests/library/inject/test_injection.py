"""Real programs and shared objects, launched by the runner on a named library."""

import asyncio
import hashlib
import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from ringcheck.launch.launchers import launcher_named
from ringcheck.library.find.linking import read_linking
from ringcheck.library.inject.injection import prepare_injection
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.placement import place
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.job import Job
from ringcheck.runner.options import LaunchOptions, choose_launcher
from support.build import compiled
from support.copies import (
    FRESH,
    NATIVE,
    RPATH,
    RUNPATH,
    SHARED,
    STALE,
    install,
    library,
    linked_caller,
    opener,
    static_caller,
)
from support.libraries import faulty_nccl
from support.needs import missing
from support.plans import run_work

LINGER = "-DLINGER=1500000"  # microseconds: many of the witness's surveys


@dataclass
class Seen:
    output: str
    status: int
    ranks: list
    findings: list

    @property
    def error(self):
        [error] = [finding for finding in self.findings if finding.severity == "error"]
        return f"{error.code}: {error.message}"


def launch(
    *argv,
    on=None,
    method="auto",
    env=None,
    launcher="local",
    ranks=1,
    pythons=(),
    behind=(),
    stop_at=None,
):
    env = {name: str(value) for name, value in (env or {}).items()}
    known = {"programs": [Path(argv[0])], "pythons": pythons}
    injection = prepare_injection(on or library(FRESH), method, {**os.environ, **env}, **known)
    command = Command((*behind, *map(str, argv)), env, program_at=len(behind))
    commands = choose_launcher(LaunchOptions(launcher=launcher)).wrap(command, place(ranks))
    output, seen = bytearray(), []

    async def plan(runner):
        job = Job("job", commands, suite="suite", injection=injection)
        async with runner.launch(job, output.extend) as started:
            while not await started.wait(0.05) and not (stop_at and stop_at in output):
                pass
        findings = started.proof.findings_for(injection, must_serve=True)
        seen.append(Seen(output.decode(), started.status, started.proof.ranks, findings))

    run_work(plan, "test", "a run")
    return seen[0]


def python(code):
    return sys.executable, "-c", code


def assert_served(seen, path=None, processes=1):
    path = path or library(FRESH)
    assert seen.output.count(f"served by {FRESH}") == processes, seen.output
    assert seen.findings == []
    assert len({rank.pid for rank in seen.ranks}) == processes
    for rank in seen.ranks:
        [used] = rank.libraries
        assert (rank.host, used.path, used.version) == (
            socket.gethostname(),
            str(path.resolve()),
            "NCCL 2.30.7",
        )
        assert used.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def assert_stale_won(seen, path, why):
    assert f"served by {STALE}" in seen.output
    assert seen.error.startswith("wrong_library")
    assert str(path) in seen.error
    assert why in seen.error


@pytest.mark.parametrize("flags", [(RPATH,), (RUNPATH,), (RPATH, "-Wl,-z,now", "-fno-plt")])
def test_it_beats_the_search_path_of_a_program(flags):
    assert_served(launch(linked_caller(library(STALE), *flags)))


def test_without_injection_the_copy_that_won_is_named():
    env = {"LD_LIBRARY_PATH": library(FRESH).parent}
    seen = launch(linked_caller(library(STALE), RPATH), method="none", env=env)
    assert_stale_won(seen, library(STALE), "injection is off")
    assert seen.ranks[0].libraries[0].version == "NCCL 2.28.9"
    assert_served(launch(linked_caller(library(STALE), RUNPATH), method="none", env=env))


def test_it_beats_a_copy_of_another_name():
    assert_served(launch(linked_caller(library(STALE, name="libnccl-0123abcd.so.2"), RPATH)))


def test_it_beats_dlopen_of_an_installed_copy_by_its_path():
    wheel = install(library(STALE), "site/nvidia/nccl/lib/libnccl.so.2")
    assert_served(launch(opener(), wheel, env={"PYTHONPATH": Path("site").absolute()}))
    assert wheel.read_bytes() == library(STALE).read_bytes()


def test_it_beats_dlopen_of_a_path_in_the_program_or_a_variable():
    assert_served(launch(opener(f'-DPATH="{library(STALE)}"')))
    assert_served(launch(opener(), library(STALE), env={"MY_NCCL": library(STALE)}))


def test_dlopen_of_an_unknown_copy_fails_with_advice_that_works():
    stale = library(STALE)
    seen = launch(opener(), stale)
    assert_stale_won(seen, stale, "opened by its path")
    assert f"put {stale.parent} on LD_LIBRARY_PATH" in seen.findings[0].advice
    assert_served(launch(opener(), stale, env={"LD_LIBRARY_PATH": stale.parent}))


def test_it_beats_ctypes_at_any_path_and_keeps_the_users_sitecustomize():
    Path("sitecustomize.py").write_text("print('theirs ran')")
    call = f"import ctypes; print('served by', ctypes.CDLL('{library(STALE)}').ncclAllReduce())"
    seen = launch(*python(call), env={"PYTHONPATH": Path.cwd()})
    assert_served(seen)
    assert "theirs ran" in seen.output


def test_a_copy_that_is_opened_but_never_called_does_no_harm():
    extension = linked_caller(library(STALE), *SHARED, RPATH, name="libextension.so")
    code = (
        f"import ctypes; ctypes.CDLL('{library(STALE, '-Wl,-z,now')}', ctypes.RTLD_GLOBAL);"
        f"print('served by', ctypes.CDLL('{extension}').all_reduce())"
    )
    assert_served(launch(sys.executable, "-I", "-c", code))  # -I: so it really is loaded


@pytest.mark.parametrize("flags", [(), ("-rdynamic",), ("-s",), ("-static",)])
def test_a_statically_linked_program_fails(flags):
    program = static_caller(*flags)
    assert_stale_won(launch(program), program, "statically linked")


def test_a_copy_inside_a_library_fails_although_other_calls_are_right():
    inside = static_caller(*SHARED, "-Wl,-Bsymbolic", name="libinside.so")
    code = f"import ctypes; print('served by', ctypes.CDLL('{inside}').all_reduce())"
    both = f'{linked_caller(library(STALE))} && "$@"'
    seen = launch("sh", "-c", both, "sh", *python(code))
    assert_stale_won(seen, inside, "statically linked")


def test_children_are_proven_one_by_one():
    caller = linked_caller(library(STALE), RPATH)
    assert_served(launch("sh", "-c", f"{caller} & {caller}; wait; exec env {caller}"), processes=3)


def test_a_child_that_drops_the_preload_fails():
    caller = linked_caller(library(STALE), RPATH)
    seen = launch("sh", "-c", f"{caller}; env -u LD_PRELOAD {caller}")
    assert_stale_won(seen, library(STALE), f"{caller} found that copy first")


def test_a_child_without_any_variables_is_found_by_what_it_maps():
    stale = library(STALE)
    child = ["env", "-i", str(linked_caller(stale, LINGER))]
    code = f"import ctypes, subprocess; ctypes.CDLL('{stale}'); subprocess.run({child})"
    seen = launch(sys.executable, "-I", "-c", code)  # the parent has it too, and never calls it
    assert_stale_won(seen, stale, "without the LD_*")


def test_a_child_without_a_loader_is_found_while_it_runs():
    program = static_caller("-static", LINGER)
    assert_stale_won(launch("sh", "-c", f"{program}; true"), program, "statically linked")


@pytest.mark.parametrize("flag", ["-Wl,-z,now", "-DCONSTRUCTOR"])
def test_a_library_that_is_only_preloaded_is_unused(flag):
    seen = launch("sh", "-c", "exec env true", on=library(FRESH, flag))
    assert (seen.status, seen.ranks) == (0, [])
    assert seen.error.startswith("library_unused: no call was bound")


def test_what_a_wrapper_brings_along_is_no_user_of_it():
    helper = linked_caller(library(STALE), *SHARED, "-Wl,-z,now", name="libhelper.so")
    seen = launch("true", on=library(FRESH, "-Wl,--no-as-needed", helper))
    assert seen.error.startswith("library_unused")


def test_stubs_that_look_the_functions_up_are_no_static_copy():
    stubs = opener("-DSTUB")
    assert_served(launch(stubs))
    seen = launch("sh", "-c", f"{stubs}; {static_caller()}")
    assert_stale_won(seen, static_caller(), "statically linked")


def test_a_build_with_address_sanitizer():
    fresh = library(FRESH, "-fsanitize=address")
    caller = linked_caller(library(STALE), "-fsanitize=address")
    runtime = read_linking(caller, os.environ).find("libasan.*")[1]
    for env in ({}, {"LD_PRELOAD": runtime}):
        seen = launch(caller, on=fresh, env=env)
        assert_served(seen, fresh)
        assert seen.status == 0


def test_the_wheel_of_another_python_is_known():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "other"], check=True)
    [packages] = Path("other").glob("lib/python*/site-packages")
    wheel = install(library(STALE), packages / "nvidia/nccl/lib/libnccl.so.2")
    assert_served(launch(opener(), wheel, pythons=[Path("other/bin/python").absolute()]))


def test_a_program_that_cannot_start_does_not_look_like_one_that_failed():
    Path("script").write_text("#!/no/such/shell\n")
    Path("script").chmod(0o755)
    seen = launch("./script")  # an exit status would pass CTest's WILL_FAIL
    assert (seen.status, "cannot run ./script" in seen.output) == (-signal.SIGABRT, True)


@pytest.mark.parametrize("launcher", ["local", "mpich"])
def test_every_rank_needs_its_own_proof(launcher):
    caller = linked_caller(library(STALE), RPATH)
    seen = launch(caller, launcher=launcher, ranks=3)
    assert_served(seen, processes=3)
    assert [rank.rank for rank in seen.ranks] == [0, 1, 2]
    script = f'[ "$RINGCHECK_RANK$PMI_RANK" = 1 ] || {caller}'
    assert "no call of rank 1 " in launch("sh", "-c", script, launcher=launcher, ranks=3).error


def test_a_build_that_changes_during_the_run_fails():
    fresh = install(library(FRESH), "build/libnccl.so.2")
    script = f"cp {library(STALE)} new && mv new {fresh} && {linked_caller(library(STALE))}"
    assert_stale_won(launch("sh", "-c", script, on=fresh), fresh, "rebuilt during the run")


def test_a_function_that_the_build_lacks_must_not_come_from_another_copy():
    newer = library(STALE, "-DNEWER")
    code = f"from ctypes import *; CDLL('{newer}', RTLD_GLOBAL); CDLL(None).ncclCommShrink()"
    assert "lacks that function" in launch(sys.executable, "-I", "-c", code).error


def test_a_wrapper_may_leave_calls_to_the_copy_that_it_links_to():
    wrapper = faulty_nccl(library(STALE))
    seen = launch(linked_caller(library(STALE)), on=wrapper)
    assert [(f.code, f.severity) for f in seen.findings] == [("partial_library", "warning")]
    assert [used.path for used in seen.ranks[0].libraries] == [str(wrapper), str(library(STALE))]


def test_folders_with_spaces_and_colons():
    fresh = install(library(FRESH), "my build: 2/lib/libnccl.so.2")
    assert_served(launch(linked_caller(library(STALE), RPATH), on=Path("my build: 2")), fresh)


def test_the_overlay_replaces_the_library_and_runtime_of_rocm_wheels_without_preloading():
    rccl, hip = library(STALE, name="librccl.so.1"), "libamdhip64.so.7"
    wheel = install(rccl, "site/_rocm_sdk_libraries/lib/librccl.so.1")
    Path("site/_rocm_sdk_core/lib").mkdir(parents=True)
    Path("site/_rocm_sdk_core/lib", hip).write_text("the wheel's")
    rpath = "-Wl,-rpath,$ORIGIN/../../_rocm_sdk_libraries/lib"
    install(linked_caller(rccl, *SHARED, RPATH, rpath, name="libt.so"), "site/torch/lib/libt.so")
    Path("site/torch/__init__.py").write_text(
        "import ctypes, os; here = os.path.dirname(__file__)\n"
        "print('served by', ctypes.CDLL(here + '/lib/libt.so').all_reduce())\n"
        f"print(open(here + '/../_rocm_sdk_core/lib/{hip}').read(), os.getenv('LD_PRELOAD'))\n"
    )
    fresh = install(library(FRESH, name="librccl.so.1"), "build/rccl/lib/librccl.so.1")
    Path("build/dist/rocm/lib").mkdir(parents=True)
    Path("build/dist/rocm/lib", hip).write_text("the build's")
    env = {"PYTHONPATH": wheel.parents[2]}
    seen = launch(*python("import torch"), on=Path("build"), env=env, pythons=[sys.executable])
    assert seen.output == f"served by {FRESH}\nthe build's None\n"
    assert (seen.findings, seen.ranks[0].libraries[0].path) == ([], str(fresh))
    assert wheel.read_bytes() == rccl.read_bytes()
    assert not list(Path("a run").rglob("overlay"))


def test_an_overlay_needs_a_wheel():
    with pytest.raises(UsageError, match="no Python with such a wheel"):
        prepare_injection(library(FRESH), "overlay", os.environ)


def test_a_missing_dependency_is_reported_before_anything_runs():
    gone = compiled("libgone.so", [NATIVE / "caller.cpp"], *SHARED, "-Wl,-soname,libgone.so")
    with pytest.raises(UsageError, match=r"cannot be loaded: libgone\.so"):
        prepare_injection(library(FRESH, "-Wl,--no-as-needed", gone), "auto", os.environ)


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 7", 7), ("kill -SEGV $$", -signal.SIGSEGV), ("kill -KILL $$", -signal.SIGKILL)],
)
def test_the_way_a_program_ends_passes_through(script, status):
    assert launch("sh", "-c", script).status == status


def test_a_signal_to_a_programs_own_group_comes_once():
    code = (
        "import os, signal, time; signal.signal(signal.SIGUSR1, lambda *_: print('got it'));"
        "os.killpg(0, signal.SIGUSR1); time.sleep(0.3)"
    )
    assert launch(*python(code)).output == "got it\n"


def test_a_hung_program_is_still_proven_and_leaves_no_files():
    Path("tmp").mkdir()
    script = f"trap '' TERM; {linked_caller(library(STALE))}; echo hung; exec sleep 100"
    seen = launch("sh", "-c", script, env={"TMPDIR": Path("tmp").absolute()}, stop_at=b"hung")
    assert_served(seen)
    assert (seen.status, list(Path("tmp").iterdir())) == (-signal.SIGKILL, [])


def test_a_full_temporary_folder_cannot_hide_a_call_to_another_copy():
    Path("tmp").mkdir()
    small_disk = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m a tmp && exec "$@"', "")
    if subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        missing("a small disk for tests needs a mount namespace")
    caller = linked_caller(library(STALE), RPATH)
    script = f"{caller}; while :; do cat /dev/zero >> tmp/all; env -u LD_PRELOAD {caller}; done"
    seen = launch("sh", "-c", script, env={"TMPDIR": Path("tmp").absolute()}, behind=small_disk)
    assert (seen.status, "temporary folder is full" in seen.output) == (-signal.SIGABRT, True)


def test_the_proof_knows_a_rank_by_its_launchers_own_variable(monkeypatch):
    monkeypatch.setattr(type(launcher_named("local")), "rank_variable", "NEW_LAUNCHER_RANK")
    seen = launch(linked_caller(library(STALE)), launcher="local", ranks=2)
    assert [rank.rank for rank in seen.ranks] == [0, 1]


def test_the_stack_of_a_hung_rank_is_its_own_and_not_the_witnesss():
    injection = prepare_injection(library(FRESH), "auto", os.environ)
    launcher = choose_launcher(LaunchOptions())
    probe, pids = HangProbe(launcher, {}), []
    command = Command(("sh", "-c", "echo $$; exec sleep 100"), probe.env)

    async def plan(runner):
        output = asyncio.Queue()
        job = Job("job", launcher.wrap(command, place(1)), injection=injection)
        async with runner.launch(job, output.put_nowait):
            pids.extend([int(await output.get()), probe._find_processes()[0].pid])

    run_work(plan, "test")
    assert pids[0] == pids[1]
