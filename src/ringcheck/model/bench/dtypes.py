"""NCCL's data types, under the names that nccl-tests prints."""

from dataclasses import dataclass

from ringcheck.model.errors import UsageError, unknown_name


@dataclass(frozen=True)
class DType:
    name: str
    itemsize: int
    numpy_name: str


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("int8", 1, "int8"),
        DType("uint8", 1, "uint8"),
        DType("int32", 4, "int32"),
        DType("uint32", 4, "uint32"),
        DType("int64", 8, "int64"),
        DType("uint64", 8, "uint64"),
        DType("half", 2, "float16"),
        DType("float", 4, "float32"),
        DType("double", 8, "float64"),
        DType("bfloat16", 2, "bfloat16"),
        DType("f8e4m3", 1, "float8_e4m3fn"),
        DType("f8e5m2", 1, "float8_e5m2"),
    )
}

_SPELLINGS = {
    **{name: name for name in DTYPES},
    **{dtype.numpy_name: dtype.name for dtype in DTYPES.values()},
    "int": "int32",
    "fp16": "half",
    "fp32": "float",
    "fp64": "double",
    "bf16": "bfloat16",
    "fp8_e4m3": "f8e4m3",
    "fp8_e5m2": "f8e5m2",
}


def match_dtype(name: str) -> str | None:
    return _SPELLINGS.get(name.strip().lower())


def parse_dtype(name: str) -> str:
    dtype = match_dtype(name)
    if dtype is None:
        raise UsageError(unknown_name("data type", name, DTYPES))
    return dtype
