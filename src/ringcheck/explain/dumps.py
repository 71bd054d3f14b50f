"""Explains a dump of PyTorch's flight recorder, which says little until it meets the others."""

import gzip
import io
import zlib
from collections.abc import Callable
from contextlib import suppress

from ringcheck.analysis.jobs.clues import Clues
from ringcheck.explain.findings import damage_finding
from ringcheck.formats.jobs.flight_recorder import is_pickled_dump
from ringcheck.model.errors import UsageError
from ringcheck.model.explain.explained import DUMP_KIND, ExplainedFile
from ringcheck.model.explain.progress import Dump
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import format_size

_HEAD = 4096


def pickled_dump(file: io.BufferedReader, max_bytes: int) -> bytes | None:
    """The bytes of a pickled dump, plain or in gzip. Any other file is left unread."""
    head, is_packed = file.peek(_HEAD), False
    with suppress(zlib.error):
        head, is_packed = zlib.decompressobj(wbits=31).decompress(head, _HEAD), True
    if not is_pickled_dump(head):
        return None
    try:
        data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(max_bytes + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return head  # which then reads as a dump that is cut off
    if len(data) > max_bytes:
        raise UsageError(f"a dump is read up to {format_size(max_bytes)}; record fewer calls")
    return data


def explain_dump(path: str, read: Callable[[str], Dump], clues: Clues | None) -> ExplainedFile:
    try:
        dump = read(path)
    except (ValueError, RecursionError) as error:
        problem = f"the dump is cut off or damaged: {str(error)[:200]}"
        findings = [damage_finding(problem, Evidence(path))]
    else:
        findings = [_useless(path, why) for why in [_why_useless(dump)] if why]
        if clues:
            clues.dump = dump
    return ExplainedFile(path=path, kind=DUMP_KIND, findings=tuple(findings))


def _why_useless(dump: Dump) -> tuple[str, str] | None:
    if dump.rank is None:
        return "only a dump's name gives its rank", "end the name in the rank, as in trace_3.json"
    if not dump.standings:
        return "the dump holds no calls", "set TORCH_FR_BUFFER_SIZE=2000, and dump all calls"
    return None


def _useless(path: str, why: tuple[str, str]) -> Finding:
    return Finding.of(NOTHING_TESTED, why[0], advice=why[1], evidence=Evidence(path))
