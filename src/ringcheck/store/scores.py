"""Uploads in the format of TheRock's results API, and the last known good among them."""

import hashlib
import time
from datetime import datetime, timezone
from typing import Any

import msgspec

from ringcheck.model.run.events import RunInfo
from ringcheck.model.store.results_api import Payload
from ringcheck.store.history import HISTORY
from ringcheck.store.runs import Stored, read_document

_Json = dict[str, Any]

# Where an uploader states these, results that differ in one are not the same test.
_SUBJECT = ("test_name", "sub_test_name", "ngpu", "batch_size", "ringcheck_series")

_FILTER = """FROM scores JOIN uploads ON uploads.number = upload
    WHERE (:rocm_version IS NULL OR rocm_version = :rocm_version)
        AND (:test_name IS NULL OR test_name = :test_name)
        AND (:gpu_name IS NULL OR gpu_name = :gpu_name)"""
_EVERY = f"SELECT scores.number, started {_FILTER}"
_LAST_GOOD = f"""SELECT number, started FROM (
    SELECT scores.number, started, row_number() OVER (
        PARTITION BY subject ORDER BY started DESC, scores.number DESC) AS place
    {_FILTER} AND good) WHERE place = 1"""


class _Described(msgspec.Struct):
    run: RunInfo


def contradicted_run(payload: Payload) -> str | None:
    """Returns the id of the stored run that did not pass, if this payload of it has a PASS."""
    if all(result.test_result != "PASS" for result in payload.results):
        return None
    info = payload.deployment_info
    id, *facts = map(info.get, ("ringcheck_run", "test_deployed_on", "testcase_command"))
    query = "SELECT number FROM runs WHERE id = ? AND verdict IN ('failed', 'no_verdict')"
    with HISTORY.reading() as database:
        if not (isinstance(id, str) and (found := database.execute(query, (id,)).fetchone())):
            return None
        run = read_document(database, found[0], _Described).run
    is_same = facts == [run.started.isoformat(), run.command_line] and not run.is_merged
    return id if is_same else None


def store_payload(payload: _Json) -> Stored:
    """`payload` is valid. Storing it again changes nothing."""
    id = hashlib.sha256(msgspec.json.encode(payload, order="sorted")).hexdigest()[:32]
    context = {name: value for name, value in payload.items() if name != "results"}
    rocm_version = _text(payload.get("build_info", {}).get("rocm_version"))
    gpu_name, now = _text(payload["bm_config"].get("gpu_name")), time.time()
    with HISTORY.writing() as database:
        added = database.execute(
            "INSERT OR IGNORE INTO uploads VALUES (NULL, ?, ?, ?, ?, ?)",
            (id, int(now), rocm_version, gpu_name, msgspec.json.encode(context)),
        )
        if not added.rowcount:
            return Stored(id, new=False)
        database.executemany(
            "INSERT INTO scores VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (
                (
                    added.lastrowid,
                    result["test_config"]["test_name"],
                    repr([gpu_name, *map(result["test_config"].get, _SUBJECT)]),
                    _started(result["test_start_time"], now),
                    result["test_result"] == "PASS" and bool(result["test_metrics"]),
                    msgspec.json.encode(result),
                )
                for result in payload["results"]
            ),
        )
    return Stored(id, new=True)


def list_scores(
    *, skip: int, limit: int, last_known_good: bool, **filters: str | None
) -> tuple[int, list[_Json]]:
    """How many results match, and one page of them, newest first, each with its upload's facts.

    `filters` are `rocm_version`, `test_name` and `gpu_name`. None matches any.
    """
    chosen = _LAST_GOOD if last_known_good else _EVERY
    with HISTORY.reading() as database:
        (total,) = database.execute(f"SELECT count(*) FROM ({chosen})", filters).fetchone()
        rows = database.execute(
            f"""SELECT context, result FROM scores JOIN uploads ON uploads.number = upload
            WHERE scores.number IN (SELECT number FROM ({chosen})
                ORDER BY started DESC, number DESC LIMIT :limit OFFSET :skip)
            ORDER BY started DESC, scores.number DESC""",
            {**filters, "limit": limit, "skip": skip},
        ).fetchall()
    results = [msgspec.json.decode(context) | msgspec.json.decode(own) for context, own in rows]
    for result in results if last_known_good else ():
        for metric in result["test_metrics"]:
            metric["lkg_score"] = metric["score"]
    return total, results


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _started(text: str, received: float) -> float:
    """A late upload must not pass for the newest result, nor a wrong clock's for ever."""
    try:
        started = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return received
    return min(started.replace(tzinfo=started.tzinfo or timezone.utc).timestamp(), received)
