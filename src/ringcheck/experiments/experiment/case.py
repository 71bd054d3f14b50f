"""A variant as a case of an experiment: its edited XML, its probe and its verdict."""

from itertools import chain
from pathlib import Path

from msgspec import structs

from ringcheck.experiments.experiment.folder import Folder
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
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.run.variants import GraphSummary, ProbedVariant

SUITE = "experiment"

_ALLOW_EVIDENCE = "check that this build writes debug logs and dumps its XML"
_NO_PROOF = "the baseline meets these expectations too, so they do not show that the change worked"


class _NoEvidenceError(CannotApplyError):
    """The baseline did not show whether the variant applies."""


class VariantCase:
    def __init__(
        self, spec: VariantSpec, variant: Variant, folder: Folder, baseline: "VariantCase | None"
    ) -> None:
        self.spec, self.variant = spec, variant
        self.skipped: str | None = None  # why
        self.comparison: Comparison | None = None
        self._folder, self._baseline = folder, baseline or self
        self._broken = False  # a launch failed that should not have
        self._failures: list[str] = []
        self._probe_log: Path | None = None

    @property
    def is_timed(self) -> bool:
        return self.spec.timed and not (self.skipped or self._broken)

    async def probe(self) -> None:
        """Launches it with debug logs, unless it cannot apply, and checks what those show."""
        try:
            self._apply_edits()
        except CannotApplyError as error:
            self.skipped = f"{self.spec.name} cannot apply here: {error}"
            if isinstance(error, _NoEvidenceError):
                self._deny_pass(str(error), _ALLOW_EVIDENCE)
            return
        dumps = {"NCCL_GRAPH_DUMP_FILE": str(self._dump_path("graph"))}
        if self is self._baseline:
            dumps["NCCL_TOPO_DUMP_FILE"] = str(self._dump_path("topology"))
        outcome = await self.variant.probe(dumps)
        self._probe_log = self._folder.keep_probe(self.spec.name, outcome.logs)
        given = self._given_graph_ids()
        self.variant.facts |= self._xml_facts(given)
        seen = False
        if self.spec.must_fail is not None:
            seen = self._require_failure(outcome, self.spec.must_fail)
        else:
            self._require_success(outcome)
        if not (self._broken or self.skipped):
            self._check(timed=False)
        probed = structs.replace(
            summarise_probe(self.spec.name, self.variant.communicator or Communicator()),
            dumped=tuple(map(_summarise_graph, _graphs_in(self._dump_path("graph")))),
            tree_given=TREE_ID in given,
            exit_status=outcome.result.jobs[-1].exit_status if outcome.result.jobs else None,
            signature=self.spec.must_fail,
            signature_seen=seen,
        )
        self.variant.runner.emit(events.VariantProbed(variant=probed))

    def take_launch(self, number: int, outcome: Outcome) -> None:
        self._folder.keep_launch(self.spec.name, number, outcome.logs)
        self._require_success(outcome)

    def conclude(self) -> Case:
        """Checks what is expected of its times, and returns its verdict."""
        if self.comparison and self.comparison.verdict != "no_verdict":
            shifts = {change.shift for curve in self.comparison.curves for change in curve.changes}
            self.variant.facts[TIME] = max(shifts, default="unchanged")  # slower wins over faster
        if self.is_timed:
            self._check(timed=True)
        status: Status = "failed" if self._failures else "skipped" if self.skipped else "passed"
        held = [f"{e.fact} {self.variant.facts.get(e.fact)}" for e in self.spec.expect]
        held.insert(0, f"failed with {self.spec.must_fail!r}" if self.spec.must_fail else "ran")
        if status == "passed" and self._proves_nothing():
            held[-1] += f"; {_NO_PROOF}"
            finding = Finding.of("trivial_expectation", _NO_PROOF)
            self.variant.runner.report(finding.about(self.spec.name))
        reason = "; ".join(self._failures) or self.skipped or ", ".join(held)
        job = self.variant.probed.job if self.variant.probed else None
        return Case(id=self.spec.name, suite=SUITE, status=status, reason=reason, job=job)

    def _apply_edits(self) -> None:
        """Writes this variant's XML from the baseline's dumps, or raises CannotApplyError."""
        baseline, facts = self._baseline, self._baseline.variant.facts
        for need in self.spec.needs:
            if unmet := need.failure(facts, facts, verb="it needs"):
                raise (CannotApplyError if need.fact in facts else _NoEvidenceError)(unmet)
        if self.spec.graph:
            graphs, topology = baseline._dump("graph"), read_dump(baseline._dump_path("topology"))
            edit_graphs(graphs, self.spec.graph, topology, self.variant.bench.setup.ranks)
            self._give("NCCL_GRAPH_FILE", "graph", graphs)
        if self.spec.topology:
            edit_topology(topology := baseline._dump("topology"), self.spec.topology)
            self._give("NCCL_TOPO_FILE", "topology", topology)

    def _dump_path(self, kind: str) -> Path:
        return self._folder.place(f"xml/{self.spec.name}.{kind}.xml")

    def _dump(self, kind: str) -> Element:
        if (root := read_dump(self._dump_path(kind))) is None:
            raise _NoEvidenceError(f"the baseline left no {kind} in {self._dump_path(kind)}")
        return root

    def _give(self, variable: str, kind: str, root: Element) -> None:
        path = self._folder.write(f"xml/{self.spec.name}.given-{kind}.xml", write_xml(root))
        self.variant.bench = self.variant.bench.with_env({variable: str(path)})

    def _given_graph_ids(self) -> set[int | None]:
        """Reads them from the file, since the log says `channels loaded` of absent ones too."""
        file = self.variant.variables.get("NCCL_GRAPH_FILE")
        return {graph.id for graph in _graphs_in(Path(file)) if graph.channels} if file else set()

    def _xml_facts(self, given: set[int | None]) -> Facts:
        facts = {}
        if topology := read_dump(self._baseline._dump_path("topology")):
            facts["gpus"] = str(len(list(gpu_slots(topology))))
        if found := self.variant.communicator:
            searches = {"ring": (RING_ID, found.ring_search), "tree": (TREE_ID, found.tree_search)}
            for name, (id, search) in searches.items():
                if search:
                    loaded = id in found.graphs_loaded and id in given
                    facts[f"{name}_source"] = "loaded" if loaded else "searched"
        return facts

    def _proves_nothing(self) -> bool:
        """Whether the baseline, too, meets what should show that this variant's change worked."""
        spec, facts = self.spec, self._baseline.variant.facts | {TIME: "unchanged"}
        changed = spec.env != self._baseline.spec.env or spec.graph or spec.topology
        if not changed or spec.must_fail or all(each.expects_no_change for each in spec.expect):
            return False
        return not any(each.failure(facts, facts) for each in spec.expect)

    def _require_success(self, outcome: Outcome) -> None:
        wanted = any(each.fact == "fallback" for each in self.spec.expect)  # so it is judged there
        self.variant.report(outcome, ("graph_fallback",) if wanted else ())
        if failure := outcome.failure:
            self._broken = True
            self._failures.append(failure)
        elif empty := outcome.why_empty:
            self.skipped = empty
            self._deny_pass(empty)

    def _require_failure(self, outcome: Outcome, signature: str) -> bool:
        """Returns whether the user's text is in anything that the launch would show them."""
        shown = chain((finding.message for finding in outcome.result.findings), outcome.output())
        seen = any(signature in text for text in shown)
        stray = outcome.finding("wrong_library", "library_unused")
        if stray and signature not in stray.message:  # its failure says nothing of this library
            self._failures.append(stray.message)
            self.variant.runner.report(stray.about(self.spec.name))
        elif not (failure := outcome.failure):
            self._fail(f"it should have failed with {signature!r}, but ran to its end")
        elif not seen:
            self._fail(f"it should have failed with {signature!r}, but the failure was: {failure}")
        return seen

    def _check(self, *, timed: bool) -> None:
        for expectation in (each for each in self.spec.expect if (each.fact == TIME) == timed):
            if unmet := expectation.failure(self.variant.facts, self._baseline.variant.facts):
                why = f" ({self.comparison.reason})" if timed and self.comparison else ""
                self._fail(unmet + why)

    def _deny_pass(self, why: str, advice: str | None = None) -> None:
        finding = Finding.of(NOTHING_TESTED, why, advice=advice)
        self.variant.runner.report(finding.about(self.spec.name))

    def _fail(self, message: str) -> None:
        self._failures.append(message)
        finding = Finding.of("expectation_failed", message, evidence=Evidence(str(self._probe_log)))
        self.variant.runner.report(finding.about(self.spec.name))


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


def _graphs_in(path: Path) -> tuple[Graph, ...]:
    return read_graphs(root) if (root := read_dump(path)) else ()
