"""Runs ringcheck on the cluster of `support/hosts.py`, under each launcher."""

import os
import sys
from pathlib import Path

from support.bench import bench
from support.libraries import rccl_double
from support.needs import missing, program

ONE_SIZE = ("--min-bytes", "1K", "--max-bytes", "1K", "--iters", 1)
MPIEXECS = ("mpich", "openmpi", "openmpi5")
LAUNCHERS = (*MPIEXECS, "srun")
TWO_HOSTS = ("h1:1", "h2:1")


def openmpi5():
    prefix = Path(os.environ.get("OPENMPI5_VENV", "/opt/ringcheck-openmpi5"))
    if not (prefix / "bin/mpiexec").exists():
        missing(f"{prefix} has no mpiexec of Open MPI 5")
    return prefix


def under(hosts, launcher, *salloc, env=None, **where):
    """The flags and the keyword arguments of `ringcheck()` that make it use this launcher."""
    env, path = dict(env or {}), os.environ["PATH"]
    if launcher == "mpich":
        env["PATH"] = f"{sys.prefix}/bin:{path}"
    if launcher == "openmpi":
        program("mpiexec.openmpi", "openmpi-bin")
        env["PATH"] = f"/usr/bin:{path}"
    if launcher == "openmpi5":
        env["PATH"] = f"{openmpi5()}/bin:{path}"
    if launcher == "srun":
        salloc = salloc or ("--nodes", 3)
    return ("--launcher", launcher.rstrip("5")), {"env": env, **hosts.inside(*salloc, **where)}


def with_dead_host(hosts, launcher):
    """As `under`, but h2 dies once any allocation has been granted."""
    flags, options = under(hosts, launcher)
    return flags, {**options, "prefix": (*options["prefix"], *hosts.cut_off("h2"))}


def host_file(*lines):
    Path("hosts").write_text("".join(f"{line}\n" for line in lines))
    return ("--hostfile", "hosts")


def gpu_bench(*args, env=None, **options):
    """On the double, where each host has two GPUs and ringcheck's own has none."""
    env = {"NUM_GPUS": "", **(env or {})}
    flags = ("--library", rccl_double(), "--env", "DOUBLE_GPUS=2", *ONE_SIZE)
    return bench(*flags, *args, env=env, **options)


def hosts_of(result, job=-1):
    return " ".join(rank["host"] for rank in result["jobs"][job]["ranks"])


def own_python(folder):
    """Another path to the Python of the tests, which a host can be made to lack."""
    Path(folder, "bin").mkdir(parents=True)
    for name in ("pyvenv.cfg", "lib", "bin/python"):
        Path(folder, name).symlink_to(Path(sys.prefix, name))
    return (str(Path(folder, "bin/python").absolute()), "-m", "ringcheck")


def assert_set_up_blamed(result, words):
    assert result["verdict"] == "no_verdict"
    assert result["reason"].startswith(words)
    assert "the set-up is at fault, not the library" in result["reason"]
    assert {case["status"] for case in result["cases"]} <= {"not_run"}
