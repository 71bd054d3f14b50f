"""Reads an experiment file."""

import re
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from ringcheck.formats.fields import convert, located, match_keys, path_from
from ringcheck.formats.yaml_file import read_yaml
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.experiments.expectations import Expectation, parse_expectation
from ringcheck.model.experiments.experiment import (
    FORMAT,
    GRAPH_IDS,
    Experiment,
    GraphEdit,
    RootLayout,
    TopologyEdit,
    VariantSpec,
)
from ringcheck.model.experiments.facts import KINDS, TIME
from ringcheck.model.experiments.orders import parse_order
from ringcheck.model.explain.topology import RING_ID, TREE_ID

MAX_VARIANTS = 200

_NAME = re.compile(r"\w[\w.+=-]{0,63}", re.ASCII)  # it names files too
_PCIE_SPEEDS = (2.5, 5, 8, 16, 32, 64)  # the library takes any other for 8


class _Graph(Struct):
    keep: list[str] | str = "all"
    ring: list[str] | str | None = None
    tree: list[str] | str | None = None
    bad_device: str | None = None


class _Baseline(Struct):
    name: str = "baseline"
    env: dict[str, str | None] = {}
    library: str | None = None
    expect: dict[str, str] = {}


class _Variant(_Baseline):
    name: str = ""
    graph: _Graph | None = None
    topology: TopologyEdit | None = None
    needs: dict[str, str] = {}
    must_fail: Annotated[str, Meta(min_length=1)] | None = None
    timed: bool = True


class _File(Struct, kw_only=True):
    format: int = FORMAT
    name: str | None = None
    benchmark: dict[str, Any] = {}
    root: RootLayout = RootLayout()
    baseline: _Baseline = field(default_factory=_Baseline)
    variants: Annotated[list[dict[str, Any]], Meta(min_length=1, max_length=MAX_VARIANTS)]


def read_experiment(path: Path) -> Experiment:
    data = read_yaml(path)
    if convert(data.get("format") or FORMAT, int, path, "format") != FORMAT:
        raise UsageError(f"{path}: format: this ringcheck reads format {FORMAT}; upgrade it")
    document = convert(data, _File, path)
    baseline = _common(document.baseline, path, "baseline")
    if any(each.needs_baseline or each.fact == TIME for each in baseline.expect):
        raise UsageError(f"{path}: baseline.expect: the baseline cannot be compared with itself")
    variants = [baseline]
    for index, raw in enumerate(document.variants):
        variant = _variant(raw, baseline, path, f"variants[{index}]")
        if any(variant.name.lower() == other.name.lower() for other in variants):
            raise UsageError(f"{path}: variants[{index}].name: {variant.name!r} stands twice")
        variants.append(variant)
    return Experiment(
        name=document.name or path.stem,
        path=path,
        benchmark=document.benchmark,
        root=document.root,
        variants=tuple(variants),
    )


def _common(entry: _Baseline, path: Path, key: str) -> VariantSpec:
    if not _NAME.fullmatch(entry.name):
        raise UsageError(
            f"{path}: {key}.name: give a name of up to 64 letters, digits and _ . + = -"
        )
    for name in entry.env:
        if not (name.isidentifier() and name.isascii()):
            raise UsageError(f"{path}: {key}.env: {name!r} cannot be set as a variable")
    with located(path, f"{key}.library"):
        library = None if entry.library is None else path_from(path.parent, entry.library)
    return VariantSpec(
        name=entry.name,
        env=entry.env,
        library=library,
        expect=_expectations(entry.expect, path, f"{key}.expect"),
    )


def _variant(raw: dict[str, Any], baseline: VariantSpec, path: Path, key: str) -> VariantSpec:
    # A bare `graph:` or `expect:` would leave a variant that tests nothing.
    if empty := [name for name, value in raw.items() if value is None]:
        raise UsageError(f"{path}: {key}.{empty[0]}: it has no value; give one, or remove the key")
    entry = convert(raw, _Variant, path, key)
    own = _common(entry, path, key)
    timed = entry.timed and entry.must_fail is None
    if not timed and any(each.fact == TIME for each in own.expect):
        raise UsageError(f"{path}: {key}.expect.time: this variant has no timed launches")
    needs = _expectations(entry.needs, path, f"{key}.needs")
    with located(path, f"{key}.graph"):
        graph = _graph(entry.graph) if entry.graph else None
    if entry.topology and entry.topology.pcie_speed not in (None, *_PCIE_SPEEDS):
        speeds = ", ".join(map(str, _PCIE_SPEEDS))
        raise UsageError(f"{path}: {key}.topology: pcie_speed is in GT/s: one of {speeds}")
    return replace(
        own,
        env=baseline.env | own.env,
        library=own.library or baseline.library,
        graph=graph,
        topology=entry.topology,
        needs=needs,
        must_fail=entry.must_fail,
        timed=timed,
    )


def _expectations(statements: dict[str, str], path: Path, key: str) -> tuple[Expectation, ...]:
    parsed = []
    with located(path, key):
        statements = match_keys(statements, KINDS, "fact")
    for fact, text in statements.items():
        with located(path, f"{key}.{fact}"):
            parsed.append(parse_expectation(fact, text))
    return tuple(parsed)


def _graph(entry: _Graph) -> GraphEdit:
    names = _text(entry.keep).lower().replace(",", " ").split()
    for name in names:
        if name not in (*GRAPH_IDS, "all"):
            raise UsageError(unknown_name("graph", name, (*GRAPH_IDS, "all")))
    keep = None if "all" in names else tuple(GRAPH_IDS[name] for name in names)
    given = {RING_ID: entry.ring, TREE_ID: entry.tree}
    orders = {id: parse_order(_text(order)) for id, order in given.items() if order is not None}
    edited = {*orders, *([RING_ID] if entry.bad_device else [])}
    if keep is not None and not (keep and edited <= set(keep)):
        raise UsageError("'keep' must name a graph, and each one that is edited")
    if entry.bad_device and not re.fullmatch(r"0x[0-9a-f]{1,14}|\d{1,9}", entry.bad_device, re.I):
        raise UsageError(f"{entry.bad_device!r} is not a device; write it like 0xff or 255")
    device = entry.bad_device and int(entry.bad_device, 10 if entry.bad_device.isdigit() else 16)
    return GraphEdit(keep=keep, orders=orders, bad_device=None if device == "" else device)


def _text(words: list[str] | str) -> str:
    return words if isinstance(words, str) else " ".join(words)
