"""Adds findings to what the readers of XML, JSON and CSV return.

Each function takes the file with only its path and kind, and returns it filled in.
"""

import json
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from ringcheck.analysis.setup_findings import graph_findings, ras_findings, topology_findings
from ringcheck.explain.cases import case_findings
from ringcheck.explain.findings import damage_finding, merge_findings
from ringcheck.formats.junit import read_junit
from ringcheck.formats.ras_json import read_ras_json
from ringcheck.formats.topology import read_graphs, read_topology
from ringcheck.formats.xml_tree import Element, parse_xml
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.events import FORMAT
from ringcheck.model.run.findings import Evidence
from ringcheck.model.run.result import RunResult

Read = Callable[[ExplainedFile, Block], ExplainedFile | RunResult]


def benchmarks(read_tables: Callable[[str, int], list[Invocation]]) -> Read:
    """Wraps a reader of benchmarks, which takes the text and the number of its first line."""

    def read(file: ExplainedFile, block: Block) -> ExplainedFile:
        found = read_tables(block.text, block.first)
        return replace(
            file,
            kind=found[0].benchmark.engine,
            benchmarks=tuple(each.benchmark for each in found),
            findings=merge_findings(file.path, found),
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
    return replace(file, cases=cases, findings=tuple(case_findings(report, file.path)))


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
