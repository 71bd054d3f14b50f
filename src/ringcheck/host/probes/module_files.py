"""Finds the native files of a module. It is not imported, since that may start its library."""

from importlib.util import find_spec
from pathlib import Path


def describe(name: str) -> "dict[str, list[str]]":
    spec = find_spec(name.partition(".")[0])
    if spec is None:
        return {}
    files = [spec.origin] if spec.origin and spec.origin.endswith(".so") else []
    for folder in spec.submodule_search_locations or ():
        files += sorted(map(str, Path(folder).rglob("*.so")))
    companion = find_spec(f"_{spec.name}")  # where bindings keep their extension beside them
    return {"native": files + ([companion.origin] if companion and companion.origin else [])}
