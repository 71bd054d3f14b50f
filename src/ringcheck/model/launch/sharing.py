"""How to make NCCL accept several ranks on one GPU."""

from dataclasses import dataclass

from ringcheck.model.errors import UsageError

HOST_ID_VARIABLE, HOST_ID_PREFIX = "NCCL_HOSTID", "ringcheck-process-"

_NATIVE_SINCE = {"nccl": (2, 30, 3)}
_CHANNELS = 64  # for all ranks of a process together: their kernels must fit side by side


@dataclass(frozen=True)
class Sharing:
    defaults: dict[str, str]  # variables, unless the user has set them
    poses_as_hosts: bool  # each process also needs a host id of its own


def shared_channels(ranks_per_process: int) -> int:
    return max(_CHANNELS // ranks_per_process, 1)


def plan_sharing(
    library: str, version: tuple[int, ...], ranks_per_process: int, one_host: bool
) -> Sharing:
    """`library` is nccl or rccl; an unknown version is `()`."""
    defaults = {"NCCL_SOCKET_IFNAME": "lo"} if one_host else {}
    if library in _NATIVE_SINCE and version >= _NATIVE_SINCE[library]:
        defaults["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        if ranks_per_process > 1:
            defaults["NCCL_MAX_NCHANNELS"] = str(shared_channels(ranks_per_process))
        return Sharing(defaults, poses_as_hosts=False)
    if ranks_per_process > 1:
        raise UsageError(
            "only NCCL 2.30.3 or newer can put the ranks of one process on one GPU; "
            "give each rank a process of its own, or name such a --library"
        )
    return Sharing(defaults | ({"NCCL_IB_DISABLE": "1"} if one_host else {}), poses_as_hosts=True)
