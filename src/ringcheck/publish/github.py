"""The variables and files through which a step talks to GitHub Actions."""

import os
import secrets
from pathlib import Path

from ringcheck.model.errors import DeliveryError


def in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def run_link() -> str | None:
    """The page of the workflow run that this process belongs to, if any."""
    server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    repository, run = os.environ.get("GITHUB_REPOSITORY"), os.environ.get("GITHUB_RUN_ID")
    if not (repository and run):
        return None
    link = f"{server.rstrip('/')}/{repository}/actions/runs/{run}"
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT") or "1"
    return link if attempt == "1" else f"{link}/attempts/{attempt}"


def set_output(name: str, value: str) -> None:
    """Sets an output of the step, of any number of lines. Outside Actions it does nothing."""
    if value.isprintable():
        entry = f"{name}={value}\n"
    else:
        delimiter = f"ringcheck_{secrets.token_hex(16)}"
        entry = f"{name}<<{delimiter}\n{value}\n{delimiter}\n"
    append_to("GITHUB_OUTPUT", entry.encode(errors="replace"))


def append_to(variable: str, content: bytes) -> None:
    """Adds to the file that `variable` names, if it is set. Raises DeliveryError."""
    if path := os.environ.get(variable):
        try:
            with Path(path).open("ab") as file:
                file.write(content)
        except OSError as error:
            raise DeliveryError(f"cannot write ${variable}, {path}: {error.strerror}") from None
