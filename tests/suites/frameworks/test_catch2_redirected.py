"""A Catch2 3 program in which a test sends standard output elsewhere."""

from pathlib import Path

import pytest

from support.frameworks import FIXTURES, Run, catch2_binary, journal

STATUSES = {
    "none": "passed",
    "fail": "failed",
    "hang": "timed_out",
    "segfault": "crashed",
    "exit": "crashed",
}


@pytest.mark.parametrize(("fault", "status"), STATUSES.items())
def test_each_test_keeps_its_own_result(fault, status):
    binary = catch2_binary("new", FIXTURES / "catch2_redirects.cc")
    flags = ("-j", 1, "--timeout", 3, f"--env=FAULT={fault}")
    run = Run("--catch2", binary, *flags, expect=int(status != "passed"))

    assert run.statuses == {**dict.fromkeys("abcd", "passed"), journal()[0]: status}
    assert not run.findings
    assert not list(Path("run/logs").rglob("report.xml"))
