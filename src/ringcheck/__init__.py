"""Is this build of a GPU communication library correct and as fast as before?

Only the names in `__all__` are public. They load on first use, to keep start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ringcheck.experiments.stored import compare
    from ringcheck.explain.files import read_files
    from ringcheck.formats.record import load_run
    from ringcheck.model.errors import UsageError

__all__ = ["UsageError", "compare", "load_run", "read_files"]

_HOMES = {
    "UsageError": "ringcheck.model.errors",
    "compare": "ringcheck.experiments.stored",
    "load_run": "ringcheck.formats.record",
    "read_files": "ringcheck.explain.files",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ringcheck' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
