"""Finds the files behind paths, and recognises each by its content."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from ringcheck.explain.documents import explain_document, explain_run
from ringcheck.explain.findings import damage_finding
from ringcheck.explain.logs import explain_log
from ringcheck.explain.recognition import HEAD, recognise
from ringcheck.formats.prefixes import without_prefixes
from ringcheck.formats.record import EVENTS_FILE, REPORT_FILES, is_record, load_run
from ringcheck.formats.stream import TextStream
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.explain.lines import Block
from ringcheck.model.run.findings import Evidence
from ringcheck.model.units import format_size

STANDARD_INPUT = "-"
MAX_DOCUMENT_BYTES = 64 << 20


def read_files(*paths: str | os.PathLike[str]) -> list[ExplainedFile]:
    """What each file at or below `paths` shows. Raises UsageError for one that cannot be read."""
    return [read_file(name) for name in find_files(os.fspath(path) for path in paths)]


def find_files(paths: Iterable[str]) -> list[str]:
    """Each file once, in the order given; within a folder, by name."""
    found: dict[str, str] = {}
    for path in paths:
        if path != STANDARD_INPUT and not Path(path).exists():
            raise UsageError(f"{path}: no such file or folder")
        is_folder = path != STANDARD_INPUT and Path(path).is_dir()
        for name in _files_below(path) if is_folder else [path]:
            found.setdefault(name if name == STANDARD_INPUT else os.path.realpath(name), name)
    return list(found.values())


def _files_below(top: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(top, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        # Reading a pipe or a device that was not asked for by name could wait for ever.
        files = [path for name in sorted(names) if (path := Path(folder, name)).is_file()]
        derived = REPORT_FILES if any(map(is_events_file, files)) else ()
        yield from (str(path) for path in files if path.name not in derived)


def is_events_file(path: Path) -> bool:
    """By the name first: a look into a pipe would use up its first lines."""
    return path.name == EVENTS_FILE and is_record(path)


def read_file(name: str) -> ExplainedFile:
    shown = os.fsencode(name).decode(errors="replace")
    try:
        if name == STANDARD_INPUT:
            return _read(sys.stdin.buffer, shown)
        if is_events_file(Path(name)):
            return explain_run(shown, load_run(Path(name).parent))
        with Path(name).open("rb") as file:
            return _read(file, shown)
    except OSError as error:
        raise UsageError(f"cannot read {shown}: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(
            str(error) if str(error).startswith(shown) else f"{shown}: {error}"
        ) from None


def _read(file: IO[bytes], path: str) -> ExplainedFile:
    stream = TextStream(file, path)
    rest = iter(stream)
    # A first block may be as short as an XML declaration, if the next line has no end.
    head = [block for block in (next(rest, None), next(rest, None)) if block]
    blocks = chain(head, rest)
    start = "".join(block.text for block in head)[:HEAD]
    if document := recognise(start):
        explained = explain_document(path, _whole(blocks), document)
    elif (bare := without_prefixes(start)) != start and (document := recognise(bare)):
        explained = explain_document(path, without_prefixes(_whole(blocks)), document)
    else:
        explained = explain_log(path, blocks)
    if stream.damage:
        finding = damage_finding(stream.damage, Evidence(path))
        return replace(explained, findings=(finding, *explained.findings))
    return explained


def _whole(blocks: Iterable[Block]) -> str:
    texts, size = [], 0
    for block in blocks:
        texts.append(block.text)
        size += len(block.text)
        if size > MAX_DOCUMENT_BYTES:
            limit = format_size(MAX_DOCUMENT_BYTES)
            raise UsageError(f"XML, JSON and CSV are read up to {limit}; split the file")
    return "".join(texts)
