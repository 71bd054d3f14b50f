"""Reads the JSON of nccl-tests (`-J`). It holds the whole environment, which is never read."""

import json
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ringcheck.formats.numbers import figure
from ringcheck.formats.perf.draft import Draft, Sweep, require_within_limits
from ringcheck.formats.perf.names import collective_of, dtype_of, version_of
from ringcheck.model.bench.benchmarks import Measurement, Row, Timing
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.explain.lines import Line
from ringcheck.model.launch.machine import Rank

_Figure = float | str | None
_BARE_INFINITY = re.compile(r'(?<=":)-?inf\b')


class _Cell(Struct):
    time: _Figure = None
    cpu_time: _Figure = None
    alg_bw: _Figure = None
    bus_bw: _Figure = None
    nwrong: float | None = None


class _Result(Struct):
    size: Annotated[int, Meta(ge=0, le=1 << 62)]
    type: str
    redop: str | None = None
    out_of_place: _Cell | None = None
    in_place: _Cell | None = None


class _Device(Struct):
    rank: int
    hostname: str
    pid: int = 0
    device: int = 0
    device_hex: str | None = None
    device_info: str | None = None


class _Config(Struct):
    minimum_bytes: int | None = None
    maximum_bytes: int | None = None
    step_factor: int | None = None
    step_bytes: int | None = None
    warmup_iters: int | None = None
    iterations: int | None = None
    graph: int | None = None
    devices: list[_Device] = []


class _Total(Struct):
    count: int = 0
    bandwidth: _Figure = None
    okay: str | bool | None = None


class _Report(Struct):
    args: list[str] = []
    nccl_version: int | None = None
    config: _Config = msgspec.field(default_factory=_Config)
    results: list[_Result] = []
    out_of_bounds: _Total | None = None
    average_bus_bandwidth: _Total | None = None
    errors: list[str] = []


def read_nccl_json(text: str, first_line: int = 1) -> list[Invocation]:
    """Raises msgspec.ValidationError for a document of another shape."""
    text = _BARE_INFINITY.sub("null", text)
    text = text.replace('bandwidith"', 'bandwidth"')  # keys, as the first version spelt them
    draft = Draft(Line(None))
    try:
        document = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        document = _salvage(text)
        draft.gap = (
            f"the JSON is cut off or damaged: {error.msg}",
            Line(error.lineno + first_line - 1),
        )
    report = msgspec.convert(document, _Report, strict=False)
    require_within_limits(len(report.results), 1)
    _read_setup(draft, report)
    for result in report.results:
        out_of_place, in_place = map(_measurement, (result.out_of_place, result.in_place))
        row = Row(
            result.size, dtype_of(result.type), result.redop or None, 0, out_of_place, in_place
        )
        if row.in_place or row.out_of_place:
            draft.add_row(row, None)
    if bounds := report.out_of_bounds:
        draft.out_of_bounds = bounds.count > 0 or bounds.okay in ("false", False), Line(None)
    if average := report.average_bus_bandwidth:
        draft.average = figure(average.bandwidth), Line(None)
        if average.okay in ("false", False):
            draft.fail("the average bus bandwidth is below NCCL_TESTS_MIN_BW", Line(None))
    elif error_text := next(filter(None, report.errors), None):
        draft.fail(error_text[:200], Line(None))
    return [draft.invocation()]


def _read_setup(draft: Draft, report: _Report) -> None:
    config = report.config
    draft.collective = collective_of(report.args[0]) if report.args else None
    draft.library_version = version_of(report.nccl_version) if report.nccl_version else None
    draft.timing = Timing(
        iters=config.iterations,
        warmup_iters=config.warmup_iters,
        graph_launches=config.graph,
        cpu_time=any(r.in_place and r.in_place.cpu_time is not None for r in report.results),
    )
    step = config.step_factor or config.step_bytes
    if step and config.minimum_bytes is not None and config.maximum_bytes is not None:
        # The JSON does not say when memory capped the sizes; its average vouches for the rows.
        largest = max((result.size for result in report.results), default=0)
        if largest * (config.step_factor or 1) + (config.step_bytes or 0) > config.maximum_bytes:
            multiplies = bool(config.step_factor)
            draft.sweep = Sweep(config.minimum_bytes, config.maximum_bytes, step, multiplies)
    for each in config.devices:
        rank = Rank(
            rank=each.rank,
            host=each.hostname,
            pid=each.pid,
            device=each.device_info,
            bus_id=each.device_hex,
        )
        draft.ranks[each.rank] = rank, each.device


def _measurement(cell: _Cell | None) -> Measurement | None:
    if cell is None:
        return None
    time = cell.cpu_time if cell.time is None else cell.time
    count = figure(cell.nwrong)
    wrong = None if cell.nwrong is None else 1 if count is None else int(count)
    return Measurement(figure(time), figure(cell.alg_bw), figure(cell.bus_bw), wrong)


def _salvage(text: str) -> dict[str, Any]:
    """The parts of a cut-off document that are whole."""
    decode = json.JSONDecoder(strict=False).raw_decode
    document: dict[str, Any] = {"results": []}
    keys = r'"(args|nccl_version|config)"\s*:\s*|(?=\{\s*"size"\s*:)'
    for match in re.finditer(keys, text):
        try:
            value = decode(text, match.end())[0]
        except json.JSONDecodeError:
            break
        if match[1]:
            document[match[1]] = value
        else:
            document["results"].append(value)
    return document
