"""A client of TheRock's results API, and of what a ringcheck server offers beyond it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from ringcheck.model.errors import DeliveryError
from ringcheck.model.run.changes import TestChanges
from ringcheck.model.run.result import RunResult
from ringcheck.model.store.history import (
    Baseline,
    BaselineQuery,
    DatedFailures,
    FailureQuery,
    RunEntry,
)
from ringcheck.model.store.results_api import (
    BASELINES_PATH,
    FAILURES_PATH,
    RESULTS_PATH,
    RUNS_PATH,
    SERVER_NAME,
    Receipt,
)
from ringcheck.publish.http import Patience, host_of, send
from ringcheck.publish.results_payload import Score, scores_of

_T = TypeVar("_T")

_PATIENCE = Patience(answer_seconds=30, total_seconds=120)
_PAGE, _MAX_PAGES = 600, 100
# Gateways also refuse a path that they do not know. A wrong key then shows in the next request.
_NO_SUCH_PATH = (401, 403, 404, 405, 501)


class _Metric(msgspec.Struct):
    lkg_score: float | None = None
    unit: str | None = None


class _KnownResult(msgspec.Struct):
    test_config: dict[str, Any] = {}
    test_metrics: list[_Metric] = []

    @property
    def busbw(self) -> float | None:
        scores = [m.lkg_score for m in self.test_metrics if m.unit in (None, "GB/s")]
        return next((score for score in scores if score and score > 0), None)

    def is_of(self, score: Score) -> bool:
        """Whether it is the same test. What the server does not state cannot differ."""
        config = self.test_config
        named = config.get("test_name"), config.get("sub_test_name")
        return (
            named == (score.test_name, score.sub_test_name)
            and str(config.get("ngpu", score.benchmark.ranks)) == str(score.benchmark.ranks)
            and config.get("ringcheck_series", score.fingerprint) == score.fingerprint
        )


class _Page(msgspec.Struct):
    results: list[_KnownResult]


class _Runs(msgspec.Struct):
    runs: list[RunEntry]


@dataclass(frozen=True)
class ResultsApi:
    urls: tuple[str, ...] = field(repr=False)  # the first, and its fallback
    key: str | None = field(repr=False)

    def upload(self, payload: bytes, run: bytes) -> str:
        """Returns the host that took it. Only a ringcheck server gets the whole run."""

        def upload_to(url: str) -> str:
            answer = self._request("POST", url, RESULTS_PATH, json=payload)
            if _is_ringcheck(answer):
                self._request("POST", url, RUNS_PATH, json=run)
            return host_of(url)

        return self._with_fallback(upload_to)

    def baselines(self, queries: Sequence[BaselineQuery]) -> list[Baseline] | None:
        """None if the server knows only TheRock's API."""

        def ask(url: str) -> list[Baseline] | None:
            try:
                answer = self._request(
                    "POST", url, BASELINES_PATH, json=msgspec.json.encode(queries)
                )
            except DeliveryError as error:
                if error.status in _NO_SUCH_PATH:
                    return None
                raise
            baselines = _decode(answer, list[Baseline], url)
            if len(baselines) != len(queries):
                raise DeliveryError(f"{host_of(url)} did not answer for every series")
            return baselines

        return self._with_fallback(ask)

    def date_failures(self, query: FailureQuery) -> TestChanges | None:
        """None if the server has no earlier run to go by. Only a ringcheck server answers."""

        def ask(url: str) -> TestChanges | None:
            # Another server fails on this, before it has been sent anything of the run.
            _decode(self._request("GET", url, RUNS_PATH, params={"limit": 1}), _Runs, url)
            answer = self._request("POST", url, FAILURES_PATH, json=msgspec.json.encode(query))
            return _decode(answer, DatedFailures, url).changes

        return self._with_fallback(ask)

    def last_good_scores(self, result: RunResult) -> dict[str, tuple[float | None, float]]:
        rocm_version = result.run.machine.rocm_version
        known = self._with_fallback(lambda url: list(self._pages(url, rocm_version)))
        scores = {}
        for score in scores_of(result):
            if score.busbw is not None:
                good = [each.busbw for each in known if each.is_of(score) and each.busbw]
                # As in TheRock's own client, the last of several counts.
                scores[score.sub_test_name] = good[-1] if good else None, score.busbw
        return scores

    def _pages(self, url: str, rocm_version: str | None) -> Iterator[_KnownResult]:
        params: dict[str, str | int] = {"limit": _PAGE, "lkg_score": "true"}
        params |= {"rocm_version": rocm_version} if rocm_version else {}
        for page in range(_MAX_PAGES):
            answer = self._request("GET", url, RESULTS_PATH, params=params | {"skip": page * _PAGE})
            results = _decode(answer, _Page, url).results
            yield from results
            if len(results) < _PAGE:
                return
        raise DeliveryError(f"{host_of(url)} lists more than {_PAGE * _MAX_PAGES:,} results")

    def _request(self, method: str, url: str, path: str, **options: Any) -> bytes:
        parts = urlsplit(url)
        base = parts.path.rstrip("/").removesuffix(RESULTS_PATH)
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        target = parts._replace(path=base + path).geturl()
        # Only TheRock's API would count a second copy of what it has taken.
        options["repeatable"] = (method, path) != ("POST", RESULTS_PATH)
        return send(method, target, headers=headers, patience=_PATIENCE, **options)

    def _with_fallback(self, attempt: Callable[[str], _T]) -> _T:
        errors = []
        for url in self.urls:
            try:
                return attempt(url)
            except DeliveryError as error:
                errors.append(error)
        status = errors[0].status if len({error.status for error in errors}) == 1 else None
        raise DeliveryError("; the fallback ".join(map(str, errors)), status)


def _is_ringcheck(answer: bytes) -> bool:
    try:
        return msgspec.json.decode(answer, type=Receipt).server == SERVER_NAME
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False


def _decode(answer: bytes, kind: type[_T], url: str) -> _T:
    try:
        return msgspec.json.decode(answer, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DeliveryError(f"{host_of(url)} did not answer as a results API: {error}") from None
