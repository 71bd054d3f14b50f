"""Holds the engine's names, numbers and layouts against the vendors' real headers.

The engine runs against the doubles, and here the doubles are compiled against those headers.
HEADERS names more include folders, between colons.
"""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from ringcheck.ranks.engine import nccl, runtime
from support.libraries import NATIVE
from support.needs import missing, program

FOLDERS = [
    *filter(None, os.environ.get("HEADERS", "").split(":")),
    f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/include",
    "/usr/local/cuda/include",
    "/usr/include",
]
TYPE_NAMES = {"half": "Float16", "float": "Float32", "double": "Float64"}
FP8_NAMES = {"f8e4m3": "Float8e4m3", "f8e5m2": "Float8e5m2"}
# Each argument as ctypes passes it: by its size, since all are integers or pointers.
SIZES = """
template <size_t... N> struct Sizes {};
template <class R, class... A> Sizes<sizeof(A)...> sizes(R (*)(A...));
template <size_t... N> constexpr bool same(Sizes<N...>*, Sizes<N...>*) { return true; }
"""


def has(header):
    return any(Path(folder, header).exists() for folder in FOLDERS)


def compile_only(source, *flags):
    includes = [f"-I{folder}" for folder in FOLDERS if folder != "/usr/include"]
    command = [program("c++", "g++"), "-std=c++17", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__"]
    done = subprocess.run(
        [*command, *includes, *flags, "-xc++", "-"], input=source, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def assertions(values):
    return "".join(f"static_assert({name} == {value});\n" for name, value in values.items())


def runtime_checks(column):
    lines = [SIZES]
    for entry in runtime.FUNCTIONS.values():
        sizes = ", ".join(str(ctypes.sizeof(kind)) for kind in entry[2])
        lines.append(
            f"static_assert(same((decltype(sizes({entry[column]}))*)0, (Sizes<{sizes}>*)0));"
        )
    return "\n".join(lines) + "\n"


def nccl_checks(type_names):
    types = {
        n: type_names.get(n, n.capitalize())
        for n in nccl.TYPES
        if n in type_names or n not in FP8_NAMES
    }
    return assertions(
        {
            **{f"nccl{name}": nccl.TYPES[ours] for ours, name in types.items()},
            **{f"nccl{op.capitalize()}": value for op, value in nccl.OPS.items()},
            "ncclInProgress": nccl.IN_PROGRESS,
            "sizeof(ncclUniqueId)": ctypes.sizeof(nccl.UniqueId),
        }
    )


def test_hip():
    if not has("hip/hip_runtime_api.h"):
        missing("HIP's headers are not installed (package libamdhip64-dev)")
    values = {
        "hipErrorNoDevice": runtime.NO_DEVICE,
        "sizeof(hipUUID)": runtime.UUID_BYTES,
        "hipErrorNotReady": runtime.NOT_READY,
        "hipStreamNonBlocking": runtime.STREAM_NON_BLOCKING,
        "hipStreamCaptureModeThreadLocal": runtime.CAPTURE_THREAD_LOCAL,
    }
    source = f'#include "{NATIVE}/hip_double.cpp"\n' + runtime_checks(1) + assertions(values)
    compile_only(source, "-DREAL_HIP", "-D__HIP_DISABLE_CPP_FUNCTIONS__")


@pytest.mark.gpu
def test_rccl():
    if not has("rccl/rccl.h"):
        pytest.skip("no AMD GPU software: RCCL's header comes with ROCm")
    source = f'#include "{NATIVE}/rccl_double.cpp"\n' + nccl_checks(TYPE_NAMES)
    compile_only(source, "-DREAL_HIP", "-DREAL_RCCL")


@pytest.mark.gpu
def test_cuda_and_nccl():
    if not (has("nccl.h") and has("cuda.h")):
        pytest.skip("no NVIDIA GPU software: NCCL's header is missing")
    values = {
        "CUDA_ERROR_NO_DEVICE": runtime.NO_DEVICE,
        "sizeof(CUuuid)": runtime.UUID_BYTES,
        "CUDA_ERROR_NOT_READY": runtime.NOT_READY,
        "CU_STREAM_NON_BLOCKING": runtime.STREAM_NON_BLOCKING,
        "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL": runtime.CAPTURE_THREAD_LOCAL,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": runtime.CUDA_CAPABILITY_MAJOR,
    }
    headers = "#include <cuda.h>\n#include <nccl.h>\n"
    compile_only(
        headers + runtime_checks(0) + assertions(values) + nccl_checks(TYPE_NAMES | FP8_NAMES)
    )
