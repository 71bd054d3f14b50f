"""Pages for people: runs, their reports, and trends."""

from typing import Annotated, Any

import jinja2
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import HTMLResponse

from ringcheck.model.result import Verdict
from ringcheck.model.units import format_size
from ringcheck.report.figures import number
from ringcheck.report.history import describe_changes, format_moment
from ringcheck.report.html import render_html
from ringcheck.report.terminal import plain, verdict_word
from ringcheck.server.api import Skip
from ringcheck.store.runs import list_runs, load_stored_run
from ringcheck.store.trends import list_series, load_trend

_RUNS_A_PAGE = 100
_MOST_POINTS = 10_000

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("ringcheck.server"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    size=format_size,
    number=number,
    moment=format_moment,
    verdict=verdict_word,
    described=describe_changes,
)

router = APIRouter()


@router.get("/")
def runs_page(skip: Skip = 0, verdict: Verdict | None = None) -> HTMLResponse:
    runs = list_runs(limit=_RUNS_A_PAGE + 1, skip=skip, verdict=verdict)
    return _page(
        "runs.html",
        runs=runs[:_RUNS_A_PAGE],
        verdict=verdict,
        newer=max(skip - _RUNS_A_PAGE, 0) if skip else None,
        older=skip + _RUNS_A_PAGE if runs[_RUNS_A_PAGE:] else None,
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
    last: Annotated[int, Query(ge=1, le=_MOST_POINTS)] = 500,
) -> HTMLResponse:
    found = list_series(id)
    if not found:
        raise HTTPException(404, "no such series; /trends lists them")
    [series] = found
    trend = load_trend(series, series.nearest_size(size), last)
    return _page("trend.html", trend=trend, sizes=series.sizes, last=last)


def _page(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(plain(_templates.get_template(template).render(values)))
