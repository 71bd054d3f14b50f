"""Compiles C++ fixtures once, for all test runs and workers."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

from support.needs import ROOT, program

_CACHE = ROOT / ".build_cache"


def compiled(name, sources, *flags):
    """The path of `name`, built from the sources. Flags come last, so they may name libraries."""
    compiler = program(os.environ.get("CXX", "c++"), "g++")
    sources = [Path(source) for source in sources]
    headers = sorted({header for source in sources for header in source.parent.glob("*.h")})
    arguments = [compiler, "-std=c++17", *map(str, sources), *map(str, flags)]
    digest = hashlib.sha256(repr([name, *arguments]).encode())
    for path in (*sources, *headers):
        digest.update(path.read_bytes())
    target = _CACHE / digest.hexdigest()[:16] / name
    target.parent.mkdir(parents=True, exist_ok=True)
    with (target.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            partial = target.with_name(".partial")
            done = subprocess.run([*arguments, "-o", partial], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            partial.rename(target)
    return target
