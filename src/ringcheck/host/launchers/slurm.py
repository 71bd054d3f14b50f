"""Slurm, and the allocation that this process runs in. No controller is ever contacted."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ringcheck.formats.hostlist import expand_hostlist
from ringcheck.host.tools import NoAnswerError, ask, find_program, path_list, run_tool
from ringcheck.model.errors import UsageError

_CONF_DIRS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")  # the last is configless mode's
_TIMEOUT_SECONDS = 5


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
    """Its version and MPI plugins. With no file to read, srun would search DNS for a controller."""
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
    """What the job asked for (`4`, `a100:2,v100:2`), or else what this node was given."""
    for variable in ("SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"):
        counts = [entry.rpartition(":")[2] for entry in env.get(variable, "").split(",")]
        if all(re.fullmatch(r"[0-9]{1,6}", count) for count in counts):
            return sum(map(int, counts))
    return None
