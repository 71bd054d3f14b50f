"""Adds findings to what the readers of XML, JSON and CSV return.

Each function takes the file with only its path and kind, and returns it filled in.
"""

import json
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.analysis.setup_findings import graph_findings, ras_findings, topology_findings
from ringcheck.explain.findings import damage_finding, merge_findings
from ringcheck.formats.junit import CaseReport, read_junit
from ringcheck.formats.ras_json import read_ras_json
from ringcheck.formats.topology import read_graphs, read_topology
from ringcheck.formats.xml_tree import Element, parse_xml
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.cases import FAILING_THE_RUN
from ringcheck.model.run.events import FORMAT
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import counted

Read = Callable[[ExplainedFile, Block], ExplainedFile | RunResult]


def benchmarks(read_tables: Callable[[str, int], list[Invocation]], amid_log: bool = True) -> Read:
    """Wraps a reader of benchmarks, which takes the text and the number of its first line.

    With `amid_log` the reader passes over other lines, which may tell of a failure.
    """

    def read(file: ExplainedFile, block: Block) -> ExplainedFile:
        found = read_tables(block.text, block.first)
        diagnosis = Diagnosis()
        if amid_log:
            diagnosis.feed_block(file.path, block)
        return replace(
            file,
            kind=found[0].benchmark.engine,
            benchmarks=tuple(each.benchmark for each in found),
            findings=merge_findings(file.path, found, diagnosis.findings()),
        )

    return read


def xml(read_root: Callable[[ExplainedFile, Element], ExplainedFile]) -> Read:
    """Wraps a reader of the root element. Of damaged XML it gets what came before the damage."""

    def read(file: ExplainedFile, block: Block) -> ExplainedFile:
        root, damage = parse_xml(block.text, block.first)
        file = read_root(file, root) if root else file
        found = list(file.findings)
        if damage:
            problem = f"the XML is cut off or damaged: {damage.text}"
            found.insert(0, damage_finding(problem, Evidence(file.path, damage.number)))
        return replace(file, findings=merge_findings(file.path, found=found))

    return read


def topology(file: ExplainedFile, root: Element) -> ExplainedFile:
    system = read_topology(root)
    return replace(file, topology=system, findings=tuple(topology_findings(system, file.path)))


def graphs(file: ExplainedFile, root: Element) -> ExplainedFile:
    found = read_graphs(root)
    return replace(file, graphs=found, findings=tuple(graph_findings(found, file.path)))


def junit(file: ExplainedFile, root: Element) -> ExplainedFile:
    report = read_junit(root)
    cases = tuple(each.case for each in report.cases)
    return replace(file, cases=cases, findings=tuple(_case_findings(report, file.path)))


def _case_findings(report: CaseReport, path: str) -> Iterator[Finding]:
    failed = [each for each in report.cases if each.case.status in FAILING_THE_RUN]
    diagnosis = Diagnosis()
    for each in failed:
        for block in each.printed:
            diagnosis.feed_block(path, block)
    yield from diagnosis.findings()
    for each in failed:
        case = each.case
        reason = " ".join((case.reason or "").split())[:300]
        yield Finding.of(
            "test_not_run" if case.status == "not_run" else "test_failed",
            f"{case.id} {case.status.replace('not_', 'did not ').replace('_', ' ')}",
            evidence=Evidence(path, each.line, reason or None),
        )
    if report.stated_failures > 0 and not failed:
        message = f"the report counts {counted(report.stated_failures, 'failure')} and lists none"
        yield Finding.of("test_failed", message, evidence=Evidence(path))


def ras(file: ExplainedFile, block: Block) -> ExplainedFile:
    report = read_ras_json(json.loads(block.text))
    findings = merge_findings(file.path, found=ras_findings(report, file.path))
    return replace(file, ras=(report,), findings=findings)


def result(_file: ExplainedFile, block: Block) -> RunResult:
    document = json.loads(block.text)
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"it has format {version}; upgrade ringcheck to read it")
    return msgspec.convert(document, RunResult)


def nothing(file: ExplainedFile, _content: object) -> ExplainedFile:
    return file
