"""Slurm's srun, and the allocation that ringcheck runs in. Finding them asks no controller."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.formats.hostlist import expand_hostlist
from ringcheck.host.mpi import MpiFlavour
from ringcheck.host.tools import NoAnswerError, ask, find_program, path_list, run_tool
from ringcheck.launch.launchers import Allocation, Launcher, Refusal
from ringcheck.library.find.linking import Linking
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import Placement

MPI_PLUGINS: dict[MpiFlavour, str] = {"openmpi": "pmix", "mpich": "pmi2"}

_CONF_DIRS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")  # the last is configless mode's
_TIMEOUT_SECONDS = 5
_COMPLAINT = re.compile(r"^srun: (?:error: )?(?!job \d+ queued)(.{1,200})", re.M)
_LOG_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Srun(Launcher):
    rank_variable = "SLURM_PROCID"
    size_variable = "SLURM_STEP_NUM_TASKS"
    node_variable = "SLURMD_NODENAME"
    is_scheduler = True
    mpi_advice = "in --launcher-args, MPICH needs --mpi=pmi2 and Open MPI --mpi=pmix"

    mpi_plugin: str | None = None

    def find(self, env: Mapping[str, str], mpi: MpiFlavour | None, beside: Path | None) -> Launcher:
        if (slurm := find_slurm(env)) is None:
            raise UsageError("srun is not on PATH; load Slurm or choose another --launcher")
        found = replace(self, program=str(slurm.srun), mpi_plugin=mpi and MPI_PLUGINS[mpi])
        if slurm.job_id:
            return replace(found, partition=None, nodes=None)
        return replace(found, queues=True)

    def options(self, placement: Placement, env: EnvChanges) -> list[str]:
        options = [
            *("--ntasks", str(placement.processes), "--label", "--unbuffered"),
            *("--export=ALL", "--kill-on-bad-exit=1"),
            *(self.unless_given("--mpi", self.mpi_plugin) if self.mpi_plugin else []),
            *(["--partition", self.partition] if self.partition else []),
        ]
        counts = {count for _, count in placement.hosts}
        if self.nodes and not counts:
            nodes = min(self.nodes, placement.processes)
            options += ["--nodes", str(nodes)]
            if placement.processes % nodes == 0:  # or Slurm fills the first node
                options += self.unless_given("--ntasks-per-node", str(placement.processes // nodes))
        elif len(counts) == 1:
            names = [name for name, _ in placement.hosts]
            options += ["--nodes", str(len(names)), "--nodelist", ",".join(names)]
            options += ["--ntasks-per-node", str(*counts)]
        elif counts:
            tasks = (name for name, count in placement.hosts for _ in range(count))
            options += ["--distribution=arbitrary", "--nodelist", ",".join(tasks)]
        return options

    def allocation(self, env: Mapping[str, str]) -> Allocation | None:
        if (slurm := find_slurm(env)) and slurm.job_id:
            return Allocation(self.name, slurm.nodes, slurm.gpus_per_node)
        return None

    def can_start(self, mpi: MpiFlavour, linking: Linking, variables: Collection[str]) -> bool:
        """Also where an MPI was built for Slurm's own PMI, as Open MPI can be up to version 4."""
        if super().can_start(mpi, linking, variables):
            return True
        if mpi != "openmpi":
            return bool(linking.find(r"libpmi\..*"))
        return bool(linking.find(r"libopen-rte.*")) and any(v.startswith("PMI_") for v in variables)

    def side_by_side(self, max_wait: int | None = None, overcommit: bool = False) -> Launcher:
        """Left alone, srun queues for a host that is down, and for what an ended step holds."""
        args = [f"--immediate={max_wait}"] if max_wait else []
        if not self.queues:  # then it starts a step of the allocation
            args += ["--overlap", "--overcommit"] if overcommit else ["--overlap"]
        return replace(self, args=(*args, *self.args), queues=self.queues and not max_wait)

    def read_refusal(self, log: Path) -> Refusal | None:
        with log.open(errors="replace") as file:
            said = _COMPLAINT.search(file.read(_LOG_HEAD_BYTES))
        if said and said[1].endswith("nodes are busy"):  # of a host that is down it says more first
            return Refusal("Slurm has given it to another job", busy=True)
        return Refusal(f"srun: {said[1]}", busy=False) if said else None


@dataclass(frozen=True)
class Slurm:
    srun: Path
    job_id: str | None  # None outside an allocation
    nodes: tuple[str, ...]
    gpus_per_node: int | None  # only where Slurm states it


def find_slurm(env: Mapping[str, str] = os.environ) -> Slurm | None:
    srun = find_program("srun", path_list(env, "PATH"))
    if srun is None:
        return None
    job_id = env.get("SLURM_JOB_ID") or env.get("SLURM_JOBID")
    if not job_id:
        return Slurm(srun, None, (), None)
    return Slurm(srun, job_id, _nodes(env), _gpus_per_node(env))


def find_slurm_conf(srun: Path, env: Mapping[str, str]) -> Path | None:
    if named := env.get("SLURM_CONF"):
        candidates = [Path(named)]
    else:
        own = srun.resolve().parent.parent / "etc"
        candidates = [Path(folder, "slurm.conf") for folder in (own, *_CONF_DIRS)]
    return next(filter(os.path.isfile, candidates), None)


def ask_srun(srun: Path, conf: Path, env: Mapping[str, str]) -> tuple[str, tuple[str, ...]]:
    """Returns its version and MPI plugins. Without `conf`, srun would search DNS for one."""
    env = {**env, "SLURM_CONF": str(conf)}
    version = ask(srun, "--version", env=env, timeout=_TIMEOUT_SECONDS).strip().rpartition(" ")[2]
    listing = run_tool(srun, "--mpi=list", env=env, timeout=_TIMEOUT_SECONDS)
    if listing.problem:
        raise NoAnswerError(listing.problem)
    # Older releases log the list to stderr, each line after "srun: ".
    plugins = re.findall(r"^(?:srun:)?[ \t]+(\w+)$", f"{listing.stdout}\n{listing.stderr}", re.M)
    return version, tuple(sorted(set(plugins)))


def _nodes(env: Mapping[str, str]) -> tuple[str, ...]:
    variable = "SLURM_JOB_NODELIST" if env.get("SLURM_JOB_NODELIST") else "SLURM_NODELIST"
    try:
        return tuple(expand_hostlist(env.get(variable, "")))
    except ValueError as error:
        raise UsageError(f"{variable} is not a host list: {error}; correct or unset it") from None


def _gpus_per_node(env: Mapping[str, str]) -> int | None:
    """Returns what the job asked for (`4`, `a100:2,v100:2`), or else what this node was given."""
    for variable in ("SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"):
        counts = [entry.rpartition(":")[2] for entry in env.get(variable, "").split(",")]
        if all(re.fullmatch(r"[0-9]{1,6}", count) for count in counts):
            return sum(map(int, counts))
    return None
