from pathlib import Path

import pytest

from ringcheck.launch.srun import ask_srun, find_slurm, find_slurm_conf
from ringcheck.model.errors import UsageError
from support.needs import program


def test_an_allocation_is_read_without_running_srun(script):
    script("bin/srun", "touch asked")
    assert find_slurm({}) is None
    env = {"PATH": "bin", "SLURM_JOB_NODELIST": "n[1-2]"}
    assert find_slurm(env).nodes == ()
    env["SLURM_JOB_ID"] = "7"
    slurm = find_slurm(env)
    assert (slurm.job_id, slurm.nodes, slurm.gpus_per_node) == ("7", ("n1", "n2"), None)
    assert find_slurm({**env, "SLURM_GPUS_PER_NODE": "a100:2,v100:1"}).gpus_per_node == 3
    assert find_slurm({**env, "SLURM_GPUS_ON_NODE": "8"}).gpus_per_node == 8
    with pytest.raises(UsageError, match="SLURM_JOB_NODELIST is not a host list"):
        find_slurm({**env, "SLURM_JOB_NODELIST": "n[1"})
    assert not Path("asked").exists()


def test_real_srun_lists_its_plugins(tmp_path):
    srun = Path(program("srun", "slurm-wlm"))
    conf = tmp_path / "slurm.conf"
    assert find_slurm_conf(srun, {"SLURM_CONF": str(conf)}) is None
    conf.write_text("ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\n")
    assert find_slurm_conf(srun, {"SLURM_CONF": str(conf)}) == conf
    version, plugins = ask_srun(srun, conf, {})
    assert version[0].isdigit()
    assert {"none", "pmi2"} <= set(plugins)
