import json
from pathlib import Path

import pytest

from ringcheck.formats.rccl_ci.categories import translate_categories
from ringcheck.formats.rccl_ci.runner import translate_test_runner
from ringcheck.formats.rccl_ci.source import Choice, Source


def _by_name(translation):
    return {entry.name: entry for entry in translation.entries.values()}, translation.warnings


@pytest.fixture
def runner():
    """Translates configurations. Each one has a suite of its name, unless suites are given."""

    def translate(configurations, top=(), env=(), path="ci.json", **choice):
        suites = [{"name": name, "config": name} for name in configurations]
        document = {"test_configurations": configurations, "test_suites": suites, **dict(top)}
        Path(path).write_text(json.dumps(document))
        chosen = Choice(folder=Path.cwd(), env=dict(env), **choice)
        return _by_name(translate_test_runner(Source.of(Path(path)), chosen))

    return translate


@pytest.fixture
def categories():
    def translate(text, env=(), **choice):
        Path("categories.yaml").write_text(text)
        chosen = Choice(folder=Path.cwd(), env=dict(env), **choice)
        source = Source.of(Path("categories.yaml"))
        return _by_name(translate_categories(source, chosen, ["/bin/unit"]))

    return translate
