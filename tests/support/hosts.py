"""A cluster on one machine: hosts in namespaces of their own, with a real sshd and a real Slurm.

Each host has its own name, address, processes, /dev/shm and mounts, and two GPUs as far as Slurm
knows. Their network leads nowhere else. Files are shared until a test hides them.
"""

import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support.cli import wait_until
from support.needs import missing, program

LOGIN = "login"  # where ringcheck runs, unless a test says otherwise
HOSTS = ("h1", "h2", "h3")
DOWN = "down"  # has an address, and refuses every connection
GPUS = 2

ADDRESSES = {name: f"192.0.2.{i}" for i, name in enumerate((*HOSTS, LOGIN, DOWN), 1)}
_LOOPBACK_ONLY = ("OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_btl_tcp_if_include", "HYDRA_IFACE")
_NAMESPACES = ("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc")
_PROGRAMS = {
    "/usr/sbin/sshd": "openssh-server",
    "ssh": "openssh-client",
    "slurmctld": "slurm-wlm",
    "munged": "munge",
    "ip": "iproute2",
}
_FILES = {
    "ssh_config": """\
BatchMode yes
IdentityFile {folder}/key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
KexAlgorithms curve25519-sha256
""",
    "sshd_config": """\
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
PasswordAuthentication no
StrictModes no
PidFile none
SetEnv HOME={folder}
""",
    "slurm.conf": """\
ClusterName=ringcheck
SlurmctldHost={login}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
NodeName={hosts} CPUs=4 Gres=gpu:{gpus}
PartitionName=main Nodes=ALL Default=YES State=UP OverSubscribe=NO
""",
    "gres.conf": "Name=gpu File={folder}/gpu[0-1]\n",
    # This shell is process 1 of its namespace, so every host ends with it.
    "switch.sh": """\
set -e
mount -t tmpfs tmpfs /run
mkdir /run/sshd /run/network state
mount --bind hosts /etc/hosts
mount --bind ssh_config /etc/ssh/ssh_config
mount --bind /dev/null /etc/resolv.conf
ln -s /dev/zero gpu0  # Slurm wants devices
ln -s /dev/full gpu1
ssh-keygen -q -t ed25519 -N '' -f key
echo "* $(cat key.pub)" > known_hosts
head -c 128 /dev/urandom > munge.key
chmod 600 munge.key
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \\
    --pid-file=munge.pid --seed-file=munge.seed &
while [ ! -S munge.socket ]; do sleep 0.02; done
ip link add switch type bridge
ip address add {down}/24 dev switch
ip link set switch up
exec 3< /proc/self/ns/net
for host; do {namespaces} sh host.sh "$host" & done
read -r _  # until the tests end, however they do
""",
    "host.sh": """\
set -e
hostname "$1"
mkdir "$1"
mount -t tmpfs tmpfs /dev/shm
ip link set lo up
ip link add eth0 type veth peer name "to-$1" netns /proc/self/fd/3
nsenter --net=/proc/self/fd/3 ip link set "to-$1" master switch up
exec 3<&-
ip address add "$(awk -v name="$1" '$2 == name {{ print $1 }}' hosts)/24" dev eth0
ip link set eth0 up
if [ "$1" = {login} ]; then
    slurmctld -D -c &
else
    /usr/sbin/sshd -e -f "$PWD/sshd_config"
    while [ ! -e state/clustername ]; do sleep 0.05; done
    slurmd -D &
fi
readlink /proc/self/ns/pid > "$1.starting"
mv "$1.starting" "$1.started"
sleep infinity &
wait
""",
}


