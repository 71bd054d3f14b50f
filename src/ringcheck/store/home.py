"""Where ringcheck keeps its state."""

import os
from pathlib import Path


def ringcheck_home() -> Path:
    """`$RINGCHECK_HOME`, or the XDG data directory. It need not exist yet."""
    if chosen := os.environ.get("RINGCHECK_HOME"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_data_path("ringcheck")
