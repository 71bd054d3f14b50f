"""Recognises a file by its content, and has its reader read it."""

import io
import json
import os
import re
import sys
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.explain.dumps import explain_dump, pickled_dump
from ringcheck.explain.findings import damage_finding
from ringcheck.explain.logs import explain_log
from ringcheck.explain.readers import DOCUMENT_READERS, DocumentReader
from ringcheck.formats.jobs.flight_recorder import is_json_dump, read_json_dump, read_pickled_dump
from ringcheck.formats.prefixes import without_prefixes
from ringcheck.formats.stream import StreamLimitError, TextStream
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.findings import Evidence
from ringcheck.model.run.result import RunResult
from ringcheck.model.units import format_size

STANDARD_INPUT = "-"
MAX_DOCUMENT_BYTES = 64 << 20

_HEAD = 1 << 16  # characters, by which a document is recognised
_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*\n?", re.M)
_PREFACE = re.compile(r"\s*(?:(?:#|//|[$+] ).*\n\s*){0,5}")
_LOG_WORDS = re.compile(r"NCCL INFO|NCCL WARN|Avg bus bandwidth")
# Half of a surrogate pair cannot be printed. The group takes the escapes that must stay.
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.I)


class _Document(NamedTuple):
    reader: DocumentReader
    start: int  # past any commands, comments or prose before it
    fenced: bool  # in Markdown


def shown_name(name: str) -> str:
    """Printable, and still unlike that of any other file."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_file(name: str, clues: Clues | None = None) -> ExplainedFile | RunResult:
    """Returns what the file shows, or the run if it holds a copy of a result.json.

    What it says of its job goes into `clues`, if they are wanted.
    """
    shown = shown_name(name)
    try:
        if name == STANDARD_INPUT:
            return _read(sys.stdin.buffer, shown, clues)
        with Path(name).open("rb") as file:
            return _read(file, shown, clues)
    except OSError as error:
        raise UsageError(f"cannot read {shown}: {error.strerror}") from None
    except StreamLimitError:
        raise
    except UsageError as error:
        raise UsageError(f"{shown}: {error}") from None


def _read(source: IO[bytes], path: str, clues: Clues | None) -> ExplainedFile | RunResult:
    file: io.BufferedReader = io.BufferedReader(cast(Any, source))  # to look ahead, even in a pipe
    try:
        return _read_buffered(file, path, clues)
    finally:
        file.detach()


def _read_buffered(
    file: io.BufferedReader, path: str, clues: Clues | None
) -> ExplainedFile | RunResult:
    if (pickled := pickled_dump(file, MAX_DOCUMENT_BYTES)) is not None:
        return explain_dump(path, partial(read_pickled_dump, pickled), clues)
    stream = TextStream(file, path)
    rest = iter(stream)
    # A first block may be as short as an XML declaration, if the next line has no end.
    head = [block for block in (next(rest, None), next(rest, None)) if block]
    blocks = chain(head, rest)
    start = "".join(block.text for block in head)[:_HEAD]
    if is_json_dump(start):
        found: ExplainedFile | RunResult = explain_dump(
            path, partial(read_json_dump, _whole(blocks)), clues
        )
    elif document := _recognise(start):
        found = _read_document(path, _whole(blocks), document)
    elif (bare := without_prefixes(start)) != start and (document := _recognise(bare)):
        found = _read_document(path, without_prefixes(_whole(blocks)), document)
    else:
        found = explain_log(path, blocks, clues)
    if stream.damage and isinstance(found, ExplainedFile):
        finding = damage_finding(stream.damage, Evidence(path))
        return replace(found, findings=(finding, *found.findings))
    return found


def _recognise(head: str) -> _Document | None:
    fence = _FENCE.search(head)
    for after in (0, fence.end()) if fence and not _LOG_WORDS.search(head) else (0,):
        preface = _PREFACE.match(head, after)
        for reader in DOCUMENT_READERS:
            start = preface.end() if preface and not reader.skips_preface else 0
            if reader.recognises(head[start:]):
                return _Document(reader, start, fenced=after > 0)
    return None


def _read_document(path: str, text: str, document: _Document) -> ExplainedFile | RunResult:
    closing = _FENCE.search(text, document.start) if document.fenced else None
    first = text.count("\n", 0, document.start) + 1
    text = text[document.start : closing.start() if closing else None]
    if text.startswith(("{", "[")):
        text = _LONE_SURROGATE.sub(lambda found: found[1] or "?", text)
    file = ExplainedFile(path=path, kind=document.reader.kind)
    try:
        return document.reader.read(file, Block(first, text))
    except RecursionError:
        raise UsageError("the JSON is nested too deeply; leave this file out") from None
    except (msgspec.ValidationError, ValueError) as error:
        line = error.lineno + first - 1 if isinstance(error, json.JSONDecodeError) else None
        problem = error.msg if isinstance(error, json.JSONDecodeError) else str(error)[:200]
        finding = damage_finding(f"the JSON is cut off or damaged: {problem}", Evidence(path, line))
        return replace(file, findings=(finding,))


def _whole(blocks: Iterable[Block]) -> str:
    texts, size = [], 0
    for block in blocks:
        texts.append(block.text)
        size += len(block.text)
        if size > MAX_DOCUMENT_BYTES:
            limit = format_size(MAX_DOCUMENT_BYTES)
            raise UsageError(f"XML, JSON and CSV are read up to {limit}; split the file")
    return "".join(texts)
