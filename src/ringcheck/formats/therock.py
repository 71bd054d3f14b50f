"""TheRock's rccl.json, as the options of `ringcheck bench`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ringcheck.model.errors import UsageError, unknown_name

_OPTIONS = {
    "benchmarks": "collectives",
    "data_types": "dtype",
    "operations": "op",
    "min_size": "min-bytes",
    "max_size": "max-bytes",
    "step_factor": "step-factor",
    "warmup_iters": "warmup-iters",
    "test_iters": "iters",
}
_OVERRIDES = "gpu_overrides"


def is_rccl_json(document: Mapping[str, Any]) -> bool:
    return any(key.lower() in _OPTIONS for key in document)


def bench_options(
    document: Mapping[str, Any], path: Path, env: Mapping[str, str]
) -> dict[str, tuple[str, Any]]:
    """For each of our options, the key that sets it and its value."""
    settings = _without_comments(document)
    overrides = settings.pop(_OVERRIDES, None) or {}
    if not isinstance(overrides, dict) or not all(
        isinstance(o, dict) for o in _without_comments(overrides).values()
    ):
        raise UsageError(f'{path}: {_OVERRIDES}: expected {{"FAMILY": {{"max_size": "1G"}}}}')
    families = re.split(r"[\s,;]+", env.get("AMDGPU_FAMILIES", "").lower())
    options = _translate(settings, path, "")
    for family, override in _without_comments(overrides).items():
        translated = _translate(_without_comments(override), path, f"{_OVERRIDES}.{family}.")
        options |= translated if family in families else {}
    if folder := env.get("THEROCK_BIN_DIR"):
        options["bin-dir"] = "$THEROCK_BIN_DIR", str(Path(folder).absolute())
    return options


def _without_comments(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no comments, so people write them as keys."""
    comment = re.compile(r"[_$#/]|(comment|description|note|reason)s?$", re.I)
    return {key.lower(): value for key, value in mapping.items() if not comment.match(key)}


def _translate(settings: Mapping[str, Any], path: Path, place: str) -> dict[str, tuple[str, Any]]:
    for key, value in settings.items():
        if key not in _OPTIONS:
            raise UsageError(f"{path}: {place}{unknown_name('key', key, [*_OPTIONS, _OVERRIDES])}")
        if value == []:
            raise UsageError(f"{path}: {place}{key} is empty, so nothing would run")
    return {_OPTIONS[key]: (place + key, value) for key, value in settings.items()}
