"""Keeps a comment on a pull request up to date, through GitHub's REST API."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ringcheck.model.errors import DeliveryError, UsageError
from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.result import RunResult
from ringcheck.publish.comment import render_comment
from ringcheck.publish.delivery import TOKEN_VARIABLES
from ringcheck.publish.http import Patience, send

_Answer = TypeVar("_Answer")

_PUBLIC_API = "https://api.github.com"
_REPOSITORY = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)
_PAGE_SIZE = 100  # the most that GitHub gives
_MAX_PAGES = 50
_NOT_ALLOWED = (401, 403, 404)  # the last also for a repository that the token may not see


class _User(Struct):
    login: str = ""
    type: str = ""


class _Comment(Struct):
    id: int
    body: str | None = None
    user: _User | None = None


@dataclass
class Commenter:
    api: str
    repository: str
    number: int
    token: str = field(repr=False)
    only_failures: bool = False  # then a pass still replaces the comment of an earlier failure

    def __call__(self, result: RunResult, _directory: Path | None) -> str | None:
        place = f"{self.repository}#{self.number}"
        if not self.token:  # as in a job that CI gives no secrets
            raise DeliveryError(f"no comment on {place}: ${TOKEN_VARIABLES[0]} is not set")
        try:
            done = self._write(result)
        except DeliveryError as error:
            cure = "; check the number, and that the token may write to pull requests"
            raise DeliveryError(
                f"no comment on {place}: {error}{cure if error.status in _NOT_ALLOWED else ''}"
            ) from None
        return done and f"{done} on {place}"

    def _write(self, result: RunResult) -> str | None:
        mark = _mark(result.run)
        body = msgspec.json.encode({"body": f"{mark}\n{render_comment(result)}"})
        marked = (each for each in self._comments() if (each.body or "").startswith(mark))
        if own := next(filter(self._is_own, marked), None):
            path = f"/repos/{self.repository}/issues/comments/{own.id}"
            self._ask("PATCH", path, _Comment, json=body, repeatable=True)
            return "updated the comment"
        if self.only_failures and result.verdict == "passed":
            return None
        # GitHub may answer 502 after it has made the comment, so a second try could make two.
        self._ask("POST", self._comments_path, _Comment, json=body, patience=Patience(attempts=1))
        return "commented"

    @property
    def _comments_path(self) -> str:
        return f"/repos/{self.repository}/issues/{self.number}/comments"

    def _comments(self) -> Iterator[_Comment]:
        for page in range(1, _MAX_PAGES + 1):
            params = {"per_page": _PAGE_SIZE, "page": page}
            found = self._ask(
                "GET", self._comments_path, list[_Comment], params=params, repeatable=True
            )
            yield from found
            if len(found) < _PAGE_SIZE:
                return
        raise DeliveryError(f"it has over {_MAX_PAGES * _PAGE_SIZE:,} comments")

    def _is_own(self, comment: _Comment) -> bool:
        """Anyone can paste the mark, and a token that may write can edit anyone's comment."""
        if comment.user is None:
            return False
        return comment.user.login == self._login if self._login else comment.user.type == "Bot"

    @cached_property
    def _login(self) -> str | None:
        """None for the token of an app, such as Actions, which may not ask who it is."""
        try:
            return self._ask("GET", "/user", _User, repeatable=True).login
        except DeliveryError as error:
            if error.status in _NOT_ALLOWED:
                return None
            raise

    def _ask(self, method: str, path: str, kind: type[_Answer], **request: Any) -> _Answer:
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self.token}",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        answer = send(method, self.api + path, headers=headers, **request)
        try:
            return msgspec.json.decode(answer, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise DeliveryError("the answer is not GitHub's; check $GITHUB_API_URL") from None


def make_commenter(name: str, api: str, *, only_failures: bool) -> Commenter | None:
    """`name` is `auto`, `N` or `OWNER/REPO#N`. Returns None if `auto` finds no pull request."""
    repository, _, digits = name.rpartition("#")
    number = _number_of_event() if name == "auto" else int(digits)
    if number is None:
        return None
    repository = repository or os.environ.get("GITHUB_REPOSITORY", "")
    if not _REPOSITORY.fullmatch(repository):
        raise UsageError(
            f"--pull-request: name the repository too, like OWNER/REPO#{number}, "
            "or set $GITHUB_REPOSITORY"
        )
    tokens = (os.environ.get(variable, "").strip() for variable in TOKEN_VARIABLES)
    token = next(filter(None, tokens), "")
    return Commenter((api or _PUBLIC_API).rstrip("/"), repository, number, token, only_failures)


def _number_of_event() -> int | None:
    """Of the pull request that started this workflow."""
    with suppress(KeyError, OSError, msgspec.DecodeError, UnicodeDecodeError):
        match msgspec.json.decode(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()):
            case (
                {"pull_request": {"number": int(number)}}
                | {"issue": {"number": int(number), "pull_request": {}}}
                | {"workflow_run": {"pull_requests": [{"number": int(number)}, *_]}}
            ):
                return number
    ref = re.fullmatch(r"refs/pull/([0-9]{1,9})/\w+", os.environ.get("GITHUB_REF", ""))
    return int(ref[1]) if ref else None


def _mark(run: RunInfo) -> str:
    """Other work has a comment of its own, or its pass would replace this one's failure."""
    work = (os.environ.get("GITHUB_JOB"), run.command, run.profile, run.gpu_models, run.shard)
    return f"<!-- ringcheck {hashlib.sha256(msgspec.json.encode(work)).hexdigest()[:16]} -->"
