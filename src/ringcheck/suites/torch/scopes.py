"""What each --test-scope runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ScopeName = Literal["smoke", "all", "builtin"]

SUITE_FOLDER = Path(__file__).parents[2] / "ranks" / "torch_suite"
BUILTIN_FILE = SUITE_FOLDER / "c10d_builtin.py"

_SMOKE = (
    "test_allreduce_coalesced",
    "test_allgather_base",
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
# PyTorch has dropped the first three, and older versions lack the last.
_SMOKE_WHERE_PRESENT = (
    "test_all_reduce_coalesced_nccl",
    "test_all_reduce_coalesced_manager_nccl",
    "test_all_gather_into_tensor_coalesced_manager_nccl",
    "test_coalesced_manager_op_integrity",
)
_UPSTREAM_IMPORTS = ("pytest", "expecttest", "numpy")


@dataclass(frozen=True)
class Scope:
    timeout: float
    modules: tuple[str, ...]  # that its tests import, apart from torch
    names: tuple[str, ...] = ()  # empty for every test
    optional_names: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ("-p", "ringcheck_torch")  # for pytest


SCOPES: Mapping[ScopeName, Scope] = {
    "smoke": Scope(60, _UPSTREAM_IMPORTS, names=_SMOKE, optional_names=_SMOKE_WHERE_PRESENT),
    "all": Scope(600, _UPSTREAM_IMPORTS, exclude=("*::NCCLTraceTestDumpOnTimeout*",)),
    # It lies in site-packages, below folders whose settings are somebody else's.
    "builtin": Scope(120, ("pytest",), arguments=("-c", os.devnull, "--noconftest")),
}
