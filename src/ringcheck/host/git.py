"""What all callers of git need: its variables, and the cause in its errors."""

import re

# Set where ringcheck runs from a hook. They would point git at the user's repository.
OTHER_REPOSITORY = dict.fromkeys(
    ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
)
QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def cause_in(stderr: str) -> str | None:
    """Returns git's first error, since its last line is only advice."""
    cause = re.search(r"^(?:fatal|error): (.{1,300})", stderr, re.MULTILINE)
    return cause[1] if cause else None


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
