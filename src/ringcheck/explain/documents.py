"""Explains files that are read whole: XML, JSON and CSV."""

import json
import re
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from ringcheck.analysis.setup_findings import graph_findings, ras_findings, topology_findings
from ringcheck.explain.cases import case_findings
from ringcheck.explain.findings import damage_finding, merge_findings
from ringcheck.explain.logs import kind_of
from ringcheck.explain.recognition import XML_ROOTS, Document, Form
from ringcheck.formats.junit import read_junit
from ringcheck.formats.perf.nccl_json import read_nccl_json
from ringcheck.formats.perf.rccl_rows import read_rccl_csv, read_rccl_json
from ringcheck.formats.ras_json import read_ras_json
from ringcheck.formats.topology import read_graphs, read_topology
from ringcheck.formats.xml_tree import parse_xml
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.events import FORMAT
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.result import RunResult

# Half of a surrogate pair cannot be printed. The group takes the escapes that must stay.
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.I)


def explain_document(path: str, text: str, document: Document) -> ExplainedFile:
    block = document.within(text)
    if document.form != "xml":
        block = Block(block.first, _LONE_SURROGATE.sub(lambda found: found[1] or "?", block.text))
    try:
        return _READERS[document.form](path, block)
    except RecursionError:
        raise UsageError("the JSON is nested too deeply; leave this file out") from None
    except (msgspec.ValidationError, ValueError) as error:
        line = error.lineno + block.first - 1 if isinstance(error, json.JSONDecodeError) else None
        problem = error.msg if isinstance(error, json.JSONDecodeError) else str(error)[:200]
        finding = damage_finding(f"the JSON is cut off or damaged: {problem}", Evidence(path, line))
        return ExplainedFile(path=path, kind=document.kind, findings=(finding,))


def explain_run(path: str, result: RunResult) -> ExplainedFile:
    findings = result.findings
    failed = result.verdict in ("failed", "interrupted")
    if failed and not any(finding.severity == "error" for finding in findings):
        findings = (Finding.of("run_failed", result.reason), *findings)
    elif result.verdict == "no_verdict" and all(each.code != NOTHING_TESTED for each in findings):
        why = Finding.of(NOTHING_TESTED, result.reason)
        findings = (why, *findings)
    return ExplainedFile(
        path=path, kind="run", benchmarks=result.benchmarks, findings=findings, cases=result.cases
    )


def _result(path: str, block: Block) -> ExplainedFile:
    document = json.loads(block.text)
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"it has format {version}; upgrade ringcheck to read it")
    return explain_run(path, msgspec.convert(document, RunResult))


def _benchmarks(path: str, invocations: Sequence[Invocation]) -> ExplainedFile:
    return ExplainedFile(
        path=path,
        kind=kind_of(invocations[0]),
        benchmarks=tuple(run.benchmark for run in invocations),
        findings=merge_findings(path, invocations),
    )


def _nccl_json(path: str, block: Block) -> ExplainedFile:
    return _benchmarks(path, [read_nccl_json(block.text)])


def _rccl_json(path: str, block: Block) -> ExplainedFile:
    return _benchmarks(path, read_rccl_json(block.text, block.first))


def _rccl_csv(path: str, block: Block) -> ExplainedFile:
    return _benchmarks(path, read_rccl_csv(block.text, block.first))


def _ras_json(path: str, block: Block) -> ExplainedFile:
    report = read_ras_json(json.loads(block.text))
    findings = merge_findings(path, found=ras_findings(report, path))
    return ExplainedFile(path=path, kind="ras", ras=(report,), findings=findings)


def _xml(path: str, block: Block) -> ExplainedFile:
    root, damage = parse_xml(block.text, block.first)
    found = []
    if damage:
        problem = f"the XML is cut off or damaged: {damage.text}"
        found.append(damage_finding(problem, Evidence(path, damage.number)))
    kind = XML_ROOTS.get(root.tag) if root else None
    explained = ExplainedFile(path=path, kind=kind or "unknown")
    if root and kind == "topology":
        system = read_topology(root)
        found += topology_findings(system, path)
        explained = replace(explained, topology=system)
    elif root and kind == "graph":
        graphs = read_graphs(root)
        found += graph_findings(graphs, path)
        explained = replace(explained, graphs=graphs)
    elif root and kind == "junit":
        report = read_junit(root)
        found += case_findings(report, path)
        explained = replace(explained, cases=tuple(c.case for c in report.cases))
    return replace(explained, findings=merge_findings(path, found=found))


_READERS: dict[Form, Callable[[str, Block], ExplainedFile]] = {
    "xml": _xml,
    "result": _result,
    "ras": _ras_json,
    "nccl_json": _nccl_json,
    "rccl_json": _rccl_json,
    "rccl_csv": _rccl_csv,
}
