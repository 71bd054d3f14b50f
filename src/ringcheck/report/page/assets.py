"""The style sheet and the scripts that go inside a page, so that it needs no network."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from markupsafe import Markup


def asset(name: str, package: str = "ringcheck.report") -> str:
    return (files(package) / "templates" / name).read_text("utf-8")


def chart_library() -> str:
    """The dygraphs bundle, from the wheel that ships it. None of that wheel's Python runs."""
    spec = find_spec("dygraphs")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("ringcheck needs the package dygraphs")
    bundle = Path(spec.origin).with_name("assets") / "dygraph-combined.js"
    return bundle.read_text("utf-8").partition("//# sourceMappingURL")[0]


def inlined(scripts: Iterable[str]) -> dict[str, Any]:
    """A template's `style`, and its `scripts` by the hashes that the page's policy lets run."""
    return {
        "style": Markup(asset("report.css")),
        "scripts": {_hash(script): Markup(script) for script in scripts},
    }


def _hash(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
