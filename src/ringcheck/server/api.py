"""The JSON API: TheRock's results, whole runs, baselines for each size and the age of failures."""

import re
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response

from ringcheck.model.run import events
from ringcheck.model.run.result import RunResult, Verdict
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
    Payload,
    Receipt,
)
from ringcheck.server.bodies import answer, decode, describe, make_schemas, with_body
from ringcheck.store.baselines import find_baselines
from ringcheck.store.failures import date_failures
from ringcheck.store.plausibility import fault_of_payload, fault_of_run
from ringcheck.store.runs import Stored, list_runs, load_stored_run, store_run
from ringcheck.store.scores import contradicted_run, list_scores, store_payload


class ResultsPage(msgspec.Struct):
    total: int
    skip: int
    limit: int
    results: list[dict[str, Any]]


class RunsPage(msgspec.Struct):
    runs: list[RunEntry]


_Queries = Annotated[list[BaselineQuery], msgspec.Meta(max_length=10_000)]
_SCHEMAS, COMPONENTS = make_schemas(
    Payload,
    Receipt,
    ResultsPage,
    RunResult,
    RunsPage,
    _Queries,
    list[Baseline],
    FailureQuery,
    DatedFailures,
)
_RUN_ID = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)

Skip = Annotated[int, Query(ge=0, le=1 << 60)]
Limit = Annotated[int, Query(ge=1, le=1000)]

writes, reads = APIRouter(), APIRouter()


@writes.post(RESULTS_PATH, openapi_extra=describe(_SCHEMAS, takes=Payload, gives=Receipt))
async def add_results(request: Request) -> Response:
    """Stores results in TheRock's format. Sending the same payload again changes nothing."""
    return await with_body(request, _store_results)


@reads.get(RESULTS_PATH, openapi_extra=describe(_SCHEMAS, gives=ResultsPage))
def get_results(
    skip: Skip = 0,
    limit: Limit = 100,
    lkg_score: bool = False,
    rocm_version: str | None = None,
    test_name: str | None = None,
    gpu_name: str | None = None,
) -> Response:
    """Newest first. With `lkg_score`, only each test's newest PASS, its scores as `lkg_score`."""
    total, results = list_scores(
        skip=skip,
        limit=limit,
        last_known_good=lkg_score,
        rocm_version=rocm_version or None,
        test_name=test_name or None,
        gpu_name=gpu_name or None,
    )
    return answer(ResultsPage(total, skip, limit, results))


@writes.post(RUNS_PATH, openapi_extra=describe(_SCHEMAS, takes=RunResult, gives=Receipt))
async def add_run(request: Request) -> Response:
    """Stores a result.json. Sending the same run again changes nothing."""
    return await with_body(request, _store_run)


@reads.get(RUNS_PATH, openapi_extra=describe(_SCHEMAS, gives=RunsPage))
def get_runs(
    skip: Skip = 0, limit: Limit = 100, command: str | None = None, verdict: Verdict | None = None
) -> Response:
    """Newest first."""
    return answer(RunsPage(list_runs(limit=limit, skip=skip, command=command, verdict=verdict)))


@reads.get(RUNS_PATH + "/{id}", openapi_extra=describe(_SCHEMAS, gives=RunResult))
def get_run(id: str) -> Response:
    """The run's result.json."""
    return answer(load_stored_run(id))


@reads.post(BASELINES_PATH, openapi_extra=describe(_SCHEMAS, takes=_Queries, gives=list[Baseline]))
async def look_up_baselines(request: Request) -> Response:
    """For each series and size, the pinned run or the last good ones. It stores nothing."""
    return await with_body(request, lambda body: answer(find_baselines(decode(body, _Queries))))


@reads.post(
    FAILURES_PATH, openapi_extra=describe(_SCHEMAS, takes=FailureQuery, gives=DatedFailures)
)
async def look_up_failures(request: Request) -> Response:
    """Which of a run's failures are new, and where each last passed. It stores nothing."""
    return await with_body(request, _date_failures)


def _date_failures(body: bytes) -> Response:
    query = decode(body, FailureQuery)
    _check_start(query.run)
    return answer(DatedFailures(date_failures(query.run, query.cases, query.branch)))


def _check_start(run: events.RunInfo) -> None:
    if run.started.tzinfo is None or not 1970 <= run.started.year < 9999:
        raise HTTPException(422, "Expected a time since 1970 with its zone - at `$.run.started`")


def _store_results(body: bytes) -> Response:
    payload = decode(body, Payload)
    if fault := fault_of_payload(payload):
        raise HTTPException(422, fault)
    if id := contradicted_run(payload):  # it comes before its run, and would be a last known good
        raise HTTPException(422, f"Run {id} is stored with another result - at `$.results`")
    del payload  # before the second copy is decoded
    return _receipt(store_payload(decode(body, dict[str, Any])))


def _store_run(body: bytes) -> Response:
    result = decode(body, RunResult)
    if result.format > events.FORMAT:
        raise HTTPException(422, "This server needs an upgrade to read the run - at `$.format`")
    if not _RUN_ID.fullmatch(result.run.id):
        raise HTTPException(422, "Expected up to 100 letters, digits or `._+-` - at `$.run.id`")
    _check_start(result.run)
    if fault := fault_of_run(result):
        raise HTTPException(422, fault)
    stored = store_run(result)
    if stored.differs:  # not 409, which release 0.1.0 would keep at the head of its queue for ever
        raise HTTPException(422, f"Run {stored.id} is stored with another result - at `$.verdict`")
    return _receipt(stored)


def _receipt(stored: Stored) -> Response:
    return answer(Receipt(server=SERVER_NAME, id=stored.id, new=stored.new))
