"""Explains files that are read whole: XML, JSON and CSV."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from ringcheck.analysis.diagnosis import Diagnosis
from ringcheck.analysis.setup_findings import graph_findings, ras_findings, topology_findings
from ringcheck.explain.findings import damage_finding, merge_findings
from ringcheck.explain.logs import kind_of
from ringcheck.formats.junit import CaseReport, read_junit
from ringcheck.formats.perf.nccl_json import read_nccl_json
from ringcheck.formats.perf.rccl_rows import CSV_HEADER, read_rccl_csv, read_rccl_json
from ringcheck.formats.ras import read_ras_json
from ringcheck.formats.topology import read_graphs, read_topology
from ringcheck.formats.xml_tree import parse_xml
from ringcheck.model.cases import FAILING
from ringcheck.model.errors import UsageError
from ringcheck.model.events import FORMAT
from ringcheck.model.explained import ExplainedFile, Kind
from ringcheck.model.findings import Evidence, Finding
from ringcheck.model.invocations import Invocation
from ringcheck.model.lines import Block
from ringcheck.model.result import RunResult
from ringcheck.model.units import counted

Reader = Callable[[str, Block], ExplainedFile]

HEAD = 1 << 16  # characters, by which a document is recognised

_XML_ROOTS: dict[str, Kind] = {
    "system": "topology",
    "graphs": "graph",
    "testsuites": "junit",
    "testsuite": "junit",
    "Site": "junit",
}
_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*\n?", re.M)
_SURROGATE = re.compile(r"(?<!\\)\\u[dD][89a-fA-F]\w\w")  # one that stands alone cannot be printed
_PREFACE = re.compile(r"\s*(?:(?:#|//|[$+] ).*\n\s*){0,5}")
_LOG_WORDS = re.compile(r"NCCL INFO|NCCL WARN|Avg bus bandwidth")
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Document:
    reader: Reader
    kind: Kind
    start: int  # past any commands, comments or prose before it
    fenced: bool = False  # in Markdown


def recognise(head: str) -> Document | None:
    """The document in a file that starts so."""
    start = _past_preface(head, 0)
    if found := _recognise(head[start:]):
        return Document(*found, start)
    fence = _FENCE.search(head)
    if fence and not _LOG_WORDS.search(head):
        start = _past_preface(head, fence.end())
        if found := _recognise(head[start:]):
            return Document(*found, start, fenced=True)
    if "algbw" in head.lower() and CSV_HEADER.search(head):
        return Document(_rccl_csv, "rccl-tests", 0)
    return None


def _past_preface(text: str, start: int) -> int:
    preface = _PREFACE.match(text, start)
    return preface.end() if preface else start


def _recognise(head: str) -> tuple[Reader, Kind] | None:
    if head.startswith("<"):
        root = re.search(r"<([A-Za-z]\w*)", re.sub(r"(?s)<!--.*?(?:-->|$)", "", head))
        kind = _XML_ROOTS.get(root[1]) if root else None
        return (_xml, kind or "unknown") if kind or "<!ENTITY" in head else None
    if _JSON_START.match(head):
        for keys, reader, kind in _JSON_KINDS:
            if all(f'"{key}' in head for key in keys):
                return reader, kind
    return None


def explain_document(path: str, text: str, document: Document) -> ExplainedFile:
    start = document.start
    if document.fenced and (closing := _FENCE.search(text, start)):
        text = text[: closing.start()]
    block = Block(text.count("\n", 0, start) + 1, _SURROGATE.sub("?", text[start:]))
    try:
        return document.reader(path, block)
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
        findings = (Finding(code="run_failed", message=result.reason), *findings)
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
    kind = _XML_ROOTS.get(root.tag) if root else None
    explained = ExplainedFile(path=path, kind=kind or "unknown")
    if root and kind == "topology":
        system = read_topology(root)
        found += topology_findings(system, path)
        explained = msgspec.structs.replace(explained, topology=system)
    elif root and kind == "graph":
        graphs = read_graphs(root)
        found += graph_findings(graphs, path)
        explained = msgspec.structs.replace(explained, graphs=graphs)
    elif root and kind == "junit":
        report = read_junit(root)
        found += _case_findings(report, path)
        explained = msgspec.structs.replace(explained, cases=tuple(c.case for c in report.cases))
    return msgspec.structs.replace(explained, findings=merge_findings(path, found=found))


def _case_findings(report: CaseReport, path: str) -> Iterator[Finding]:
    failed = [each for each in report.cases if each.case.status in {*FAILING, "not_run"}]
    diagnosis = Diagnosis()
    for each in failed:
        for block in each.printed:
            diagnosis.feed_block(path, block)
    yield from diagnosis.findings()
    for each in failed:
        case = each.case
        reason = " ".join((case.reason or "").split())[:300]
        yield Finding(
            code="test_not_run" if case.status == "not_run" else "test_failed",
            message=f"{case.id} {case.status.replace('not_', 'did not ').replace('_', ' ')}",
            evidence=Evidence(path, each.line, reason or None),
        )
    if report.stated_failures > 0 and not failed:
        message = f"the report counts {counted(report.stated_failures, 'failure')} and lists none"
        yield Finding(code="test_failed", message=message, evidence=Evidence(path))


# Beginnings of keys that a document has near its start.
_JSON_KINDS: tuple[tuple[tuple[str, ...], Reader, Kind], ...] = (
    (("format", "verdict", "ringcheck_version"), _result, "run"),
    (("nccl_version", "communicators"), _ras_json, "ras"),
    (("inPlace", "algBw"), _rccl_json, "rccl-tests"),
    (("start_time", "args", "env"), _nccl_json, "nccl-tests"),
    (("args", "average_bus_bandwid"), _nccl_json, "nccl-tests"),
    (("nccl_version", "minimum_bytes"), _nccl_json, "nccl-tests"),
)
