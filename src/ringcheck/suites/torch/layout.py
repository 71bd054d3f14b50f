"""Where the ranks of the builtin scope run."""

import json
import re
from collections.abc import Mapping

from ringcheck.library.inject.injection import Injection
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.sharing import HOST_ID_PREFIX, HOST_ID_VARIABLE, plan_sharing
from ringcheck.model.units import counted


def builtin_env(
    ranks: int | None, gpus: int, share_gpu: bool, library: Injection | None, env: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """Returns the variables that lay out the builtin scope's ranks, and that layout in words."""
    if gpus and ranks and ranks > gpus and not share_gpu:
        raise UsageError(
            f"{counted(ranks, 'rank')} need as many GPUs, but the tests see {gpus}; "
            "lower --ranks, or add --share-gpu"
        )
    share_gpu = bool(gpus) and (share_gpu or gpus == 1)
    ranks = ranks or (2 if share_gpu else max(gpus, 2))
    defaults = {"NCCL_DEBUG": "WARN"} if gpus else {"GLOO_SOCKET_IFNAME": "lo"}
    poses_as_hosts = False
    if share_gpu:
        sharing = plan_sharing(*_kind_and_version(library), 1, one_host=True)
        defaults, poses_as_hosts = defaults | sharing.defaults, sharing.poses_as_hosts
    each = [
        {
            "RANK": str(rank),
            "RINGCHECK_TORCH_DEVICE": f"cuda:{0 if share_gpu else rank}" if gpus else "cpu",
            **({HOST_ID_VARIABLE: f"{HOST_ID_PREFIX}{rank}"} if poses_as_hosts else {}),
        }
        for rank in range(ranks)
    ]
    where = "on one shared GPU" if share_gpu else "with a GPU each" if gpus else "on Gloo, no GPU"
    return {
        **{name: value for name, value in defaults.items() if name not in env},
        "WORLD_SIZE": str(ranks),
        "RINGCHECK_TORCH_RANKS": json.dumps(each),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }, f"{counted(ranks, 'rank')} {where}"


def _kind_and_version(library: Injection | None) -> tuple[str, tuple[int, ...]]:
    """Returns no version where it is unknown, which chooses a way of sharing that suits all."""
    if library is None or library.method == "none":
        return "nccl", ()
    return library.kind, tuple(map(int, re.findall(r"\d+", library.library.version or "")))
