"""Whoever knows where code is can find its tests."""

from support.needs import ROOT

NOT_OF_THE_SOURCE = {"compatibility", "docs", "examples"}


def test_each_folder_of_tests_is_a_folder_of_the_source():
    tests = ROOT / "tests"
    folders = {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}
    strays = [
        folder
        for folder in folders
        if not (ROOT / "src" / "ringcheck" / folder).is_dir()
        and folder.parts[0] not in NOT_OF_THE_SOURCE
    ]
    assert strays == []
