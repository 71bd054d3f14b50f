"""Uploads a run through a queue on disk, so that it arrives once even if the server is down now.

Each URL has a folder. An upload is `NAME.json` until it is acknowledged, and then `NAME.sent`,
which holds a hash of its outcome.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import msgspec

from ringcheck.model.errors import DeliveryError
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted
from ringcheck.process.locks import try_lock
from ringcheck.publish.results_api import ResultsApi
from ringcheck.publish.results_payload import make_payload
from ringcheck.store.home import ringcheck_home
from ringcheck.store.plausibility import fault_of_run
from ringcheck.store.runs import outcome_of, whole_identity_of

_FORMAT = 1
_HOPELESS = (400, 413, 422)  # the server has read it, and will never take it


class _Versioned(msgspec.Struct):
    format: int


class _Upload(_Versioned):
    payload: msgspec.Raw
    run: msgspec.Raw
    outcome: str = ""  # release 0.1.0 did not note it


class ResultsUploader:
    def __init__(self, api: ResultsApi) -> None:
        self._api = api
        name = hashlib.sha256(api.urls[0].rstrip("/").encode()).hexdigest()[:16]
        self._folder = ringcheck_home() / "uploads" / name

    def __call__(self, result: RunResult, _directory: Path | None) -> str:
        if fault := fault_of_run(result):  # its payload would go first, and TheRock's API takes any
            raise DeliveryError(f"results not uploaded, since no run can have them: {fault}")
        outcome = outcome_of(result)
        payload, run = msgspec.json.encode(make_payload(result)), msgspec.json.encode(result)
        name = f"{result.run.started:%Y%m%d-%H%M%S}-{whole_identity_of(result)[:16]}.json"
        own = self._folder / name
        try:
            _enqueue(own, _Upload(_FORMAT, msgspec.Raw(payload), msgspec.Raw(run), outcome))
        except OSError as error:
            return self._upload_unqueued(payload, run, error)
        try:
            host = self._send(own, wait=True)
        except DeliveryError as error:
            fate = "; `ringcheck publish` or the next upload will send them" if own.exists() else ""
            raise DeliveryError(f"results not uploaded: {error}{fate}") from None
        if _sent_outcome(own) not in ("", outcome):
            raise DeliveryError(f"results not uploaded: {result.run.id} went with another result")
        done = f"uploaded to {host}" if host else "already uploaded"
        try:
            earlier = self.send_queue()
        except DeliveryError as error:
            raise DeliveryError(f"{done}, but not an earlier run: {error}") from None
        return done + (f", with {counted(earlier, 'queued run')}" if earlier else "")

    def send_queue(self, *, wait: bool = False) -> int:
        """Oldest first, up to the first that fails. Returns how many went.

        With `wait`, an upload that another process is sending is not passed over.
        """
        return sum(bool(self._send(path, wait)) for path in sorted(self._folder.glob("*.json")))

    def _upload_unqueued(self, payload: bytes, run: bytes, problem: OSError) -> str:
        try:
            return f"uploaded to {self._api.upload(payload, run)}"
        except DeliveryError as error:
            raise DeliveryError(
                f"results not uploaded: {error}; nor queued: {self._folder}: {problem.strerror}"
            ) from None

    def _send(self, path: Path, wait: bool) -> str | None:
        """Returns the host that took it, or None if another process has seen or sees to it."""
        try:
            with path.open("r+b") as file:
                if not try_lock(file.fileno(), wait=wait):
                    return None
                host = None if _is_sent(path) else self._upload(path, file.read())
                path.unlink(missing_ok=True)
                return host
        except FileNotFoundError:
            if wait and not _is_sent(path):
                raise DeliveryError("another ringcheck was refused when it sent them") from None
            return None
        except OSError as error:
            raise DeliveryError(f"{path}: {error.strerror}") from None

    def _upload(self, path: Path, content: bytes) -> str:
        try:
            if (version := msgspec.json.decode(content, type=_Versioned).format) > _FORMAT:
                raise DeliveryError(f"{path} has format {version}; upgrade ringcheck to send it")
            upload = msgspec.json.decode(content, type=_Upload)
        except msgspec.DecodeError as error:
            path.rename(path.with_suffix(".damaged"))
            raise DeliveryError(f"{path} is damaged ({error}), and was set aside") from None
        try:
            host = self._api.upload(bytes(upload.payload), bytes(upload.run))
        except DeliveryError as error:
            if error.status in _HOPELESS:  # or it would hold up all behind it
                path.rename(path.with_suffix(".refused"))
            raise
        path.with_suffix(".sent").write_text(upload.outcome)
        return host


def _enqueue(path: Path, upload: _Upload) -> None:
    if _is_sent(path) or path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid4().hex}.partial")  # containers share process ids
    try:
        partial.write_bytes(msgspec.json.encode(upload))
        with suppress(FileExistsError):  # a rename could replace a file that another has locked
            os.link(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _is_sent(path: Path) -> bool:
    return path.with_suffix(".sent").exists()


def _sent_outcome(path: Path) -> str:
    with suppress(OSError):
        return path.with_suffix(".sent").read_text(errors="replace")
    return ""
