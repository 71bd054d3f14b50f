"""Puts the calls that different sources name into the same words."""

import re
from functools import lru_cache

from ringcheck.model.explain.progress import Call
from ringcheck.model.units import counted

_NAMES = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "allreducebarrier": "barrier",
}
_VARIANT = re.compile(r"(?:intotensor|tensor|base|single|oop|v)*(?:coalesced)?$")
_UNALIGNED = ("send", "recv", "recvanysource", "")  # the last is a batch of sends and receives
_EQUAL_SIZES = ("all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter")


@lru_cache(maxsize=4096)
def make_call(name: str, elements: int | None, dtype: str | None = None) -> Call:
    """`name` is PyTorch's or the library's; `elements` are those of the input."""
    bare = name.lower().replace("_", "")
    stem = bare if bare == "recv" else _VARIANT.sub("", bare, count=1)
    if stem in _UNALIGNED:
        return Call("")
    known = _NAMES.get(stem, stem)
    # A coalesced call reports one of its parts, and these may be uneven.
    if elements is None or known not in _EQUAL_SIZES or bare.endswith(("coalesced", "v", "oop")):
        return Call(known)
    return Call(known, counted(elements, f"{dtype} element" if dtype else "element"))
