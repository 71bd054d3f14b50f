"""The source, the table of codes and the manual agree."""

import re

from ringcheck.analysis.rules.table import RULES
from ringcheck.model.run.finding_codes import CODES
from ringcheck.model.run.findings import Finding
from support.needs import ROOT
from support.pages import PAGES

SOURCE = "".join(
    path.read_text() for path in (ROOT / "src").rglob("*.py") if path.name != "finding_codes.py"
)


def test_the_manual_has_each_code_under_its_severity():
    sections = re.split(r"(?m)^## (\w+)s$", PAGES["findings"].read_text())[1:]
    listed = [
        (heading.lower(), row)
        for heading, text in zip(sections[::2], sections[1::2], strict=True)
        for row in re.findall(r"(?m)^\| `.*", text)
    ]
    assert listed == [(c.severity, f"| `{name}` | {c.meaning} |") for name, c in CODES.items()]


def test_every_code_of_the_source_is_in_the_table():
    made = re.findall(r'(?:Finding\.of\(|\.code [=!]=)\s*"(\w+)"', SOURCE)
    assert {*made, *(rule.code for rule in RULES)} - CODES.keys() == set()


def test_every_code_of_the_table_is_used():
    unused = [code for code in CODES if f'"{code}"' not in SOURCE and code.upper() not in SOURCE]
    assert unused == []


def test_findings_are_made_through_the_table():
    assert re.findall(r"(?<!class )\bFinding\(.*", SOURCE) == []


def test_subjects_come_off_as_they_were_put_on():
    bare = Finding.of("shared_gpu", "note: ranks share a GPU")
    named = bare.about("all_reduce").about("a: b")
    assert named.message == "a: b: all_reduce: note: ranks share a GPU"
    assert named.subjects == ("a: b", "all_reduce")
    assert named.without_subjects() == bare
