"""Locks on files, which keep several ringchecks out of each other's way."""

import fcntl


def try_lock(descriptor: int, *, wait: bool = False) -> bool:
    """Returns False if another process holds the file's lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        pass  # Lustre and some NFS mounts have no locks
    return True
