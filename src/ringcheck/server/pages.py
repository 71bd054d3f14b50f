"""Pages for people: runs, their reports, and trends."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from ringcheck.model.run.result import Verdict
from ringcheck.model.units import format_busbw, format_size
from ringcheck.report.figures import UNKNOWN, number
from ringcheck.report.history import describe_changes, format_moment
from ringcheck.report.html import page_templates, render_html
from ringcheck.report.page.assets import asset, chart_library, inlined
from ringcheck.report.plain import plain
from ringcheck.results.logs import Logs
from ringcheck.server import sparkline
from ringcheck.server.api import Skip
from ringcheck.server.search import find_runs, find_series
from ringcheck.store.latest import headline, load_latest
from ringcheck.store.runs import load_stored_run
from ringcheck.store.trends import list_series, load_trend

_RUNS_PER_PAGE = 100
_MAX_POINTS = 10_000
_ERROR_TITLES = {401: "The token is needed", 404: "Not found", 422: "Wrong address"}

_Words = Annotated[str, Query(max_length=500)]


def _query(**values: object) -> str:
    """Returns the end of an address, without the values that are empty."""
    return "?" + urlencode({name: value for name, value in values.items() if value})


_templates = page_templates().overlay(loader=jinja2.PackageLoader("ringcheck.server"))
_templates.filters = _templates.filters | {
    "size": format_size,
    "number": number,
    "rate": lambda rate: UNKNOWN if rate is None else format_busbw(rate),
    "change": lambda ratio: f"{round(ratio - 1, 3) + 0.0:+,.1%}",  # adding 0.0 drops the sign of -0
    "moment": format_moment,
    "described": describe_changes,
}
_templates.globals = _templates.globals | {"query": _query, "sparks": sparkline}

router = APIRouter()


@router.get("/")
def runs_page(skip: Skip = 0, verdict: Verdict | None = None, q: _Words = "") -> HTMLResponse:
    runs = find_runs(q, verdict=verdict, skip=skip, limit=_RUNS_PER_PAGE + 1)
    return _page(
        "runs.html",
        runs=runs[:_RUNS_PER_PAGE],
        verdict=verdict,
        words=q.strip(),
        newer=max(skip - _RUNS_PER_PAGE, 0) if skip else None,
        older=skip + _RUNS_PER_PAGE if runs[_RUNS_PER_PAGE:] else None,
    )


@router.get("/runs/{id}")
def report_page(id: str) -> HTMLResponse:
    result = load_stored_run(id)
    logs = Logs(stacks={job.log: job.stacks for job in result.jobs if job.stacks})
    links = _templates.get_template("links.html").render(root="../", run=id)
    return HTMLResponse(render_html(result, logs, Markup(links)))


@router.get("/trends")
def series_page(q: _Words = "") -> HTMLResponse:
    found = find_series(q)
    latest = load_latest(found)
    rows = [(each, headline(latest[each.id].values())) for each in found if latest[each.id]]
    rows.sort(key=lambda row: row[1].shift != "slower")
    return _page("series.html", rows=rows, words=q.strip())


@router.get("/trends/{id}")
def trend_page(
    id: str,
    size: Annotated[int | None, Query(ge=1)] = None,
    last: Annotated[int, Query(ge=1, le=_MAX_POINTS)] = 500,
) -> HTMLResponse:
    found = list_series(id)
    if not found:
        raise HTTPException(404, "no such series; /trends lists them")
    [series] = found
    trend = load_trend(series, series.nearest_size(size), last)
    by_size = load_latest(found)[id]
    latest = by_size[trend.bytes]
    chart = {
        "points": [
            (plain(p.run), plain(p.library or ""), format_moment(p.started), p.time_us, p.bandwidth)
            for p in trend.points
        ],
        "good": [point.good for point in trend.points],
        "changes": [trend.points.index(change.first_after) for change in trend.changes],
        "slow": latest.shift == "slower",
    }
    scripts = chart_library(), asset("trend.js", "ringcheck.server")
    return _page(
        "trend.html", scripts, trend=trend, chart=chart, sizes=by_size, latest=latest, last=last
    )


def error_page(
    status: int, detail: str, root: str, headers: Mapping[str, str] | None
) -> HTMLResponse:
    """`root` leads from the address that was asked for to the list of runs."""
    title = _ERROR_TITLES.get(status, f"Error {status}")
    return HTMLResponse(
        _page("error.html", title=title, detail=detail, root=root).body, status, headers
    )


def _page(template: str, scripts: Iterable[str] = (), **values: Any) -> HTMLResponse:
    values |= inlined(scripts)
    values["style"] += Markup(asset("pages.css", "ringcheck.server"))
    return HTMLResponse(_templates.get_template(template).render(values))
