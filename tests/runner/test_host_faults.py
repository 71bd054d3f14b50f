"""A host that keeps a launch from starting is named, with what it lacks."""

import shutil
from pathlib import Path

import pytest

from support.bench import bench
from support.build import compiled
from support.cli import read_result, ringcheck
from support.clusters import (
    LAUNCHERS,
    ONE_SIZE,
    TWO_HOSTS,
    assert_set_up_blamed,
    gpu_bench,
    host_file,
    own_python,
    under,
    with_dead_host,
)
from support.hosts import DOWN
from support.libraries import NATIVE, hip_double, rccl_double
from support.ranks import write_tests

pytestmark = pytest.mark.xdist_group("hosts")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_host_that_lacks_our_python_is_named(hosts, launcher):
    flags, options = under(hosts, launcher)
    command = own_python("python")
    with hosts.without("python", "h2"):
        result = gpu_bench(*flags, *host_file(*TWO_HOSTS), program=command, expect=2, **options)
    assert_set_up_blamed(result, f"h2 lacks {command[0]}, the Python that runs ringcheck;")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_dead_host_is_named(hosts, launcher):
    flags, options = with_dead_host(hosts, launcher)
    result = gpu_bench(*flags, *host_file(*TWO_HOSTS), expect=2, **options)
    why = "srun: error: Task launch for" if launcher == "srun" else "ssh: connect to host h2"
    assert_set_up_blamed(result, f"h2 cannot be reached by {flags[1]}: {why}")


def test_a_host_that_slurm_does_not_know_is_named(hosts):
    flags, options = under(hosts, "srun")
    result = gpu_bench(*flags, *host_file("h1:1", f"{DOWN}:1"), expect=2, **options)
    assert_set_up_blamed(result, "down cannot be reached by srun: srun: error: Unable to create")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_no_host_is_blamed_for_an_argument_that_the_launcher_refuses(hosts, launcher):
    flags, options = under(hosts, launcher)
    flags += (*host_file(*TWO_HOSTS), "--launcher-args=--bogus")
    result = gpu_bench(*flags, expect=2, **options)
    assert_set_up_blamed(result, f"{flags[1]} starts nothing on any of h1, h2: ")
    assert "bogus" in result["reason"]


def test_nor_is_the_library_where_srun_was_to_obtain_the_hosts(hosts):
    flags = ("--nodes", 2, "--ranks", 2, "--launcher-args=--bogus")
    assert_set_up_blamed(gpu_bench(*flags, expect=2, **hosts.inside()), "srun starts nothing: ")


def test_an_argument_that_withholds_our_variables_is_explained(hosts):
    flags, options = under(hosts, "srun")
    flags += (*host_file("h1:1"), "--launcher-args=--export=NONE")
    assert_set_up_blamed(gpu_bench(*flags, expect=2, **options), "h1 gets no RINGCHECK_")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_host_without_a_route_back_is_named(hosts, launcher):
    flags, options = under(hosts, launcher, env={"RINGCHECK_ADDRESS": "127.0.0.1"}, host="h1")
    result = gpu_bench(*flags, *host_file(*TWO_HOSTS), expect=2, **options)
    assert_set_up_blamed(result, "h2 cannot reach ringcheck (127.0.0.1: ")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_host_that_lacks_what_a_preloaded_library_needs_is_named(hosts, launcher):
    """As with `--library` for MPI. Not even Python starts there."""
    flags, options = under(hosts, launcher)
    source = NATIVE / "hip_double.cpp"
    needed = compiled("libneeded.so", [source], "-shared", "-fPIC", "-Wl,-soname,libneeded.so")
    linked = ("-Wl,--no-as-needed", needed, f"-Wl,-rpath,{needed.parent}")
    preloaded = compiled("libpreloaded.so", [source], "-shared", "-fPIC", *linked)
    flags += (*host_file(*TWO_HOSTS), "--env", f"LD_PRELOAD={preloaded}")
    with hosts.without(needed.parent, "h2"):
        result = gpu_bench(*flags, expect=2, **options)
    assert_set_up_blamed(result, "h2 lacks libneeded.so;")


def test_a_host_that_lacks_what_the_library_needs_is_named(hosts):
    with hosts.without(hip_double().parent, "h2"):
        result = gpu_bench(*host_file(*TWO_HOSTS), expect=2, **hosts.inside())
    lack = f"cannot load {rccl_double()}: {hip_double()}"
    assert_set_up_blamed(result, f"h2 cannot take part: {lack}")


def test_each_host_that_lacks_the_library_is_named_though_one_starts_late(hosts, script):
    Path("build").mkdir()
    library = Path(shutil.copy(rccl_double(), "build")).absolute()
    ssh = script("ssh", 'case " $* " in *" h2 "*) sleep 1;; esac; exec /usr/bin/ssh "$@"')
    flags, options = under(hosts, "mpich", env={"HYDRA_LAUNCHER_EXEC": Path(ssh).absolute()})
    flags += ("--library", library, *host_file(*TWO_HOSTS), *ONE_SIZE)
    with hosts.without("build", "h1", "h2"):
        result = bench(*flags, expect=2, **options)
    assert_set_up_blamed(result, f"each of h1, h2 lacks {library};")


def test_a_host_that_lacks_the_tests_is_named(hosts):
    tests = Path(write_tests("suite/test_a.py", "def test_a(): pass\n")).absolute()
    flags = ("--pytest", tests, "--ranks", 2, *host_file(*TWO_HOSTS), "--out", "run")
    with hosts.without("suite", "h2"):
        ringcheck("test", *flags, expect=2, **hosts.inside())
    assert_set_up_blamed(read_result("run"), f"h2 lacks {tests};")
