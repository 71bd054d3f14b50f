"""A variant as a case of an experiment: its edited XML, its probe and its verdict."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from ringcheck.experiments.folder import Folder
from ringcheck.experiments.outcome import Outcome
from ringcheck.experiments.variant import Variant
from ringcheck.formats.topology import read_graphs
from ringcheck.formats.xml_edits import (
    CannotApplyError,
    edit_graphs,
    edit_topology,
    gpu_slots,
    read_dump,
    write_xml,
)
from ringcheck.formats.xml_tree import Element
from ringcheck.model.bench.comparison import Comparison
from ringcheck.model.experiments.experiment import VariantSpec
from ringcheck.model.experiments.facts import TIME, Facts
from ringcheck.model.experiments.orders import format_order
from ringcheck.model.explain.debug_log import Communicator
from ringcheck.model.explain.topology import RING_ID, TREE_ID, Graph
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case, Status
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.variants import GraphSummary, ProbedVariant
from ringcheck.runner.runner import Runner

SUITE = "experiment"

_NO_PROOF = "the baseline meets these expectations too, so they do not show that the change worked"


@dataclass
class VariantCase:
    spec: VariantSpec
    variant: Variant
    runner: Runner
    folder: Folder
    skipped: str | None = None  # why
    broken: bool = False  # a launch failed that should not have
    failures: list[str] = field(default_factory=list)
    comparison: Comparison | None = None
    _probe: Outcome | None = None
    _probe_log: Path | None = None
    _signature_seen: bool = False
    _graphs: tuple[Graph, ...] = ()
    _given_graphs: frozenset[int | None] = frozenset()

    @property
    def is_timed(self) -> bool:
        return self.spec.timed and not (self.skipped or self.broken)

    def prepare(self, baseline: "VariantCase") -> None:
        """Writes this variant's XML from the baseline's dumps, or finds why it cannot apply."""
        try:
            for need in self.spec.needs:
                if unmet := need.failure(baseline.variant.facts, baseline.variant.facts):
                    raise CannotApplyError(unmet.replace("expected", "it needs"))
            if self.spec.graph:
                graphs, topology = baseline.dump("graph"), read_dump(baseline.xml("topology"))
                edit_graphs(graphs, self.spec.graph, topology, self.variant.bench.setup.ranks)
                self._give("NCCL_GRAPH_FILE", "graph", graphs)
            if self.spec.topology:
                edit_topology(topology := baseline.dump("topology"), self.spec.topology)
                self._give("NCCL_TOPO_FILE", "topology", topology)
        except CannotApplyError as error:
            self.skipped = f"{self.spec.name} cannot apply here: {error}"

    def xml(self, kind: str) -> Path:
        """Where the library dumps its `graph` or `topology`."""
        return self.folder.place(f"xml/{self.spec.name}.{kind}.xml")

    def dump(self, kind: str) -> Element:
        root = read_dump(self.xml(kind))
        if root is None:
            raise CannotApplyError(f"the baseline left no {kind} in {self.xml(kind)}")
        return root

    async def probe(self, baseline: "VariantCase") -> None:
        dumps = {"NCCL_GRAPH_DUMP_FILE": str(self.xml("graph"))}
        if self is baseline:
            dumps["NCCL_TOPO_DUMP_FILE"] = str(self.xml("topology"))
        outcome = self._probe = await self.variant.probe(self.runner, dumps)
        self._probe_log = self.folder.keep_probe(self.spec.name, outcome.logs)
        self.variant.facts |= self._xml_facts(baseline)
        if self.spec.must_fail is not None:
            self._require_failure(outcome, self.spec.must_fail)
        else:
            self._require_success(outcome)
        if not (self.broken or self.skipped):
            self._check(baseline, timed=False)
        self.runner.emit(events.VariantProbed(variant=self._probed(outcome)))

    async def time(self, number: int) -> Outcome:
        outcome = await self.variant.time(self.runner)
        self.folder.keep_launch(self.spec.name, number, outcome.logs)
        self._require_success(outcome)
        return outcome

    def conclude(self, baseline: "VariantCase") -> Case:
        if self.comparison and self.comparison.verdict != "no_verdict":
            shifts = {change.shift for curve in self.comparison.curves for change in curve.changes}
            self.variant.facts[TIME] = max(shifts, default="unchanged")  # slower wins over faster
        if self.is_timed:
            self._check(baseline, timed=True)
        status: Status = "failed" if self.failures else "skipped" if self.skipped else "passed"
        held = [f"{e.fact} {self.variant.facts.get(e.fact)}" for e in self.spec.expect]
        held.insert(0, f"failed with {self.spec.must_fail!r}" if self.spec.must_fail else "ran")
        if status == "passed" and self._proves_nothing(baseline):
            held[-1] += f"; {_NO_PROOF}"
            finding = Finding.of("trivial_expectation", _NO_PROOF)
            self.runner.report(finding.about(self.spec.name))
        reason = "; ".join(self.failures) or self.skipped or ", ".join(held)
        job = self._probe.job if self._probe else None
        return Case(id=self.spec.name, suite=SUITE, status=status, reason=reason, job=job)

    def _probed(self, outcome: Outcome) -> ProbedVariant:
        return structs.replace(
            summarise_probe(self.spec.name, self.variant.communicator or Communicator()),
            dumped=tuple(map(_summarise_graph, self._graphs)),
            tree_given=TREE_ID in self._given_graphs,
            exit_status=outcome.result.jobs[-1].exit_status if outcome.result.jobs else None,
            signature=self.spec.must_fail,
            signature_seen=self._signature_seen,
        )

    def _proves_nothing(self, baseline: "VariantCase") -> bool:
        """Whether what should show the effect of a setting or an edit is so without it."""
        spec, facts = self.spec, baseline.variant.facts | {TIME: "unchanged"}
        changed = spec.env != baseline.spec.env or spec.graph or spec.topology
        if not changed or spec.must_fail or all(each.expects_no_change for each in spec.expect):
            return False
        return not any(each.failure(facts, facts) for each in spec.expect)

    def _give(self, variable: str, kind: str, root: Element) -> None:
        path = self.folder.write(f"xml/{self.spec.name}.given-{kind}.xml", write_xml(root))
        self.variant.env[variable] = str(path)

    def _xml_facts(self, baseline: "VariantCase") -> Facts:
        facts = {}
        if topology := read_dump(baseline.xml("topology")):
            facts["gpus"] = str(len(list(gpu_slots(topology))))
        if dumped := read_dump(self.xml("graph")):
            self._graphs = read_graphs(dumped)
        # The log says `channels loaded` also of a graph that the file lacks.
        file = self.variant.variables.get("NCCL_GRAPH_FILE")
        if file and (given := read_dump(Path(file))):
            self._given_graphs = frozenset(g.id for g in read_graphs(given) if g.channels)
        if found := self.variant.communicator:
            searches = {"ring": (RING_ID, found.ring_search), "tree": (TREE_ID, found.tree_search)}
            for name, (id, search) in searches.items():
                if search:
                    loaded = id in found.graphs_loaded and id in self._given_graphs
                    facts[f"{name}_source"] = "loaded" if loaded else "searched"
        return facts

    def _require_success(self, outcome: Outcome) -> None:
        wanted = any(each.fact == "fallback" for each in self.spec.expect)  # so it is judged there
        self.variant.report(self.runner, outcome, ("graph_fallback",) if wanted else ())
        if failure := outcome.failure:
            self.broken = True
            self.failures.append(failure)
        elif empty := outcome.why_empty:
            self.skipped = empty

    def _require_failure(self, outcome: Outcome, signature: str) -> None:
        said = [finding.message for finding in outcome.result.findings]
        self._signature_seen = any(signature in text for text in said) or any(
            _shows(log, signature) for log in outcome.logs
        )
        if not (failure := outcome.failure):
            self._fail(f"it should have failed with {signature!r}, but ran to its end")
        elif not self._signature_seen:
            self._fail(f"it should have failed with {signature!r}, but the failure was: {failure}")

    def _check(self, baseline: "VariantCase", *, timed: bool) -> None:
        for expectation in self.spec.expect:
            if (expectation.fact == TIME) != timed:
                continue
            if unmet := expectation.failure(self.variant.facts, baseline.variant.facts):
                why = f" ({self.comparison.reason})" if timed and self.comparison else ""
                self._fail(unmet + why)

    def _fail(self, message: str) -> None:
        self.failures.append(message)
        evidence = Evidence(str(self._probe_log))
        finding = Finding.of("expectation_failed", message, evidence=evidence)
        self.runner.report(finding.about(self.spec.name))


def summarise_probe(name: str, found: Communicator) -> ProbedVariant:
    """Returns what the record keeps of the communicator in a variant's debug log."""
    ring, tree = (
        GraphSummary(id=id, **structs.asdict(search)) if search else None
        for id, search in ((RING_ID, found.ring_search), (TREE_ID, found.tree_search))
    )
    return ProbedVariant(
        name=name,
        ring=ring,
        tree=tree,
        coll_channels=found.coll_channels,
        p2p_channels=found.p2p_channels,
        final_rings=tuple(map(format_order, found.rings)),
        fallback=found.fallback,
        ring_loaded=RING_ID in found.graphs_loaded,
    )


def _summarise_graph(graph: Graph) -> GraphSummary:
    orders = (
        format_order(s.index if s.rank is None else s.rank for s in stops if s.kind == "gpu")
        for stops in graph.channels
    )
    return GraphSummary(id=graph.id, orders=tuple(orders), **structs.asdict(graph.search))


def _shows(log: Path, text: str) -> bool:
    with log.open(errors="replace") as lines:
        if log.parent.suffix != ".d":  # a launch's own log begins with its command
            next((line for line in lines if not line.strip()), None)
        return any(text in line for line in lines)
