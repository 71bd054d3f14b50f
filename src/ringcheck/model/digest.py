"""The fingerprint by which ringcheck and its ranks agree on a file."""

import hashlib
from pathlib import Path


def file_sha256(path: Path) -> str | None:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(4 << 20):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()
