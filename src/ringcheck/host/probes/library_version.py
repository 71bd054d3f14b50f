"""Loads a library, and calls a function of it that reports a version through an `int *`."""

import ctypes


def describe(path: str, function: str) -> dict[str, int | str]:
    code = ctypes.c_int()
    try:
        status = ctypes.CDLL(path)[function](ctypes.byref(code))
    except (OSError, AttributeError) as error:
        return {"error": str(error).removeprefix(f"{path}: ")}
    return {"error": f"{function} returned {status}"} if status else {"code": code.value}
