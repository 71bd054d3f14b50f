"""The style sheet and the scripts that go inside a page, so that it needs no network."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from markupsafe import Markup


def asset(name: str, package: str = "ringcheck.report") -> str:
    return (files(package) / "templates" / name).read_text("utf-8")


@cache
def chart_library() -> str:
    """Returns BokehJS from the installed package, and our own scripts that stand on it.

    The package is not imported, since that takes longer than writing a whole report.
    """
    spec = find_spec("bokeh")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("ringcheck needs the package bokeh")
    folder = Path(spec.origin).parent / "server" / "static" / "js"
    bundles = ((folder / name).read_text("utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js"))
    return "\n".join([*bundles, asset("ticks.js"), asset("plot.js")])


def inlined(scripts: Iterable[str]) -> dict[str, Any]:
    """A template's `style`, and its `scripts` by the hashes that the page's policy lets run."""
    return {
        "style": Markup(asset("report.css")),
        "scripts": {_hash(script): Markup(script) for script in scripts},
    }


def _hash(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
