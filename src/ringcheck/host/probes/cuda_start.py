"""Starts CUDA's driver, which can fail where NVML still lists the GPUs."""

import ctypes


def describe() -> dict[str, int]:
    return {"status": ctypes.CDLL("libcuda.so.1").cuInit(0)}
