"""Short names for what a later run must recognise."""

import hashlib
import json


def digest_of(data: object) -> str:
    """`data` is plain, or has paths in it."""
    return hashlib.sha256(json.dumps(data, default=str).encode()).hexdigest()[:12]
