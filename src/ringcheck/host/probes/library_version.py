"""Loads the library in argv[1] and prints what its function argv[2](int *) reports."""

import ctypes
import json
import sys


def describe(path: str, function: str) -> dict[str, int | str]:
    code = ctypes.c_int()
    try:
        status = ctypes.CDLL(path)[function](ctypes.byref(code))
    except (OSError, AttributeError) as error:
        return {"error": str(error).removeprefix(f"{path}: ")}
    return {"error": f"{function} returned {status}"} if status else {"code": code.value}


if __name__ == "__main__":
    print("\n" + json.dumps({"probe": describe(*sys.argv[1:])}))
