"""Slurm, and the allocation that this process runs in. No controller is ever contacted."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ringcheck.formats.hostlist import expand_hostlist
from ringcheck.host.tools import find_program, path_list
from ringcheck.model.errors import UsageError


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
