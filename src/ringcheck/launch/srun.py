"""Slurm's srun, and the allocation that ringcheck runs in."""

import functools
import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ringcheck.formats.hostlist import expand_hostlist
from ringcheck.host.mpi import MpiFlavour
from ringcheck.host.tools import NoAnswerError, ask, find_program, path_list, run_tool
from ringcheck.launch.launchers import Allocation, Launcher, Refusal
from ringcheck.launch.slurm_shares import (
    gpu_count,
    read_granted_gpus,
    requested_gpus,
    tasks_by_node,
)
from ringcheck.library.find.linking import Linking
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import EnvChanges
from ringcheck.model.launch.placement import Placement

MPI_PLUGINS: dict[MpiFlavour, str] = {"openmpi": "pmix", "mpich": "pmi2"}

_CONF_DIRS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")  # the last is configless mode's
_TIMEOUT_SECONDS, _CONTROLLER_SECONDS = 5, 30
_COMPLAINT = re.compile(r"^srun: (?:error: )?(?!job \d+ queued)(.{1,200})", re.M)
_NO_STEP = re.compile(r"^srun: error: Unable to (allocate resources|create step)", re.M)
_LOG_HEAD_BYTES = 1 << 16
# A step inherits these from its job, or from the step in which it is started.
_PER_TASK = re.compile(
    r"S(LURM|RUN)_((CPU|GPU|MEM|TRES)_BIND\w*|(CPUS|GPUS|TRES)_PER_TASK|NTASKS_PER_\w+|DISTRIBUTION)"
)
_GPUS_PER_TASK = re.compile(r"--gpus-per-task[=\0]([\w.-]+:)?([0-9]{1,6})(?![^\0])")
_TASKS_PER_NODE = re.compile(r"--ntasks-per-node[=\0]([0-9]{1,6})")
# Requests for GPUs that cannot stand for a step on other nodes or of other tasks than the job's.
_GPUS_NOT_BY_NODE = ("SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU")
_GPU_REQUESTS = ("-G", "--gpus", "--gres", "--gpus-per-node", "--gpus-per-task")


@dataclass(frozen=True)
class _Job:
    tasks: Mapping[str, int]  # by node
    gpus: Mapping[str, int]  # by node, if steps must ask for them
    in_step: bool


