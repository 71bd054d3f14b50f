"""The verdicts on hosts: for the terminal, as table rows, and as exclude.txt."""

import re
from collections.abc import Iterator

from rich.text import Text

from ringcheck.model.run.fleet import Fleet, HostVerdict
from ringcheck.model.units import counted, format_busbw
from ringcheck.report.figures import UNKNOWN
from ringcheck.report.plain import one_line, plain
from ringcheck.report.tables import table

HOST_HEADS = ("host", "verdict", "alone GB/s", "best pair GB/s", "evidence")

_MAX_LINES = 40
_MAX_EVIDENCE_LENGTH = 400
_STYLES = {"good": "", "unclear": "yellow", "untested": "yellow"}


def basis(fleet: Fleet) -> str:
    parts = [fleet.measured, counted(len(fleet.launches), "launch", "launches")]
    if fleet.rounds:
        parts[-1] += f" in {counted(fleet.rounds, 'round')}"
    typical = (("alone", fleet.alone_busbw), ("in a pair", fleet.pair_busbw))
    parts += [f"typically {format_busbw(busbw)} GB/s {how}" for how, busbw in typical if busbw]
    return "; ".join(parts)


def host_rows(fleet: Fleet) -> list[tuple[str, ...]]:
    """Returns rows for bad hosts, bad links, doubtful hosts and good hosts, in that order."""
    bad = [_cells(verdict) for verdict in fleet.hosts if verdict.is_bad]
    links = [
        (link.name, f"link: {link.status.replace('_', ' ')}", "", "", link.reason)
        for link in fleet.links
    ]
    others = sorted((v for v in fleet.hosts if not v.is_bad), key=lambda v: v.status == "good")
    return [*bad, *links, *map(_cells, others)]


def fleet_lines(fleet: Fleet) -> Iterator[Text]:
    rows = host_rows(fleet)
    shown = rows if len(rows) <= _MAX_LINES else [r for r in rows[:_MAX_LINES] if r[1] != "good"]
    yield Text.assemble((counted(len(fleet.hosts), "host"), "bold"), f"  {plain(basis(fleet))}")
    if shown:
        cells = ([one_line(cell, _MAX_EVIDENCE_LENGTH) for cell in row] for row in shown)
        styles = (_STYLES.get(row[1], "red") for row in shown)
        yield from table(HOST_HEADS, cells, left=(0, 1, 4), styles=styles)
    if rest := rows[len(shown) :]:
        good = sum(row[1] == "good" for row in rest)
        yield Text(f"and {len(rest):,} more in the report, {good:,} of them good", style="dim")
    yield Text()


def render_exclude(fleet: Fleet) -> bytes:
    """Lists the bad hosts. This goes into command lines, so only valid host names pass."""
    names = (verdict.host.rpartition("@")[2] for verdict in fleet.hosts if verdict.is_bad)
    line = ",".join(name for name in names if re.fullmatch(r"\w[\w.-]*", name, re.ASCII))
    return f"{line}\n".encode() if line else b""


def _cells(verdict: HostVerdict) -> tuple[str, ...]:
    figures = (format_busbw(f) if f else UNKNOWN for f in (verdict.alone_busbw, verdict.pair_busbw))
    return verdict.host, verdict.status.replace("_", " "), *figures, verdict.reason
