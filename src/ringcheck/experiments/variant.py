"""One of several benchmarks that are compared: its probe launch and its timed launches."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.differences import unmatched
from ringcheck.analysis.facts import log_facts, main_communicator, telling_facts
from ringcheck.analysis.samples import collect
from ringcheck.bench.plan import Bench
from ringcheck.experiments.outcome import Outcome, measure
from ringcheck.explain.debug_logs import read_debug_logs
from ringcheck.model.bench.benchmarks import PROBE_SUFFIX, Benchmark
from ringcheck.model.bench.comparison import Comparison, Criteria, Side
from ringcheck.model.errors import UsageError
from ringcheck.model.experiments.facts import Facts
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.launch.environment import changed_env, tuning_variables
from ringcheck.model.launch.machine import Library
from ringcheck.model.run.findings import Finding
from ringcheck.runner.runner import Runner

_DEBUG_ENV = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,ENV,GRAPH,TUNING",
    "NCCL_DEBUG_FILE": None,  # the launch then gives each process a file
}
# A variant may be slow on purpose, and all of them share the same links.
_BESIDE_THE_POINT = ("expected_bandwidth", "below_hardware")


@dataclass
class Variant:
    """Gathers what its launches show, so each run of a plan makes new ones."""

    runner: Runner
    name: str
    bench: Bench
    launches: list[Benchmark] = field(default_factory=list)  # the timed ones
    probed: Outcome | None = None
    log: DebugLog | None = None  # this and the rest come from the probe, if there is one
    communicator: Communicator | None = None
    facts: Facts = field(default_factory=dict)
    libraries: tuple[Library, ...] = ()
    _reported: set[tuple[str, str]] = field(default_factory=set)

    async def probe(self, env: Mapping[str, str] | None = None) -> Outcome:
        """Makes one call per size, with the debug logging that would disturb a timed launch."""
        timing = structs.replace(self.bench.matrix.timing, iters=1)
        brief = replace(self.bench.matrix, cycles=1, floors=(), timing=timing)
        bench = replace(self.bench, matrix=brief).with_env({**_DEBUG_ENV, **(env or {})})
        outcome = self.probed = await measure(self.runner, bench, self.name + PROBE_SUFFIX)
        self.log, communicators = read_debug_logs(outcome.logs)
        self.communicator = main_communicator(communicators)
        self.facts = log_facts(self.log, self.communicator)
        self.libraries = outcome.libraries
        return outcome

    async def time(self) -> Outcome:
        return self.take(await measure(self.runner, self.bench, self.name))

    def take(self, outcome: Outcome) -> Outcome:
        """Adds a timed launch, or fails it if it ran on another library than the earlier ones."""
        self.libraries = self.libraries or outcome.libraries
        known = {each.digests for each in self.libraries}
        others = [each for each in outcome.libraries if each.sha256 and each.digests not in known]
        if others and not outcome.failure:
            message = f"the library changed between launches, to {others[0].label}"
            advice = "name a copy that no build writes to"
            return outcome.failed_by(Finding.of("wrong_library", message, advice=advice))
        self.launches += outcome.result.benchmarks
        return outcome

    def report(self, outcome: Outcome, expected: tuple[str, ...] = ()) -> None:
        """Passes on each kind of finding once, however many launches make it."""
        findings = list(outcome.result.findings)
        if outcome.failure and not outcome.errors:
            findings.append(Finding.of("program_failed", outcome.failure))
        for finding in findings:
            kind = finding.severity, finding.code
            if kind not in self._reported and finding.code not in (*expected, *_BESIDE_THE_POINT):
                self._reported.add(kind)
                self.runner.report(finding.about(self.name))

    def compare_with(
        self, baseline: "Variant", criteria: Criteria, risk_share: float = 1
    ) -> Comparison:
        """Judges its times against those of a baseline that was launched in turns with it."""
        found = compare_sides(
            baseline._side(), self._side(), criteria, paired=True, risk_share=risk_share
        )
        # Both were asked for the same work, so what this one left out may hide a slowdown.
        lacking = unmatched("baseline", collect(baseline.launches), collect(self.launches))
        if lacking and found.verdict == "passed":
            reason = f"not all was compared: {lacking[0]}; ask for work that both can run"
            return structs.replace(found, verdict="no_verdict", reason=reason)
        return found

    @property
    def variables(self) -> dict[str, str]:
        return variables_of(self.bench)

    @property
    def library(self) -> str | None:
        asked = self.bench.setup.library
        return ", ".join(each.label for each in self.libraries) or (str(asked) if asked else None)

    def _side(self) -> Side:
        facts = {"library": self.library} if self.library else {}
        return Side(
            name=self.name,
            launches=tuple(self.launches),
            facts=facts | telling_facts([self.facts]),
            builds=frozenset(each.digests for each in self.libraries if each.sha256),
            variables=self.variables,
            choices=self.log.choices if self.log else (),
        )


def variables_of(bench: Bench) -> dict[str, str]:
    """Returns the variables that steer the library in this benchmark's launches."""
    return tuning_variables(changed_env(bench.setup.env))


def require_nccl(bench: Bench, because: str) -> None:
    """Refuses a benchmark whose library has none of the debug logs and variables of NCCL."""
    if not bench.setup.on_gpu:
        raise UsageError(
            f"{because}, and the engine is {bench.setup.engine}; "
            "it needs GPUs, and `ringcheck doctor` says which are visible"
        )
