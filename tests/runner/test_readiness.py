"""A host that keeps a launch from starting is named, with what it lacks."""

import shutil
from pathlib import Path

import pytest

from support.bench import bench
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
)
from support.hosts import DOWN
from support.libraries import hip_double, rccl_double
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
    flags, options = under(hosts, launcher)
    result = gpu_bench(*flags, *host_file("h1:1", f"{DOWN}:1"), expect=2, **options)
    why = "srun: error: Unable to create step" if launcher == "srun" else "ssh: connect to host"
    assert_set_up_blamed(result, f"down cannot be reached by {flags[1]}: {why}")


def test_a_warning_does_not_hide_why_a_host_is_dead(hosts, script):
    ssh = script("ssh", 'echo "Warning: an old option" >&2; exec /usr/bin/ssh "$@"')
    flags, options = under(hosts, "mpich", env={"HYDRA_LAUNCHER_EXEC": Path(ssh).absolute()})
    result = gpu_bench(*flags, *host_file("h1:1", f"{DOWN}:1"), expect=2, **options)
    assert_set_up_blamed(result, "down cannot be reached by mpich: ssh: connect to host")


def test_a_host_without_a_route_back_is_named(hosts):
    flags, options = under(hosts, "mpich", env={"RINGCHECK_ADDRESS": "127.0.0.1"}, host="h1")
    result = gpu_bench(*flags, *host_file(*TWO_HOSTS), expect=2, **options)
    assert_set_up_blamed(result, "h2 cannot reach ringcheck (127.0.0.1: ")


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
