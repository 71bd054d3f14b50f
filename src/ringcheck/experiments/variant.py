"""A benchmark with changes of its own, beside others: its probe launch and its timed launches."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from ringcheck.analysis.facts import log_facts, main_communicator, telling_facts
from ringcheck.bench.plan import Bench
from ringcheck.experiments.outcome import Outcome, measure
from ringcheck.explain.debug_logs import read_debug_logs
from ringcheck.model.bench.benchmarks import PROBE_SUFFIX, Benchmark
from ringcheck.model.bench.comparison import Side
from ringcheck.model.experiments.facts import Facts
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.launch.environment import changed_env, tuning_variables
from ringcheck.model.launch.machine import Library
from ringcheck.runner.runner import Runner

_DEBUG_ENV = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,ENV,GRAPH,TUNING",
    "NCCL_DEBUG_FILE": None,  # the launch then gives each process a file
}


@dataclass
class Variant:
    name: str
    bench: Bench
    env: dict[str, str | None] = field(default_factory=dict)  # beyond the benchmark's own
    launches: list[Benchmark] = field(default_factory=list)  # the timed ones
    probed: bool = False
    log: DebugLog | None = None  # this and the rest come from the probe
    communicator: Communicator | None = None
    facts: Facts = field(default_factory=dict)
    libraries: tuple[Library, ...] = ()
    _reported: set[str] = field(default_factory=set)

    async def probe(self, runner: Runner, env: Mapping[str, str] | None = None) -> Outcome:
        """One call at each size, with the debug logging that would disturb a timed launch."""
        matrix = self.bench.matrix
        timing = structs.replace(matrix.timing, iters=1)
        brief = replace(matrix, cycles=1, floors=(), timing=timing)
        bench = replace(self.bench, matrix=brief).with_env(
            {**self.env, **_DEBUG_ENV, **(env or {})}
        )
        outcome = await measure(runner, bench, self.name + PROBE_SUFFIX)
        self.probed = True
        self.log, communicators = read_debug_logs(outcome.logs)
        self.communicator = main_communicator(communicators)
        self.facts = log_facts(self.log, self.communicator)
        ranks = (rank for job in outcome.result.jobs for rank in job.ranks)
        self.libraries = tuple(dict.fromkeys(each for rank in ranks for each in rank.libraries))
        return outcome

    async def time(self, runner: Runner) -> Outcome:
        outcome = await measure(runner, self.bench.with_env(self.env), self.name)
        self.launches += outcome.result.benchmarks
        return outcome

    def report(self, runner: Runner, outcome: Outcome, expected: tuple[str, ...] = ()) -> None:
        """Passes on each kind of finding once, however many launches make it."""
        for finding in outcome.result.findings:
            kind = f"{finding.severity} {finding.code}"
            if kind not in self._reported and finding.code not in expected:
                self._reported.add(kind)
                runner.report(finding.about(self.name))

    @property
    def variables(self) -> dict[str, str]:
        return tuning_variables(changed_env({**self.bench.setup.env, **self.env}))

    @property
    def library(self) -> str | None:
        asked = self.bench.setup.library
        return ", ".join(each.label for each in self.libraries) or (str(asked) if asked else None)

    def side(self) -> Side:
        facts = {"library": self.library} if self.library else {}
        return Side(
            name=self.name,
            launches=tuple(self.launches),
            facts=facts | telling_facts([self.facts]),
            variables=self.variables,
            choices=self.log.choices if self.log else (),
        )
