"""Finds the GPUs' UUIDs in the order in which CUDA numbers them."""

import ctypes
import sys
import uuid


def describe() -> dict[str, list[str]]:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *args: object) -> None:
        if status := driver[function](*args):
            sys.exit(f"{function} returned error {status}")

    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    uuids = []
    for ordinal in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetUuid", raw, device)
        uuids.append(f"GPU-{uuid.UUID(bytes=raw.raw)}")
    return {"uuids": uuids}
