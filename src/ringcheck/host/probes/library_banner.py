"""Loads an MPI or SHMEM library, and asks what it says of itself."""

import ctypes


def describe(path: str, kind: str) -> dict[str, str]:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        return {"error": str(error).removeprefix(f"{path}: ")}
    if kind == "mpi":
        return {"banner": text_from(library, "MPI_Get_library_version")}
    name = text_from(library, f"{kind}_info_get_name")
    if "://" in name:  # Open MPI's OpenSHMEM gives only its home page
        mpi = text_from(library, "MPI_Get_library_version")
        name = f"OpenSHMEM of {mpi}" if mpi else ""
    return {"banner": name}


def text_from(library: ctypes.CDLL, function: str) -> str:
    text = ctypes.create_string_buffer(1 << 16)
    if hasattr(library, function):
        library[function](text, ctypes.byref(ctypes.c_int()))
    return text.value.decode(errors="replace")
