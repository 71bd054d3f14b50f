"""Errors of the operating system, put in words."""

import errno

_FREE_SPACE = "free some space, or write elsewhere"
_CURES_OF_WRITING: dict[int | None, str] = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EFBIG: "raise `ulimit -f`, or write elsewhere",
    errno.EROFS: "write elsewhere",
}


def describe_os_error(error: OSError) -> str:
    if cure := _CURES_OF_WRITING.get(error.errno):
        return f"cannot write {error.filename or 'a file'}: {error.strerror}; {cure}"
    what = error.strerror or str(error)
    return f"{error.filename}: {what}" if error.filename else what
