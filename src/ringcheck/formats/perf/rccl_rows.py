"""Reads the CSV and JSON of rccl-tests (`-Z`), which have a record for each size and placement."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.draft import Draft, require_within_limits
from ringcheck.formats.perf.names import collective_of, dtype_of
from ringcheck.model.bench.benchmarks import Measurement, Row
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line

CSV_HEADER = re.compile(r'(?im)^.{0,300}\bin_?place"? ?([,;\t]) ?"?time"? ?\1 ?"?algbw\b.*')

_OBJECT = re.compile(r"\{[^{}]*\}?")
_Record = tuple[Line, Mapping[str, object] | None]  # None where the line cannot be read


def read_rccl_csv(text: str, first_line: int = 1) -> list[Invocation]:
    return _invocations(_csv_records(text, first_line))


def read_rccl_json(text: str, first_line: int = 1) -> list[Invocation]:
    """Takes an array, or one object per line."""
    require_within_limits(text.count("{") // 2, 1)  # before seconds go into parsing them
    return _invocations(_json_records(text, first_line))


def _csv_records(text: str, first_line: int) -> Iterator[_Record]:
    names: list[str] = []
    delimiter = ","
    for number, line in enumerate(text.split("\n"), first_line):
        if header := CSV_HEADER.match(line):
            delimiter = header[1]
            names = _cells(line, delimiter)
        elif names and _is_record(cells := _cells(line, delimiter)):
            known = [_key(name) for name in names]
            # With MPI, each record holds the number of nodes, which the header leaves out.
            if len(cells) == len(known) + 1 and "ranks" in known and "nodes" not in known:
                known.insert(known.index("ranks"), "nodes")
            # A spreadsheet that separates by something else may have written decimal commas.
            values = cells if delimiter == "," else [cell.replace(",", ".") for cell in cells]
            record = dict(zip(known, values, strict=True)) if len(cells) == len(known) else None
            yield Line.quoting(number, line), record


def _is_record(cells: list[str]) -> bool:
    """Not a blank line, a comment or a note below the table."""
    return bool(cells) and not cells[0].startswith("#") and (len(cells) > 2 or cells[0].isdigit())


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader(
        [line[:2000].replace("\r", " ")], delimiter=delimiter, skipinitialspace=True
    )
    cells = [cell.strip() for cell in next(reader, [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells[next((at for at, cell in enumerate(cells) if cell), 0) :]


def _json_records(text: str, first_line: int) -> Iterator[_Record]:
    number, counted, end = first_line, 0, 0
    for match in _OBJECT.finditer(text):
        number += text.count("\n", counted, match.start())
        counted, end = match.span()
        line = Line.quoting(number, " ".join(match[0].split()))
        try:
            record = json.loads(re.sub(r":\s*-?(inf|nan)\b", ":null", match[0]))
        except ValueError:
            yield line, None
        else:
            yield line, {_key(name): value for name, value in record.items()}
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        yield Line(number, "the array has no end"), None


def _key(name: str) -> str:
    key = re.sub(r"[\W_]", "", name).lower()
    return "name" if key == "collective" else key


def _invocations(records: Iterable[_Record]) -> list[Invocation]:
    drafts: list[Draft] = []
    unread: list[Line] = []
    for count, (line, record) in enumerate(records):
        require_within_limits(count // 2, len(drafts))
        parsed = _parse(record) if record else None
        if parsed is None:
            (drafts[-1].cannot_read if drafts else unread.append)(line)
            continue
        collective, ranks, row = parsed
        if not drafts or (drafts[-1].collective, drafts[-1].rank_count) != (collective, ranks):
            drafts.append(_draft(line, collective, ranks))
        _add(drafts[-1], row, line)
    drafts = drafts or [_draft(Line(None), None, None)]
    for line in unread:
        drafts[0].cannot_read(line)
    for draft in drafts:
        placements = {(bool(row.out_of_place), bool(row.in_place)) for row in draft.rows}
        if len(placements) > 1 and not draft.unread:  # which would be the cause
            draft.gap = "a size lacks one of its placements", Line(draft.row_lines[-1])
    return [draft.invocation() for draft in drafts]


def _draft(start: Line, collective: str | None, ranks: int | None) -> Draft:
    return Draft(start, "rccl-tests", collective, rank_count=ranks, has_footer=False)


def _parse(record: Mapping[str, object]) -> tuple[str | None, int | None, Row] | None:
    size, time = figure(record.get("size")), figure(record.get("time"))
    if re.search(r"\.\d{3}$", str(record.get("size"))):  # a thousands separator, or not?
        return None
    placement = str(record.get("inplace")).lower().removesuffix(".0")
    stated = str(record.get("wrong")).strip()
    wrong = figure(stated)
    if size is None or time is None or placement not in ("0", "1", "false", "true"):
        return None
    if wrong is None and stated.upper() not in ("N/A", "NONE"):
        return None
    bandwidths = figure(record.get("algbw")), figure(record.get("busbw"))
    cell = Measurement(time, *bandwidths, None if wrong is None else int(wrong))
    halves = (None, cell) if placement in ("1", "true") else (cell, None)
    name, dtype, op = (str(record.get(key) or "") for key in ("name", "type", "redop"))
    gpus = figure(record.get("gpusperrank", record.get("gpus")))
    processes = figure(record.get("ranks"))  # of MPI; each drives `gpus` of the library's ranks
    ranks = int((gpus or 1) * (processes or 1)) if gpus or processes else None
    row = Row(int(size), dtype_of(dtype) or None, op or None, 0, *halves)
    return collective_of(name) or None, ranks, row


def _add(draft: Draft, row: Row, line: Line) -> None:
    last = draft.rows[-1] if draft.rows else None
    same = last and (last.bytes, last.dtype, last.op) == (row.bytes, row.dtype, row.op)
    if last and same and row.in_place and not last.in_place:
        draft.rows[-1] = replace(last, in_place=row.in_place)
        if row.wrong:
            draft.first_wrong = draft.first_wrong or line
    else:
        draft.add_row(row, line.number, line.text)
