"""TheRock's rccl.json, as the options of `ringcheck bench`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ringcheck.formats.fields import convert, letters, located, match_keys
from ringcheck.model.errors import UsageError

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
# JSON has no comments, so people write them as keys.
_COMMENT = re.compile(r"[_$#/]|(comment|description|note|reason)s?$", re.I)


def is_rccl_json(document: Mapping[str, Any]) -> bool:
    return not set(map(letters, document)).isdisjoint(map(letters, _OPTIONS))


def bench_options(
    document: Mapping[str, Any], path: Path, env: Mapping[str, str]
) -> dict[str, tuple[str, Any]]:
    """For each of our options, the key that sets it and its value."""
    with located(path, ""):
        settings = match_keys(_without_comments(document), [*_OPTIONS, _OVERRIDES])
    overrides = convert(settings.pop(_OVERRIDES, None) or {}, dict[str, Any], path, _OVERRIDES)
    families = re.split(r"[\s,;]+", env.get("AMDGPU_FAMILIES", "").lower())
    options = _translate(settings, path, "")
    for family, data in _without_comments(overrides).items():
        place = f"{_OVERRIDES}.{family}"
        override = _without_comments(convert(data or {}, dict[str, Any], path, place))
        with located(path, place):
            override = match_keys(override, _OPTIONS)
        translated = _translate(override, path, f"{place}.")
        options |= translated if family.strip().lower() in families else {}
    if folder := env.get("THEROCK_BIN_DIR"):
        options["bin-dir"] = "$THEROCK_BIN_DIR", str(Path(folder).absolute())
    return options


def _without_comments(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if not _COMMENT.match(key)}


def _translate(settings: Mapping[str, Any], path: Path, place: str) -> dict[str, tuple[str, Any]]:
    for key, value in settings.items():
        if value == []:
            raise UsageError(f"{path}: {place}{key}: it is empty, so nothing would run; fill it in")
    return {
        _OPTIONS[key]: (place + key, value) for key, value in settings.items() if value is not None
    }
