"""What a Slurm job has on each of its nodes: tasks and GPUs."""

import re
from collections.abc import Mapping, Sequence

from ringcheck.formats.hostlist import expand_hostlist

_REPEATED = re.compile(r"([0-9]{1,6})(?:\(x([0-9]{1,5})\))?")
_NODES_LINE = re.compile(r"^ +Nodes=(\S+) .*GRES=(\S*)", re.M)
# `gpu:2(IDX:0-1)`, `gpu:a100:2(IDX:0,3)` or `gpu(CNT:2)`, among other resources.
_GPUS = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?::[^:(,]+)??(?::|\(CNT:)([0-9]+)(?=[(),]|$)")


def tasks_by_node(env: Mapping[str, str], nodes: Sequence[str]) -> dict[str, int]:
    """Reads `2(x3),1`. It is empty within a step on fewer nodes, whose own layout that is."""
    runs = _REPEATED.findall(env.get("SLURM_TASKS_PER_NODE", ""))
    counts = [int(count) for count, times in runs for _ in range(int(times or 1))]
    return dict(zip(nodes, counts, strict=True)) if len(counts) == len(nodes) else {}


def gpu_count(env: Mapping[str, str], variable: str) -> int | None:
    """Reads `4` or `a100:2,v100:2`."""
    counts = [entry.rpartition(":")[2] for entry in env.get(variable, "").split(",")]
    is_readable = all(re.fullmatch(r"[0-9]{1,6}", count) for count in counts)
    return sum(map(int, counts)) if is_readable else None


def read_granted_gpus(description: str) -> dict[str, int]:
    """Reads the output of `scontrol --details show job`."""
    return {
        node: sum(map(int, _GPUS.findall(resources)))
        for nodes, resources in _NODES_LINE.findall(description)
        for node in expand_hostlist(nodes)
    }


def requested_gpus(env: Mapping[str, str], nodes: Sequence[str]) -> dict[str, int]:
    """Returns the GPUs of each node as far as the job's variables tell, which may be not at all."""
    if count := gpu_count(env, "SLURM_GPUS_PER_NODE"):
        return dict.fromkeys(nodes, count)
    if (count := gpu_count(env, "SLURM_GPUS_PER_TASK")) and (tasks := tasks_by_node(env, nodes)):
        return {node: count * tasks[node] for node in nodes}
    if (count := gpu_count(env, "SLURM_GPUS")) and count % (len(nodes) or 1) == 0:
        return {node: count // len(nodes) for node in nodes}
    count = gpu_count(env, "SLURM_GPUS_ON_NODE")
    return dict.fromkeys(nodes, count) if count else {}
