"""report.html: one file that needs no network."""

import jinja2

from ringcheck.model.cases import PASSING
from ringcheck.model.result import RunResult
from ringcheck.model.units import format_size, name_ranks
from ringcheck.report import figures
from ringcheck.report.terminal import plain, verdict_word


def render_html(result: RunResult) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ringcheck.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(size=format_size, ranks=name_ranks)
    page = templates.get_template("report.html").render(
        result=result,
        verdict=verdict_word(result.verdict),
        figures=figures,
        all_series=figures.split_series(result.benchmarks),
        not_passed=[case for case in result.cases if case.status not in PASSING],
    )
    return plain(page).encode()
