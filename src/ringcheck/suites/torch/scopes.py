"""What each --test-scope runs."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ringcheck.model.errors import UsageError
from ringcheck.model.sharing import HOST_ID_PREFIX, HOST_ID_VARIABLE, plan_sharing
from ringcheck.model.units import counted
from ringcheck.runner.injection import Injection

ScopeName = Literal["smoke", "all", "builtin"]

SUITE_FOLDER = Path(__file__).parents[2] / "ranks" / "torch_suite"
BUILTIN_FILE = SUITE_FOLDER / "c10d_builtin.py"

_SMOKE = (
    "test_all_reduce_coalesced_nccl",
    "test_all_reduce_coalesced_manager_nccl",
    "test_allgather_base",
    "test_all_gather_into_tensor_coalesced_manager_nccl",
    "test_broadcast_coalesced_nccl",
    "test_broadcast_subgroup",
    "test_reduce_scatter_base_k",
    "test_reduce_scatter_tensor_coalesced",
    "test_non_blocking_p2p",
    "test_send_recv_subgroup",
    "test_nccl_barrier_device_ids",
    "test_reduce_subgroup",
    "test_scatter_subgroup",
    "test_gather_subgroup",
    "test_all_to_all_single",
    "test_init_wo_backend_str",
    "test_new_group",
    "test_pass_nccl_options_high_priority_stream",
    "test_set_process_group_desc",
    "test_tensor_dtype_complex",
    "test_batch_send_recv_subgroup",
    "test_collectives",
)
_UPSTREAM_IMPORTS = ("pytest", "expecttest", "numpy")


@dataclass(frozen=True)
class Scope:
    timeout: float
    modules: tuple[str, ...]  # that its tests import, apart from torch
    names: tuple[str, ...] = ()  # empty for every test
    exclude: tuple[str, ...] = ()


SCOPES: Mapping[ScopeName, Scope] = {
    "smoke": Scope(60, _UPSTREAM_IMPORTS, names=_SMOKE),
    "all": Scope(600, _UPSTREAM_IMPORTS, exclude=("*::NCCLTraceTestDumpOnTimeout*",)),
    "builtin": Scope(120, ("pytest",)),
}


def builtin_env(
    ranks: int | None, gpus: int, share_gpu: bool, library: Injection | None, env: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """The variables that lay out the builtin scope's ranks, and that layout in words."""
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


def pytest_arguments(root: Path, *, builtin: bool) -> tuple[str, ...]:
    # Ours lies in site-packages, below folders whose settings are somebody else's.
    own = ("-c", os.devnull, "--noconftest") if builtin else ("-p", "ringcheck_torch")
    return (*own, f"--rootdir={root}")


def _kind_and_version(library: Injection | None) -> tuple[str, tuple[int, ...]]:
    """An unknown version gets the way of sharing that suits every version."""
    if library is None or library.method == "none":
        return "nccl", ()
    return library.kind, tuple(map(int, re.findall(r"\d+", library.library.version or "")))
