"""Finds the build that a pipeline has made."""

from pathlib import Path

from ringcheck.library.find.named import resolve_library
from ringcheck.library.loader import dependency_dirs
from ringcheck.model.errors import UsageError


def discover(file_or_dir: Path) -> tuple[Path, dict[str, str]]:
    """The library, and its folders under the names that a pipeline's later steps use."""
    path, kind = resolve_library(file_or_dir)
    if kind not in ("nccl", "rccl"):
        raise UsageError(f"--library: {path} is neither NCCL nor RCCL, and links to neither")
    folders = {f"{kind.upper()}_LIB_DIR": str(path.parent)}
    if kind == "rccl":
        rocm = [folder for folder in dependency_dirs(path) if folder.match("dist/rocm/lib")]
        folders["ROCM_LIB_DIR"] = str(rocm[0]) if rocm else ""
    return path, folders
