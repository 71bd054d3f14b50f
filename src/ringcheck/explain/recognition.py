"""Tells by its first characters whether a file is a document: XML, JSON or CSV."""

import re
from dataclasses import dataclass
from typing import Literal

from ringcheck.formats.perf.rccl_rows import CSV_HEADER
from ringcheck.model.explain.explained import Kind
from ringcheck.model.explain.lines import Block

Form = Literal["xml", "result", "ras", "nccl_json", "rccl_json", "rccl_csv"]

HEAD = 1 << 16  # characters, by which a document is recognised

XML_ROOTS: dict[str, Kind] = {
    "system": "topology",
    "graphs": "graph",
    "testsuites": "junit",
    "testsuite": "junit",
    "Site": "junit",
}
_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*\n?", re.M)
_PREFACE = re.compile(r"\s*(?:(?:#|//|[$+] ).*\n\s*){0,5}")
_LOG_WORDS = re.compile(r"NCCL INFO|NCCL WARN|Avg bus bandwidth")
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')
# Beginnings of keys that a document has near its start.
_JSON_KINDS: tuple[tuple[tuple[str, ...], Form, Kind], ...] = (
    (("format", "verdict", "ringcheck_version"), "result", "run"),
    (("nccl_version", "communicators"), "ras", "ras"),
    (("inPlace", "algBw"), "rccl_json", "rccl-tests"),
    (("start_time", "args", "env"), "nccl_json", "nccl-tests"),
    (("args", "average_bus_bandwid"), "nccl_json", "nccl-tests"),
    (("nccl_version", "minimum_bytes"), "nccl_json", "nccl-tests"),
)


@dataclass(frozen=True)
class Document:
    form: Form
    kind: Kind
    start: int  # past any commands, comments or prose before it
    fenced: bool = False  # in Markdown

    def within(self, text: str) -> Block:
        """The document alone, given the whole file."""
        closing = _FENCE.search(text, self.start) if self.fenced else None
        end = closing.start() if closing else None
        return Block(text.count("\n", 0, self.start) + 1, text[self.start : end])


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
        return Document("rccl_csv", "rccl-tests", 0)
    return None


def _past_preface(text: str, start: int) -> int:
    preface = _PREFACE.match(text, start)
    return preface.end() if preface else start


def _recognise(head: str) -> tuple[Form, Kind] | None:
    if head.startswith("<"):
        root = re.search(r"<([A-Za-z]\w*)", re.sub(r"(?s)<!--.*?(?:-->|$)", "", head))
        kind = XML_ROOTS.get(root[1]) if root else None
        return ("xml", kind or "unknown") if kind or "<!ENTITY" in head else None
    if _JSON_START.match(head):
        for keys, form, kind in _JSON_KINDS:
            if all(f'"{key}' in head for key in keys):
                return form, kind
    return None
