"""Reads what AMD's tools print about GPUs. Unreadable output raises ValueError."""

import json
import re
from dataclasses import dataclass
from typing import Any

from ringcheck.formats.stream import clean

_NO_VALUE = {"", "n/a", "na", "unknown", "none"}
_UNIT_BYTES = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}


@dataclass(frozen=True, kw_only=True)
class Device:
    """A GPU as a vendor's tool describes it."""

    uuid: str | None = None  # as *_VISIBLE_DEVICES spells it
    name: str | None = None
    architecture: str | None = None
    memory_bytes: int | None = None


def read_rocminfo(text: str) -> list[Device]:
    """The GPU agents, in the runtime's own order."""
    _, *agents = re.split(r"^[ \t]*Agent \d+\s*$", clean(text), flags=re.M)
    if not agents or "*** Done ***" not in agents[-1]:
        raise ValueError("its list of agents is missing or cut short")
    return [_read_agent(agent) for agent in agents if _field(agent, "Device Type") == "GPU"]


def read_amd_smi(static: str, listing: str | None = None) -> list[Device]:
    """Reads `amd-smi static --json`, which is in PCI order.

    `amd-smi list --json` supplies the driver's node numbers, whose order the runtime follows.
    """
    nodes = {gpu["gpu"]: gpu.get("node_id") for gpu in _amd_smi_gpus(listing or "[]")}
    return _in_node_order(
        [(nodes.get(gpu["gpu"]), _read_amd_smi_gpu(gpu)) for gpu in _amd_smi_gpus(static)]
    )


def read_rocm_smi(text: str) -> list[Device]:
    """Reads `rocm-smi --json`, whose keys change case from release to release."""
    document = _json_among_warnings(text)
    cards = [
        {key.lower(): value for key, value in card.items()}
        for name, card in (document.items() if isinstance(document, dict) else ())
        if re.fullmatch(r"card\d+", name) and isinstance(card, dict)
    ]
    if not cards:
        raise ValueError("its JSON holds no cards")
    return _in_node_order([(card.get("node id"), _read_card(card)) for card in cards])


def _read_agent(agent: str) -> Device:
    uuid = _field(agent, "Uuid")
    return Device(
        uuid=None if uuid == "GPU-XX" else uuid,
        name=_field(agent, "Marketing Name"),
        architecture=_architecture(_field(agent, "Name")),
        memory_bytes=_bytes(_field(agent.partition("Pool Info:")[2], "Size")),
    )


def _field(block: str, name: str) -> str | None:
    match = re.search(rf"^[ \t]*{name}:(.*)$", block, re.M)
    return _text(match[1]) if match else None


def _amd_smi_gpus(text: str) -> list[dict[str, Any]]:
    document = _json_among_warnings(text)
    if isinstance(document, dict):  # ROCm 7 wraps the list
        document = document.get("gpu_data", [document] if "gpu" in document else None)
    if not isinstance(document, list):
        raise ValueError("its JSON holds no list of GPUs")
    return [gpu for gpu in document if isinstance(_get(gpu, "gpu"), int)]


def _read_amd_smi_gpu(gpu: dict[str, Any]) -> Device:
    size = _get(gpu, "vram", "size") or _get(gpu, "vram", "vram_size_mb")
    if isinstance(size, dict):
        size = f"{size.get('value')} {size.get('unit')}"
    return Device(
        uuid=_uuid(_get(gpu, "asic", "asic_serial")),
        name=_text(_get(gpu, "asic", "market_name")),
        architecture=_architecture(_get(gpu, "asic", "target_graphics_version")),
        memory_bytes=_bytes(size, "MB"),
    )


def _read_card(card: dict[str, Any]) -> Device:
    return Device(
        uuid=_uuid(card.get("unique id")),
        name=_text(card.get("card series")) or _text(card.get("device name")),
        architecture=_architecture(card.get("gfx version")),
        memory_bytes=_bytes(card.get("vram total memory (b)")),
    )


def _in_node_order(numbered: list[tuple[Any, Device]]) -> list[Device]:
    if all(str(node).isdecimal() for node, _ in numbered):
        numbered = sorted(numbered, key=lambda pair: int(pair[0]))
    return [device for _, device in numbered]


def _json_among_warnings(text: str) -> Any:
    start = re.search(r'^[ \t\ufeff]*(\{\s*["}]|\[\s*[{\]])', text, re.M)
    if not start:
        raise ValueError("it printed no JSON")
    return json.JSONDecoder().raw_decode(text, start.start(1))[0]


def _get(value: Any, *keys: str) -> Any:
    """The tools print "N/A" in place of a whole section."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any) -> str | None:
    text = str(value).strip()
    return None if text.lower() in _NO_VALUE else text


def _architecture(value: Any) -> str | None:
    match = re.match(r"gfx[0-9a-f]+", str(value))
    return match[0] if match else None


def _uuid(unique_id: Any) -> str | None:
    match = re.fullmatch(r"(?:0x)?0*([1-9a-f][0-9a-f]{0,15})", str(unique_id).lower())
    return f"GPU-{match[1]:0>16}" if match else None


def _bytes(value: Any, unit: str = "B") -> int | None:
    match = re.fullmatch(r"(\d{1,20})(?:\(0x\w+\))? ?([KMG]?B)?", str(value))
    return int(match[1]) * _UNIT_BYTES[match[2] or unit] or None if match else None