@dataclass(frozen=True)
class Cluster:
    folder: Path
    inits: dict[str, int]  # the first process of each host

    def inside(self, *salloc, host=LOGIN):
        """Keyword arguments for `ringcheck()`; with salloc's arguments, in an allocation."""
        enter = f'exec nsenter --target {self.inits[host]} -n -m -u -p --wdns="$PWD" "$@"'
        env = [f"--unset={name}" for name in _LOOPBACK_ONLY]
        env += [f"SLURM_CONF={self.folder}/slurm.conf", "RCCL_DOUBLE_NETWORK=/run/network"]
        allocation = ("salloc", "--quiet", *map(str, salloc)) if salloc else ()
        return {"prefix": ("sh", "-c", enter, "sh", "env", *env, *allocation)}

    def run(self, *command, host=LOGIN):
        argv = [*self.inside(host=host)["prefix"], *map(str, command)]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    @contextmanager
    def mounted(self, source, target, *hosts, size="50%"):
        """On these hosts, the file or folder `target` shows `source`. None is an empty folder."""
        empty = ("-t", "tmpfs", "-o", f"size={size}", "tmpfs")
        what = ("--bind", Path(source).absolute()) if source else empty
        target = Path(target).absolute()
        with ExitStack() as undo:
            for host in hosts:
                enter = ("nsenter", "--target", str(self.inits[host]), "--mount", "--pid")
                subprocess.run([*enter, "mount", *what, target], check=True)
                undo.callback(subprocess.run, [*enter, "umount", "--lazy", target], check=True)
            yield

    def cut_off(self, host):
        """Words for the end of a `prefix`: while that command runs, `host` is out of its reach.

        Within an allocation, Slurm thus grants the host first, and does not learn of the loss.
        """
        route = f"unreachable {ADDRESSES[host]}"
        script = f'ip route add {route}; trap "ip route del {route}" EXIT; "$@"'
        return ("sh", "-c", script, "sh")

    def without(self, folder, *hosts):
        """On these hosts the folder is empty, and what they write there stays theirs."""
        return self.mounted(None, folder, *hosts)


@pytest.fixture(scope="session")
def hosts():
    """The one cluster of a test run. Mark its tests `xdist_group("hosts")`."""
    with start_cluster() as cluster:
        yield cluster


@contextmanager
def start_cluster():
    if os.geteuid():
        pytest.skip("hosts in namespaces need root")
    for name, package in _PROGRAMS.items():
        program(name, package)
    if subprocess.run([*_NAMESPACES, "true"], capture_output=True).returncode:
        missing("a cluster needs namespaces, which this machine does not allow")
    with tempfile.TemporaryDirectory(prefix="hosts-") as name:
        folder, names = Path(name), (LOGIN, *HOSTS)
        _write_files(folder)
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                [*_NAMESPACES, "sh", "switch.sh", *names],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "SLURM_CONF": str(folder / "slurm.conf")},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            ) as switch,
        ):
            try:
                wait_until(lambda: len(list(folder.glob("*.started"))) == len(names))
                cluster = Cluster(folder, _first_processes(switch.pid, folder))
                idle = ("sinfo", "-h", "--Node", "--states=idle", "--responding", "--format=%N")
                wait_until(lambda: tuple(cluster.run(*idle).stdout.split()) == HOSTS, seconds=60)
            except AssertionError:
                pytest.fail(f"the cluster did not start:\n{(folder / 'log').read_text()}")
            yield cluster


def _write_files(folder):
    values = {"folder": folder, "login": LOGIN, "hosts": ",".join(HOSTS), "gpus": GPUS}
    values |= {"down": ADDRESSES[DOWN], "namespaces": " ".join(_NAMESPACES)}
    for name, text in _FILES.items():
        (folder / name).write_text(text.format(**values))
    addresses = {"localhost": "127.0.0.1", **ADDRESSES}
    (folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in addresses.items()))


def _first_processes(switch, folder):
    """Returns them by host. They are the children of `unshare`, in the switch's shell."""
    hosts = {path.read_text().strip(): path.stem for path in folder.glob("*.started")}
    [shell] = psutil.Process(switch).children()
    firsts = (first.pid for unshare in shell.children() for first in unshare.children())
    return {hosts[str(Path(f"/proc/{pid}/ns/pid").readlink())]: pid for pid in firsts}
