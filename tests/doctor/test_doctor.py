import json
import os
import shutil
import sys
from dataclasses import fields, replace
from pathlib import Path
from unittest import mock

import pytest
from msgspec import structs

from ringcheck.doctor.checkup import CudaDriver, Python, SlurmState, examine
from ringcheck.doctor.readiness import judge_jobs
from ringcheck.host import conf_files
from ringcheck.host.conf_files import read_conf_files
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.host.limits.shared_memory import examine_shared_memory
from ringcheck.host.mpi import probe_mpi4py
from ringcheck.model.launch.machine import Gpu
from support.cli import in_process, ringcheck

only_our_mpi = mock.patch.dict(os.environ, PATH="")  # each launcher on it would be run


@only_our_mpi
def look(library=None, python=sys.executable):
    return examine(python, ("pytest", "no_such_module"), library)


@only_our_mpi
def doctor(*args, **options):
    return in_process("doctor", *args, **options)


def missing(checkup, job_id, **changes):
    jobs = {job.id: job for job in judge_jobs(structs.replace(checkup, **changes))}
    assert jobs[job_id].ready == (not jobs[job_id].missing)
    return "\n".join(jobs[job_id].missing)


def test_a_gpu_machine_on_screen_and_as_json(driver_dir, shared_object, tmp_path):
    library = shared_object(os.fsdecode(b"[red]build\xff/lib/libnccl.so.2"), "-DVERSION=23007")
    conf = tmp_path / "site.conf"
    conf.write_text("NCCL_ALGO=Tree\nNCCL_PROTO=[b]LL\x1b[2J\nNCCL_TOKEN=hunter2\nexport A=hunter2")
    env = {
        "PATH": "",
        "NUM_GPUS": "",
        "FAKE_GPUS": "hhhh",
        "CUDA_VISIBLE_DEVICES": "0,1,2",
        "LD_LIBRARY_PATH": driver_dir,
        "NCCL_CONF_FILE": conf,
        "NCCL_ALGO": "Ring",
        "MY_PASSWORD": "hunter2",
    }
    screen = ringcheck("doctor", "--library", library.parents[1], env=env).stdout
    for expected in (
        "3 visible, 1 hidden, according to NVML; the driver supports CUDA 12.8",
        "0-2: H100, sm_90, 80 GiB",
        "NCCL 2.30.7",
        "[red]build",
        "(matches mpi4py)",
        "NCCL_ALGO=Tree  (overridden by the environment)",
        "NCCL_PROTO=[b]LL\n",
        "NCCL_TOKEN (value withheld)",
        "line 4 has no effect",
        "\nready      bench on GPUs\nready      bench on MPI\n",
    ):
        assert expected in screen

    text = ringcheck("doctor", "--json", "--library", library, env=env).stdout
    document = json.loads(text)
    assert "hunter2" not in screen + text
    assert document["format"] == 1
    assert len(document["gpu_inventory"]["gpus"]) == 3
    assert document["libraries"] == [
        {"kind": "nccl", "path": str(library), "version": "2.30.7", "problem": None}
    ]
    assert document["jobs"][0] == {
        "id": "bench_gpu",
        "title": "bench on GPUs",
        "ready": True,
        "missing": [],
    }
    manual = (Path(__file__).parents[2] / "docs/doctor.md").read_text()
    assert [key for key in document if f"| `{key}` |" not in manual] == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"FAKE_GPUS": "hhlh"}, "GPU 2 does not answer: GPU is lost"),
        ({"CUDA_VISIBLE_DEVICES": "0,9,1"}, "sees 1 of 2 GPUs"),
        ({"NUM_GPUS": 3}, "NUM_GPUS counts 1 GPU too many"),
        ({"FAKE_CUDA_STATUS": 802}, "cuInit returned error 802"),
        ({"NUM_GPUS": 2, "FAKE_NVML_STATUS": 9, "FAKE_CUDA_STATUS": 100}, "CUDA does not start"),
        ({"version": 2804}, "2.8.4, which is too old"),
    ],
)
def test_gpus_are_not_ready_where_bench_would_fail(driver_dir, shared_object, changes, words):
    library = shared_object("libnccl.so.2", f"-DVERSION={changes.get('version', 23007)}")
    env = {"PATH": "", "NUM_GPUS": "", "FAKE_GPUS": "hh", "LD_LIBRARY_PATH": driver_dir, **changes}
    job = json.loads(ringcheck("doctor", "--json", "--library", library, env=env).stdout)["jobs"][0]
    assert (job["id"], job["ready"]) == ("bench_gpu", False)
    assert words in job["missing"][0]


def test_missing_things_exit_0_and_bad_input_2(shared_object):
    crashing = shared_object("libnccl.so.2", "-DVERSION=-1")
    screen = " ".join(doctor("--library", crashing).stdout.split())
    assert "not ready bench on GPUs - NUM_GPUS is 0" in screen
    assert "libnccl.so.2 does not load" in screen
    assert "SIGABRT" in screen
    other = shared_object("libother.so")
    assert "not NCCL, RCCL or MPI" in doctor("--library", other, expect=2).stderr


