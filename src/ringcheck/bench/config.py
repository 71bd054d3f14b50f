"""What a settings file gives `bench` beyond defaults for its options."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec

from ringcheck.bench.floors import Floor, settle_floors
from ringcheck.bench.request import BenchRequest
from ringcheck.formats.fields import convert, located
from ringcheck.formats.therock import is_rccl_json
from ringcheck.formats.yaml_file import read_yaml
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.collectives import parse_collective
from ringcheck.model.bench.dtypes import parse_dtype
from ringcheck.model.errors import UsageError
from ringcheck.model.units import parse_size


class _FloorEntry(msgspec.Struct, forbid_unknown_fields=True):
    collective: str
    size: str
    busbw: Annotated[float, msgspec.Meta(gt=0)]
    dtype: str | None = None
    gpu: str | None = None


def apply_config(request: BenchRequest, path: Path | None, inventory: GpuInventory) -> BenchRequest:
    if path is None:
        return request
    document = read_yaml(path)
    if is_rccl_json(document):
        if request.bin_dir is None and request.choice.engine is None:
            raise UsageError(
                f"{path} names rccl-tests binaries; set THEROCK_BIN_DIR or --bin-dir, "
                "or choose a built-in --engine"
            )
        choice = replace(request.choice, assumed_engine="rccl")
        default_env = {"rccl": {"HSA_FORCE_FINE_GRAIN_PCIE": "1"}}
        return replace(request, choice=choice, default_env=default_env)
    entries = convert(document.get("floors") or [], list[_FloorEntry], path, "floors")
    floors = []
    for index, entry in enumerate(entries):
        with located(path, f"floors[{index}]"):
            dtype = parse_dtype(entry.dtype) if entry.dtype else None
            collective, size = parse_collective(entry.collective), parse_size(entry.size)
        floors.append(Floor(collective, size, entry.busbw, dtype, entry.gpu))
    settled = settle_floors(floors, inventory.gpus, os.environ.get("AMDGPU_FAMILIES"))
    return replace(request, matrix=replace(request.matrix, floors=tuple(settled)))
