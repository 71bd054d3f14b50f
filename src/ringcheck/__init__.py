"""Is this build of a GPU communication library correct and as fast as before?

Only the names in `__all__` are public. They load on first use, to keep start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ringcheck.model.errors import UsageError
    from ringcheck.results.read import read_files
    from ringcheck.results.record import load_run
    from ringcheck.results.sides import compare

__all__ = ["UsageError", "compare", "load_run", "read_files"]

_HOMES = {
    "UsageError": "ringcheck.model.errors",
    "compare": "ringcheck.results.sides",
    "load_run": "ringcheck.results.record",
    "read_files": "ringcheck.results.read",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ringcheck' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