@dataclass(frozen=True)
class Srun(Launcher):
    rank_variable = "SLURM_PROCID"
    size_variable = "SLURM_STEP_NUM_TASKS"
    node_variable = "SLURMD_NODENAME"
    is_scheduler = True
    host_flags = r"-[wF].*|--(nodelist|nodefile)"
    mpi_advice = "in --launcher-args, MPICH needs --mpi=pmi2 and Open MPI --mpi=pmix"

    mpi_plugin: str | None = None
    job: _Job | None = None  # the allocation in which it starts steps
    shows_all_gpus: bool = False

    def find(self, env: Mapping[str, str], mpi: MpiFlavour | None, beside: Path | None) -> Launcher:
        if (slurm := find_slurm(env)) is None:
            raise UsageError("srun is not on PATH; load Slurm or choose another --launcher")
        found = replace(self, program=str(slurm.srun), mpi_plugin=mpi and MPI_PLUGINS[mpi])
        if slurm.job_id:
            in_step = "SLURM_STEP_ID" in env
            unstated = in_step and not env.get("SLURM_GPUS_PER_NODE")  # srun keeps --gpus to itself
            must_ask = unstated or any(map(env.get, _GPUS_NOT_BY_NODE))
            gpus = self.gpus_by_node(env) if must_ask else {}
            job = _Job(tasks_by_node(env, slurm.nodes), gpus, in_step)
            return replace(found, partition=None, nodes=None, job=job)
        return replace(found, queues=True)

    def options(self, placement: Placement, env: EnvChanges) -> list[str]:
        options = [
            *("--ntasks", str(placement.processes), "--label", "--unbuffered"),
            *("--export=ALL", "--kill-on-bad-exit=1"),
            *(self.unless_given("--mpi", self.mpi_plugin) if self.mpi_plugin else []),
            *(["--partition", self.partition] if self.partition else []),
            *(self._step_options(self.job, placement) if self.job else []),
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

    def wrap(self, command: Command, placement: Placement) -> tuple[Command, ...]:
        inherited = [name for name in os.environ if _PER_TASK.fullmatch(name)]
        if self._reshapes(placement):
            command = command.without_inherited(inherited)
        elif self.shows_all_gpus:
            command = command.without_inherited(name for name in inherited if "GPU" in name)
        if self.job and self._gpu_request(self.job, placement):
            command = command.without_inherited({"SLURM_GPUS"} & os.environ.keys())
        args = self._unbound(placement) if self.shows_all_gpus else self.args
        return Launcher.wrap(replace(self, args=args), command, placement)

    def allocation(self, env: Mapping[str, str]) -> Allocation | None:
        if (slurm := find_slurm(env)) and slurm.job_id:
            return Allocation(self.name, slurm.nodes)
        return None

    def gpus_by_node(self, env: Mapping[str, str]) -> Mapping[str, int]:
        """Only the controller knows them after --gres, or where --gpus falls unevenly."""
        if not ((slurm := find_slurm(env)) and slurm.job_id):
            return {}
        conf = None if env.get("SLURM_GPUS_PER_NODE") else find_slurm_conf(slurm.srun, env)
        granted = _ask_for_gpus(slurm.srun, conf, slurm.job_id) if conf else {}
        return granted if any(granted.values()) else requested_gpus(env, slurm.nodes)

    def with_all_gpus(self) -> Launcher:
        return replace(self, shows_all_gpus=True)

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
            head = file.read(_LOG_HEAD_BYTES)
        said, is_final = _COMPLAINT.search(head), bool(_NO_STEP.search(head))
        if said and said[1].endswith("nodes are busy"):  # of a host that is down it says more first
            return Refusal("Slurm has given it to another job", busy=True, is_final=is_final)
        return Refusal(f"srun: {said[1]}", busy=False, is_final=is_final) if said else None

    def _reshapes(self, placement: Placement) -> bool:
        """Whether the step needs other tasks than its job asked for, as with one task per node."""
        job = self.job
        return bool(
            job and (job.in_step or any(n > job.tasks.get(h, 0) for h, n in placement.hosts))
        )

    def _step_options(self, job: _Job, placement: Placement) -> list[str]:
        options = []
        if job.in_step:  # which holds what the new step would wait for
            options += self.unless_given("--overlap")
        if self._reshapes(placement):
            options += self.unless_given("--overcommit", aliases=("-O",))
        return options + self._gpu_request(job, placement)

    def _gpu_request(self, job: _Job, placement: Placement) -> list[str]:
        """Returns the option that gives the step all the job's GPUs on its nodes, if needed."""
        keeps_tasks = not (self._reshapes(placement) or self.shows_all_gpus)
        shares = [(job.gpus.get(host, 0), tasks) for host, tasks in placement.hosts]
        total = sum(gpus for gpus, _ in shares)
        if not total or (keeps_tasks and "SLURM_GPUS_PER_TASK" in os.environ):
            return []
        # With --overlap, Slurm 22.05 meets a total with one GPU on each node but the last.
        overlaps = job.in_step or not self.unless_given("--overlap")
        per_task = total // placement.processes
        if shares[1:] and len(set(job.gpus.values())) == 1:
            request = f"--gpus-per-node={total // len(shares)}"
        elif shares[1:] and overlaps and all(gpus == per_task * tasks for gpus, tasks in shares):
            request = f"--gpus-per-task={per_task}"
        else:
            request = f"--gpus={total}"
        return self.unless_given(request, aliases=_GPU_REQUESTS)

    def _unbound(self, placement: Placement) -> tuple[str, ...]:
        """Returns the user's arguments, but for --gpus-per-task, which hides the other tasks'."""
        line = "\0".join(self.args)
        if not (asked := _GPUS_PER_TASK.search(line)) or not self.unless_given("--gpu-bind"):
            return self.args
        if stated := _TASKS_PER_NODE.search(line):
            tasks = int(stated[1])
        elif placement.hosts or self.nodes:
            shares = [count for _, count in placement.hosts]
            tasks = max(shares) if shares else math.ceil(placement.processes / (self.nodes or 1))
        else:  # second best: where no cgroup hides the GPUs of other jobs, it shows them too
            return (*self.args, "--gpu-bind=none")
        by_node = f"--gpus-per-node={asked[1] or ''}{int(asked[2]) * tasks}"
        return tuple(line.replace(asked[0], by_node).split("\0"))


@dataclass(frozen=True)
class Slurm:
    srun: Path
    job_id: str | None  # None outside an allocation
    nodes: tuple[str, ...]
    gpus_per_node: int | None  # only where the job's variables state it


def find_slurm(env: Mapping[str, str] = os.environ) -> Slurm | None:
    srun = find_program("srun", path_list(env, "PATH"))
    if srun is None:
        return None
    job_id = env.get("SLURM_JOB_ID") or env.get("SLURM_JOBID")
    if not job_id:
        return Slurm(srun, None, (), None)
    per_node = gpu_count(env, "SLURM_GPUS_PER_NODE") or gpu_count(env, "SLURM_GPUS_ON_NODE")
    return Slurm(srun, job_id, _nodes(env), per_node)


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


@functools.cache
def _ask_for_gpus(srun: Path, conf: Path, job_id: str) -> dict[str, int]:
    question = (srun.with_name("scontrol"), "--details", "show", "job", job_id)
    try:
        env = {**os.environ, "SLURM_CONF": str(conf)}
        return read_granted_gpus(ask(*question, env=env, timeout=_CONTROLLER_SECONDS))
    except (NoAnswerError, ValueError):
        return {}
