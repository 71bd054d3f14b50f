"""Which GPUs work may use, and how to show a child only some of them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ringcheck.host.gpus import amd, nvidia
from ringcheck.host.gpus.survey import GpuInventory as GpuInventory
from ringcheck.host.gpus.visibility import CUDA, HIP, ROCR
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Gpu, Vendor

_MAX_GPUS = 1024
# The variables that take selectors, and those that would then filter the devices a second time.
_VARIABLES: dict[Vendor | None, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "nvidia": ((CUDA,), ()),
    "amd": ((ROCR,), (HIP, CUDA)),
    None: ((CUDA, HIP), ()),
}


def detect_gpus(env: Mapping[str, str] = os.environ) -> GpuInventory:
    """Returns the GPUs that a process with this environment sees. NUM_GPUS overrides the count."""
    wanted = _read_override(env)
    if wanted == 0:
        return GpuInventory(source="NUM_GPUS")
    found = _detect(env)
    return found if wanted is None else _override(found, wanted, env)


def visibility_env(
    gpus: Sequence[Gpu], env: Mapping[str, str] = os.environ
) -> dict[str, str | None]:
    """Returns the changes to `env` that make a child see exactly these devices, in this order."""
    assigned, cleared = _VARIABLES[gpus[0].vendor] if gpus else ((CUDA, HIP, ROCR), ())
    changes: dict[str, str | None] = {name: None for name in cleared if name in env}
    changes |= dict.fromkeys(assigned, ",".join(gpu.selector for gpu in gpus))
    if "NUM_GPUS" in env:
        changes["NUM_GPUS"] = str(len(gpus))
    return changes


def _read_override(env: Mapping[str, str]) -> int | None:
    text = env.get("NUM_GPUS", "").strip()
    if not text:  # CI systems pass an unset input as an empty value
        return None
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) > _MAX_GPUS:
        raise UsageError(
            f"NUM_GPUS is {text!r}; set it to a whole number from 0 to {_MAX_GPUS}, "
            "or unset it to have the GPUs detected"
        )
    return int(text)


def _detect(env: Mapping[str, str]) -> GpuInventory:
    surveys = [nvidia.survey(env)]
    if not surveys[0].gpus:
        surveys.append(amd.survey(env))
    problems = tuple(problem for found in surveys for problem in found.problems)
    missing = tuple(problem for found in surveys for problem in found.missing)
    if surveys[-1].gpus:
        return replace(surveys[-1], problems=problems, missing=missing)
    return GpuInventory(
        source=next((found.source for found in surveys if found.source), None),
        problems=problems,
        missing=missing,
        known=all(found.known for found in surveys),
        hidden=sum(found.hidden for found in surveys),
    )


def _override(found: GpuInventory, wanted: int, env: Mapping[str, str]) -> GpuInventory:
    gpus = found.gpus[:wanted]
    problems = found.problems
    selectors = [] if found.source else _listed_selectors(env)
    if found.source and wanted > len(gpus):
        problems += (f"NUM_GPUS is {wanted}, but {found.source} shows {len(gpus)} visible",)
    # Numbers start past all that is known, so that they never reach a GPU that was hidden.
    listed = [int(selector) + 1 for selector in selectors if selector.isdecimal()]
    first = max([len(found.gpus) + found.hidden, *listed])
    selectors += map(str, range(first, first + wanted))
    added = (Gpu(vendor=found.vendor, selector=s) for s in selectors[: wanted - len(gpus)])
    hidden = found.hidden + len(found.gpus) - len(gpus)
    missing = found.missing if wanted > len(gpus) else ()
    return GpuInventory(
        (*gpus, *added), found.vendor, "NUM_GPUS", problems, hidden=hidden, missing=missing
    )


def _listed_selectors(env: Mapping[str, str]) -> list[str]:
    entries = (env.get(HIP) or env.get(CUDA, "")).split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, entries))))
