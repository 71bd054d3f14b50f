"""A real Slurm cluster on loopback, in a network namespace of its own."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.cli import wait_until
from support.needs import missing, program

_CONF = """\
ClusterName=ringcheck
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
{nodes}
PartitionName=main Nodes=ALL Default=YES State=UP OverSubscribe=NO
"""
_NODE = "NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=4"
_START = """
set -e
mount -t tmpfs tmpfs /dev/shm
ip link set lo up
ip address add 127.0.0.2/8 dev lo
head -c 128 /dev/urandom > munge.key
chmod 600 munge.key
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \
    --pid-file=munge.pid --seed-file=munge.seed &
while [ ! -S munge.socket ]; do sleep 0.02; done
mkdir state "$@"
slurmctld -D -c &
while [ ! -e state/clustername ]; do sleep 0.02; done  # or each slurmd waits a second to retry
for node; do slurmd -D -N "$node" & done
touch started
read -r _  # until the tests end, however they do
"""


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[str, ...]
    prefix: tuple[str, ...]  # runs a command inside the cluster's namespaces
    env: dict[str, str]

    def run(self, *command):
        env = {**os.environ, **self.env}
        return subprocess.run([*self.prefix, *command], env=env, capture_output=True, text=True)

    def jobs(self):
        return self.run("squeue", "--noheader", "--format=%i").stdout.split()

    def inside(self, *salloc):
        """Keyword arguments for `ringcheck()`; with salloc's arguments, in an allocation."""
        allocation = ("salloc", "--quiet", *map(str, salloc)) if salloc else ()
        return {"prefix": (*self.prefix, *allocation), "env": self.env}


@contextmanager
def slurm_cluster(size):
    if os.geteuid():
        pytest.skip("a Slurm cluster needs root")
    for name, package in (("slurmctld", "slurm-wlm"), ("munged", "munge"), ("ip", "iproute2")):
        program(name, package)
    namespaces = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc")
    if subprocess.run([*namespaces, "true"], capture_output=True).returncode:
        missing("a Slurm cluster needs namespaces, which this machine does not allow")
    nodes, host = tuple(f"n{index + 1}" for index in range(size)), socket.gethostname()
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:
        folder = Path(name)
        lines = [_NODE.format(name=n, host=host, port=17001 + i) for i, n in enumerate(nodes)]
        conf = folder / "slurm.conf"
        conf.write_text(
            _CONF.format(host=host.partition(".")[0], folder=folder, nodes="\n".join(lines))
        )
        env = {"SLURM_CONF": str(conf), "OMPI_MCA_btl": "self,tcp"}
        # The shell is process 1 of its namespace, so all daemons end with it.
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                [*namespaces, "sh", "-c", _START, "sh", *nodes],
                cwd=folder,
                env={**os.environ, **env},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            ) as keeper,
        ):
            enter = ("nsenter", f"--net=/proc/{keeper.pid}/ns/net")
            cluster = Cluster(nodes, enter, env)
            wait_until(lambda: (folder / "started").exists() or keeper.poll() is not None)
            assert keeper.poll() is None, (folder / "log").read_text()
            idle = ("sinfo", "--noheader", "--Node", "--states=idle", "--responding", "--format=%N")
            wait_until(lambda: len(cluster.run(*idle).stdout.split()) == size, seconds=90)
            yield cluster
