import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.run.events import RowMeasured
from ringcheck.report.files import render
from ringcheck.report.json import render_json
from ringcheck.report.plain import one_line, plain
from ringcheck.results.logs import Logs
from support.records import HOSTILE, case, hostile_run, sweep, write_run


def rendered(format, result):
    return render(format, result, Logs()).decode()


def test_junit_keeps_text_as_text():
    root = ElementTree.fromstring(rendered("junit", hostile_run("run")))
    [element] = root.iter("testcase")
    assert element.get("name") == element.findtext("system-out") == plain(HOSTILE)
    assert "]]> \\x00 |" in element.findtext("failure")


def test_markdown_keeps_text_as_text():
    result = hostile_run("run", link="https://ci.invalid/1) <script>")
    tokens = MarkdownIt("commonmark").enable("table").parse(rendered("markdown", result))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert not {"html_block", "fence"} & {token.type for token in tokens}
    assert [token.tag for token in tokens if token.type == "heading_open"].count("h1") == 1
    # Three cells each of the finding, the case and the benchmarks, and a heading.
    assert [child.content for child in inline].count(one_line(HOSTILE)) == 10
    [output] = [token.content for token in tokens if token.type == "code_block"]
    assert "::error::h\n```\n# i" in output


def test_csv_has_no_formula():
    lines = list(csv.DictReader(io.StringIO(rendered("csv", hostile_run("run")))))
    assert len(lines) == 7
    assert lines[-1]["case"] == lines[-1]["reason"] == lines[0]["variant"] == "'" + plain(HOSTILE)
    assert not [cell for line in lines for cell in line.values() if cell.startswith("=")]


def test_csv_has_a_line_for_each_size_and_for_each_other_case():
    measured = case("all_reduce_float_sum", "failed", "bench", reason="wrong values")
    result = write_run("run", *sweep(wrong_at=4096), measured, case("other", "not_run"))
    lines = list(csv.DictReader(io.StringIO(rendered("csv", result))))
    assert [(line["status"], line["bytes"], line["in_place_wrong"]) for line in lines] == [
        ("failed", "1024", "0"),
        ("failed", "4096", "1"),
        ("failed", "1048576", "0"),
        ("not_run", "", ""),
    ]
    assert float(lines[0]["out_of_place_time_us"]) == 10.01024


def test_json_takes_a_file_name_that_is_not_utf8():
    for name in ("zoë", "\udcff"):
        assert json.loads(render_json({"path": Path(name)})) == {"path": name}


def test_text_has_no_control_characters():
    text = rendered("text", hostile_run("run"))
    assert "  | ::error::h" in text
    assert not {"\x00", "\x1b", "\r"} & set(text)


def test_the_summary_has_the_peak_of_the_verdict_whichever_placement_gave_it():
    start, *_, end = sweep()
    row = Row(4096, "float", "sum", 0, Measurement(2, 1, 1, 0), Measurement(1, 7.5, 7.5, 0))
    text = rendered("markdown", write_run("run", start, RowMeasured(0, row), end, case("a")))
    assert "peak bus bandwidth 7.50 GB/s" in text
    assert "| 7.50 | 4 KiB |" in text


def test_the_bandwidth_of_a_tiny_sweep_is_not_shown_as_zero():
    result = write_run("run", *sweep(sizes=(8,)), case("all_reduce_float_sum"))
    assert "peak bus bandwidth 0.0008 GB/s" in result.reason
    assert b"| 0.0008 | 8 B | 0.0008 |" in render("markdown", result, Logs())
