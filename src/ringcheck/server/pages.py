"""Pages for people: runs, their reports, and trends."""

from collections.abc import Iterable
from typing import Annotated, Any

import jinja2
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import HTMLResponse

from ringcheck.model.run.result import Verdict
from ringcheck.model.units import format_size
from ringcheck.report.figures import number
from ringcheck.report.history import describe_changes, format_moment
from ringcheck.report.html import page_templates, render_html
from ringcheck.report.page.assets import asset, chart_library, inlined
from ringcheck.report.plain import plain
from ringcheck.server.api import Skip
from ringcheck.store.runs import list_runs, load_stored_run
from ringcheck.store.trends import list_series, load_trend

_RUNS_PER_PAGE = 100
_MAX_POINTS = 10_000

_templates = page_templates().overlay(loader=jinja2.PackageLoader("ringcheck.server"))
_templates.filters = _templates.filters | {
    "size": format_size,
    "number": number,
    "moment": format_moment,
    "described": describe_changes,
}

router = APIRouter()


@router.get("/")
def runs_page(skip: Skip = 0, verdict: Verdict | None = None) -> HTMLResponse:
    runs = list_runs(limit=_RUNS_PER_PAGE + 1, skip=skip, verdict=verdict)
    return _page(
        "runs.html",
        runs=runs[:_RUNS_PER_PAGE],
        verdict=verdict,
        newer=max(skip - _RUNS_PER_PAGE, 0) if skip else None,
        older=skip + _RUNS_PER_PAGE if runs[_RUNS_PER_PAGE:] else None,
    )


@router.get("/runs/{id}")
def report_page(id: str) -> HTMLResponse:
    return HTMLResponse(render_html(load_stored_run(id)))


@router.get("/trends")
def series_page() -> HTMLResponse:
    return _page("series.html", all_series=list_series())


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
    chart = {
        "points": [
            (plain(p.run), plain(p.library or ""), format_moment(p.started), p.time_us, p.bandwidth)
            for p in trend.points
        ],
        "good": [point.good for point in trend.points],
        "changes": [trend.points.index(change.first_after) for change in trend.changes],
    }
    scripts = chart_library(), asset("trend.js", "ringcheck.server")
    return _page("trend.html", scripts, trend=trend, chart=chart, sizes=series.sizes, last=last)


def _page(template: str, scripts: Iterable[str] = (), **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values | inlined(scripts)))
