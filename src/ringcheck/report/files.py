"""Writes the reports of a run directory."""

from pathlib import Path

import msgspec

from ringcheck.formats.record import REPORT_FILES
from ringcheck.model.result import RunResult
from ringcheck.report.html import render_html
from ringcheck.report.junit import render_junit
from ringcheck.report.markdown import render_markdown


def render_json(result: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n"


_RENDERERS = {
    ".json": render_json,
    ".xml": render_junit,
    ".md": render_markdown,
    ".html": render_html,
}


def write_reports(result: RunResult, directory: Path) -> None:
    for name in REPORT_FILES:
        path = directory / name
        write_whole(path, _RENDERERS[path.suffix](result))


def write_whole(path: Path, content: bytes) -> None:
    """A reader finds the whole file or none, never a part."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
