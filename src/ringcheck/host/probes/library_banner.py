"""Loads the library in argv[1], and prints what MPI or OpenSHMEM says of itself, if it is one."""

import ctypes
import json
import sys


def describe(path: str) -> dict[str, str]:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        return {"error": str(error).removeprefix(f"{path}: ")}
    text = ctypes.create_string_buffer(1 << 16)
    for name in ("shmem_info_get_name", "nvshmem_info_get_name", "MPI_Get_library_version"):
        if hasattr(library, name):
            library[name](text, ctypes.byref(ctypes.c_int()))
            break
    return {"banner": text.value.decode(errors="replace")}


if __name__ == "__main__":
    print("\n" + json.dumps({"probe": describe(sys.argv[1])}))
