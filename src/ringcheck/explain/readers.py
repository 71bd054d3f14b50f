"""The readers of file formats. To add one, write its file in `formats` and give it a row here."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ringcheck.explain import documents
from ringcheck.explain.documents import Read, benchmarks, xml
from ringcheck.formats.perf.imb import ImbReader
from ringcheck.formats.perf.nccl_json import read_nccl_json
from ringcheck.formats.perf.nvshmem import NvshmemReader
from ringcheck.formats.perf.osu import OsuReader
from ringcheck.formats.perf.rccl_rows import CSV_HEADER, read_rccl_csv, read_rccl_json
from ringcheck.formats.perf.rocshmem import RocshmemReader
from ringcheck.formats.perf.table import TableReader
from ringcheck.model.explain.explained import RUN_KIND, UNKNOWN_KIND
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Block

_Test = Callable[[str], object]
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')
_ENTITIES = re.compile(r"(?=<).*<!ENTITY", re.S)
_OWN_REPORT = re.compile(
    r"# ringcheck \w+: [A-Z ]+\n|\s*<!doctype html>(?:.*\n){1,9}<title>[A-Z ]+: ringcheck "
)


class LogReader(Protocol):
    """Picks a benchmark's tables out of a log of any size. Their `engine` is the file's kind."""

    def feed_block(self, block: Block) -> None: ...

    def finish(self) -> list[Invocation]: ...


@dataclass(frozen=True)
class DocumentReader:
    """For a format that is read whole."""

    kind: str  # as `explain` names it
    recognises: _Test  # is given the start of the document
    read: Read
    skips_preface: bool = False  # it is given the whole file, and finds its own start


def _json_with(*key_sets: tuple[str, ...]) -> _Test:
    """Recognises JSON that has keys which begin like all those of one set."""
    return lambda head: (
        _JSON_START.match(head) and any(all(f'"{k}' in head for k in keys) for keys in key_sets)
    )


def _xml_with(*roots: str) -> _Test:
    def recognises(head: str) -> bool:
        bare = re.sub(r"(?s)<!--.*?(?:-->|$)", "", head) if head.startswith("<") else ""
        root = re.search(r"<([A-Za-z][\w:.-]*)", bare)
        return root is not None and root[1] in roots

    return recognises


def _has_rccl_header(head: str) -> object:
    return "algbw" in head.lower() and CSV_HEADER.search(head)


_NCCL_KEYS = (
    ("start_time", "args", "env"),
    ("args", "average_bus_bandwid"),
    ("nccl_version", "minimum_bytes"),
)

# Each is made from the file's path.
LOG_READERS: tuple[Callable[[str], LogReader], ...] = (
    TableReader,
    OsuReader,
    ImbReader,
    NvshmemReader,
    RocshmemReader,
)

# The first that recognises a file reads it. A file that none recognises is a log.
DOCUMENT_READERS = (
    DocumentReader("topology", _xml_with("system"), xml(documents.topology)),
    DocumentReader("graph", _xml_with("graphs"), xml(documents.graphs)),
    DocumentReader("junit", _xml_with("testsuites", "testsuite", "Site"), xml(documents.junit)),
    DocumentReader(UNKNOWN_KIND, _ENTITIES.match, xml(documents.nothing)),
    DocumentReader(
        RUN_KIND, _json_with(("format", "verdict", "ringcheck_version")), documents.result
    ),
    DocumentReader("ras", _json_with(("nccl_version", "communicators")), documents.ras),
    DocumentReader("rccl-tests", _json_with(("inPlace", "algBw")), benchmarks(read_rccl_json)),
    DocumentReader(
        "nccl-tests", _json_with(*_NCCL_KEYS), benchmarks(read_nccl_json, amid_log=False)
    ),
    # Our own reports quote the logs of their run, which must not count again.
    DocumentReader(UNKNOWN_KIND, _OWN_REPORT.match, documents.nothing, skips_preface=True),
    DocumentReader("rccl-tests", _has_rccl_header, benchmarks(read_rccl_csv), skips_preface=True),
)