def test_a_missing_dependency_is_named(shared_object):
    needed = shared_object("elsewhere/libneeded.so")
    flags = ("-DVERSION=22000", "-Wl,--no-as-needed", f"-L{needed.parent}", "-lneeded")
    checkup = look(shared_object("lib/librccl.so.1", *flags))
    assert "libneeded.so: cannot open" in missing(checkup, "bench_gpu")


def test_an_mpi_that_mpi4py_does_not_take_is_reported(monkeypatch):
    usual = probe_mpi4py().library
    assert look(usual).mpi4py.problem is None
    monkeypatch.setenv("LD_PRELOAD", str(usual))
    copy = Path(shutil.copy(usual, "libmpi.so.12"))
    assert f"loads {usual} in place of" in missing(look(copy), "bench_mpi")


def test_cures():
    checkup = look()
    assert "set NUM_GPUS" in missing(checkup, "bench_gpu", gpu_inventory=GpuInventory(known=False))
    assert "hides 8 GPUs" in missing(checkup, "bench_gpu", gpu_inventory=GpuInventory(hidden=8))
    amd = GpuInventory(vendor="amd")
    assert "no RCCL" in missing(checkup, "bench_gpu", gpu_inventory=amd, libraries=())
    assert "compute" in missing(checkup, "bench_gpu", cuda_driver=CudaDriver(problem="gone"))

    wrong = (replace(checkup.matching_launcher(), flavour="openmpi"),)
    assert "no mpiexec of MPICH" in missing(checkup, "bench_mpi", launchers=wrong)
    unset = dict.fromkeys(field.name for field in fields(SlurmState))
    for plugins, ready in [(("pmi2",), True), (("pmix",), False), (None, False)]:
        slurm = SlurmState(**{**unset, "job_id": "7", "mpi_plugins": plugins})
        assert (missing(checkup, "bench_mpi", launchers=wrong, slurm=slurm) == "") == ready
        assert missing(checkup, "several_hosts", launchers=(), slurm=slurm) == ""

    nothing = dict.fromkeys(checkup.programs)
    assert "no mpiexec" in missing(checkup, "several_hosts", launchers=(), slurm=None)
    assert "ssh" in missing(checkup, "several_hosts", programs=nothing, slurm=None)
    assert "install CMake" in missing(checkup, "test_ctest", programs=nothing)


def test_torch_and_shmem_are_judged_by_the_python_that_runs_tests(monkeypatch):
    Path("site/torch").mkdir(parents=True)
    Path("site/torch/__init__.py").write_text("raise SystemExit('it must not be imported')")
    Path("site/torch/version.py").write_text("__version__, hip = '2.9.0', '7.0'")
    Path("site/rocshmem4py.py").touch()
    monkeypatch.setenv("PYTHONPATH", "site")
    checkup = look()
    assert (checkup.python.torch, checkup.python.shmem_bindings[0]) == ("2.9.0", "rocshmem4py")
    assert "-m pip install no_such_module" in missing(checkup, "torch")
    assert "git was not found" in missing(checkup, "torch")
    assert missing(checkup, "shmem").startswith("it needs 2 GPUs, and this machine shows 0")
    assert missing(checkup, "test_pytest") == ""

    checkup = structs.replace(
        checkup,
        gpu_inventory=GpuInventory((Gpu(vendor="amd", selector="0"),) * 2),
        programs={**checkup.programs, "git": Path("git")},
        python=structs.replace(checkup.python, missing_modules=()),
    )
    assert missing(checkup, "torch") == missing(checkup, "shmem") == ""
    assert "no mpiexec" in missing(checkup, "shmem", launchers=())
    bare = Python(path="python", missing_modules=("pytest",))
    assert "no PyTorch" in missing(checkup, "torch", python=bare)
    assert "add --install" in missing(checkup, "shmem", python=bare)
    assert "pip install pytest" in missing(checkup, "test_pytest", python=bare)
    on_cpu = Python(path="python", torch="2.9.0+cpu", torch_uses_gpus=False)
    assert "built for the CPU" in missing(checkup, "torch", python=on_cpu)
    assert "cannot run /gone" in missing(look(python="/gone"), "test_pytest")


def test_dockers_default_shm_is_too_small(monkeypatch):
    usage = shutil.disk_usage("/")._replace(total=64 << 20, free=64 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "64 MiB may be too little" in examine_shared_memory().problem


def test_conf_files_in_the_order_of_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(conf_files, "_SYSTEM_DIR", tmp_path)
    for name in (".nccl.conf", "nccl.conf", "rccl.conf"):
        Path(name).write_text("NCCL_ALGO=Tree\n")

    def read(**env):
        files = read_conf_files({"HOME": str(tmp_path), **env})
        return {Path(file.path).name: file for file in files if file.path.startswith(str(tmp_path))}

    assert {name: file.settings[0].overridden_by for name, file in read().items()} == {
        ".nccl.conf": None,
        "nccl.conf": f"{tmp_path}/.nccl.conf:1",
        "rccl.conf": None,
    }
    os.mkfifo("pipe")
    Path("huge").write_bytes(b"#" * 100_000)
    for name, problem in [("gone", "No such file"), ("pipe", "not a regular"), ("huge", "64 KiB")]:
        files = read(NCCL_CONF_FILE=str(tmp_path / name))
        assert list(files) == [name, "nccl.conf", "rccl.conf"]
        assert problem in files[name].problems[0]
