"""What a test needs from the machine. Where it is missing the test skips, except in CI."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_CORPUS = ROOT.parent / "shared" / "corpus"


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason)


def program(name, package):
    return shutil.which(name) or missing(f"{name} is not installed (package {package})")


def python_packages(*names):
    for name in names:
        if not getattr(find_spec(name), "origin", None):  # a bare folder has none
            missing(f"the Python package {name} is not installed")


def corpus(relative=""):
    """A path among the real files that are kept beside the checkout."""
    if not _CORPUS.is_dir():
        pytest.skip("the corpus is not beside this checkout")
    return _CORPUS / relative
