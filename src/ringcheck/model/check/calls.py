"""The collectives, types and operations that a program can use, each with the simplest first."""

from typing import Literal, NamedTuple


class Collective(NamedTuple):
    family: str  # the collective that it is a variant of
    reduces: bool = False
    splits_input: bool = False  # the input holds one block for each rank
    splits_output: bool = False  # the output holds one block from each rank
    from_root: bool = False  # only the root has an input
    to_root: bool = False  # only the root has an output
    uneven: bool = False  # ranks may give different counts
    paired: bool = False  # each rank has at most one peer in either direction

    @property
    def has_root(self) -> bool:
        return self.from_root or self.to_root or self.family in ("sendrecv", "barrier")

    @property
    def splits(self) -> bool:
        return self.splits_input or self.splits_output

    @property
    def has_displacements(self) -> bool:
        return self.uneven and self.splits and not self.reduces


_EVEN = {
    "all_reduce": Collective("all_reduce", reduces=True),
    "all_gather": Collective("all_gather", splits_output=True),
    "broadcast": Collective("broadcast", from_root=True),
    "reduce": Collective("reduce", reduces=True, to_root=True),
    "reduce_scatter": Collective("reduce_scatter", reduces=True, splits_input=True),
    "alltoall": Collective("alltoall", splits_input=True, splits_output=True),
    "gather": Collective("gather", splits_output=True, to_root=True),
    "scatter": Collective("scatter", splits_input=True, from_root=True),
}
COLLECTIVES = {
    **_EVEN,
    "send": Collective("sendrecv", paired=True),  # from the root to the next rank
    "sendrecv": Collective("sendrecv", paired=True, uneven=True),  # all, `root + 1` ranks onwards
    "scan": Collective("scan", reduces=True),
    "exscan": Collective("scan", reduces=True),
    **{
        f"{name}v": _EVEN[name]._replace(uneven=True)
        for name in ("all_gather", "gather", "scatter", "alltoall", "reduce_scatter")
    },
    "barrier": Collective("barrier"),  # which the root enters late
}
FAMILIES = tuple(dict.fromkeys(collective.family for collective in COLLECTIVES.values()))


class ElementType(NamedTuple):
    size: int
    numpy_name: str
    kind: Literal["float", "integer", "byte", "pair"]


TYPES = {
    "float": ElementType(4, "float32", "float"),
    "double": ElementType(8, "float64", "float"),
    "int32": ElementType(4, "int32", "integer"),
    "int64": ElementType(8, "int64", "integer"),
    "uint32": ElementType(4, "uint32", "integer"),
    "uint64": ElementType(8, "uint64", "integer"),
    "int8": ElementType(1, "int8", "integer"),
    "uint8": ElementType(1, "uint8", "integer"),
    "half": ElementType(2, "float16", "float"),
    "bfloat16": ElementType(2, "bfloat16", "float"),
    "f8e4m3": ElementType(1, "float8_e4m3fn", "float"),
    "f8e5m2": ElementType(1, "float8_e5m2", "float"),
    "int16": ElementType(2, "int16", "integer"),
    "uint16": ElementType(2, "uint16", "integer"),
    # MPI has handles of their own for C's types, and a library may treat them differently.
    "int": ElementType(4, "intc", "integer"),
    "long": ElementType(8, "int64", "integer"),
    "unsigned": ElementType(4, "uintc", "integer"),
    "unsigned_long": ElementType(8, "uint64", "integer"),
    "byte": ElementType(1, "uint8", "byte"),
    "int_pair": ElementType(8, "uint64", "pair"),  # a value and an index
}

_NUMBERS = ("float", "integer")
# The kinds of type that each operation is defined for.
OPS = {
    **dict.fromkeys(("sum", "max", "min", "prod", "avg", "premul_sum"), _NUMBERS),
    **dict.fromkeys(("band", "bor", "bxor"), ("integer", "byte")),
    **dict.fromkeys(("land", "lor", "lxor"), ("integer",)),
    **dict.fromkeys(("maxloc", "minloc"), ("pair",)),
}
ARITHMETIC = frozenset(op for op, kinds in OPS.items() if kinds == _NUMBERS)

# By size of the type. Beyond these, one rank's share of an average is lost in the rounding.
_MAX_AVERAGED_RANKS = {1: 32, 2: 4096}


def can_reduce(dtype: str, op: str, ranks: int) -> bool:
    """Returns whether the operation is defined for the type, and a wrong result would show."""
    element = TYPES[dtype]
    shows = op != "avg" or ranks <= _MAX_AVERAGED_RANKS.get(element.size, ranks)
    return shows and element.kind in OPS[op]
