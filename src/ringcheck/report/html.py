"""report.html: one file that needs no network."""

from collections import Counter
from functools import cache
from typing import Any

import jinja2
import msgspec
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from ringcheck.model.bench.series import split_series
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted, format_seconds, name_ranks
from ringcheck.report import bisection, changes, comparison, figures, fleet, tuning
from ringcheck.report.figures import verdict_word
from ringcheck.report.libraries import libraries_used, versions_stated
from ringcheck.report.page import curves, failures, faults, hangs, rings, timeline, topology
from ringcheck.report.page.assets import asset, chart_library, inlined
from ringcheck.report.page.bisect_range import along_the_range
from ringcheck.report.page.coverage import coverage
from ringcheck.report.page.heat_map import heat_map
from ringcheck.report.plain import plain
from ringcheck.results.logs import Logs


def render_html(result: RunResult, logs: Logs | None = None, top: str = "") -> bytes:
    """The whole page. Without `logs` it lacks the rings, the topology and launches' output."""
    logs = logs or Logs()
    is_experiment = result.run.command == "experiment"
    cases = {"Cases": ("cases", failures.case_rows(result))}
    covered = {"Coverage": ("coverage", coverage(result))}
    libraries = libraries_used(result), versions_stated(result)
    benchmarks = _benchmarks(result)
    # By heading: a template in templates/sections, and what it shows. An empty one is left out.
    sections: dict[str, tuple[str, Any]] = {
        "Bisection": ("bisection", result.bisect),
        "Faults": ("faults", result.check and result.check.faults),
        **(covered if result.check and result.check.faults else {}),  # the findings repeat those
        "Findings": ("findings", [*result.findings, *logs.notes()]),
        **covered,
        "Hosts": ("hosts", result.fleet and heat_map(result.fleet)),
        "Tuning": ("tuning", result.tuning),
        "Changes": ("changes", result.changes),
        "Failures": ("failures", failures.shown_failures(result, logs)),
        **(cases if is_experiment else {}),  # its cases say what each variant did
        "Comparison": ("comparisons", result.comparisons),
        "Benchmarks": ("benchmarks", benchmarks),
        **cases,
        "Timeline": ("timeline", timeline.timeline(result)),
        "Rings": ("rings", found if (found := rings.ring_groups(logs))[0] else None),
        "Topology": ("topology", topology.drawings(logs)),
        "Libraries": ("libraries", libraries if any(libraries) else None),
        "Environment": ("environment", result.run.command != "report" and result.run),
    }
    scripts = [asset("tables.js")]
    panels = benchmarks["panels"] if benchmarks else []
    if any(each.curves for each in result.comparisons) or any(panel.charts for panel in panels):
        scripts += [chart_library(), asset("charts.js")]
    page = page_templates().get_template("report.html")
    return page.render(
        result=result,
        picture_style=Markup(asset("pictures.css") if _has_pictures(result) else ""),
        top=top,  # markup above the verdict: the server's links
        counts=Counter(case.status for case in result.cases),
        sections={heading: section for heading, section in sections.items() if section[1]},
        **inlined(scripts),
    ).encode()


def _has_pictures(result: RunResult) -> bool:
    return bool(result.bisect or result.check or any(finding.hang for finding in result.findings))


def _benchmarks(result: RunResult) -> dict[str, Any] | None:
    if result.fleet or result.bisect or not result.benchmarks:
        return None
    logs = {job.id: job.log for job in result.jobs}
    all_series = [
        (series, series.benchmark.variant or logs.get(series.benchmark.job or 0, ""))
        for series in split_series(result.benchmarks)
    ]
    panels = curves.panels(all_series)
    return {
        "summary": all_series,
        "with_sources": len(panels) < len(all_series) or result.run.command == "report",
        "panels": panels,
        "unfinished": [each for each in result.benchmarks if each.verdict != "ok"],
    }


@cache
def page_templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ringcheck.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    templates.filters.update(
        counted=counted, json=_json, ranks=name_ranks, seconds=format_seconds, verdict=verdict_word
    )
    templates.globals.update(
        along_the_range=along_the_range,
        bisecting=bisection,
        changing=changes,
        comparing=comparison,
        curves=curves,
        faults=faults,
        figures=figures,
        fleets=fleet,
        hangs=hangs,
        rings=rings,
        topology=topology,
        tunings=tuning,
    )
    return templates


def compile_common_templates() -> None:
    """Ahead of time, those that the page of nearly every run has."""
    for name in ("report", "sections/cases", "sections/timeline", "sections/environment"):
        page_templates().get_template(f"{name}.html")


def _printable(value: object) -> object:
    return plain(value) if type(value) is str else value


def _json(value: object) -> str:
    """Safe in a script element and in an attribute between single quotes."""
    return htmlsafe_json_dumps(value, lambda value: msgspec.json.encode(value).decode())
