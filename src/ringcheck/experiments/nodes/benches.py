"""The benchmarks of a host alone and of a pair, and what a launch of one says of its hosts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from ringcheck.analysis.samples import collect
from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest, prepare
from ringcheck.experiments.outcome import Outcome, measure
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.launch.launchers import Launcher
from ringcheck.model.bench.benchmarks import Benchmark
from ringcheck.model.errors import SetUpError, UsageError
from ringcheck.model.launch.placement import Host, Placement
from ringcheck.model.run.finding_codes import NOTHING_TESTED
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.fleet import Ending, FleetLaunch
from ringcheck.model.units import counted, format_size
from ringcheck.runner.runner import Runner
from ringcheck.survey.ask import MAX_SECONDS, Surveyor
from ringcheck.survey.suspects import examine_suspects

_CYCLES = 3
_MAX_WAIT_SECONDS = 30  # for a scheduler to grant hosts
# What a launch that ran to its end may have left unshown.
_DOUBTS = {NOTHING_TESTED, "not_checked", "mixed_libraries", "partial_library"}
_DOUBTS |= {"no_kernels", "old_kernels"}
# Hosts that are all slow alike are all good beside each other.
_DOUBTS |= {"socket_transport", "below_hardware"}


@dataclass(frozen=True)
class HostBenches:
    """Two benchmarks that differ from launch to launch only in their hosts."""

    hosts: tuple[str, ...]
    alone: Bench
    pair: Bench
    _reported: set[str] = field(default_factory=set)  # codes, which most launches would repeat

    @property
    def measured(self) -> str:
        matrix, ranks = self.pair.matrix, counted(self.pair.setup.ranks // 2, "rank")
        return f"{matrix.collectives[0]} of {format_size(matrix.max_bytes or 0)}, {ranks} a host"

    def bench_on(self, hosts: Sequence[str]) -> Bench:
        bench = self.alone if len(hosts) == 1 else self.pair
        processes = bench.setup.placement.processes
        placement = Placement(processes, tuple((h, processes // len(hosts)) for h in hosts))
        return replace(bench, setup=replace(bench.setup, placement=placement))

    async def examine(self, suspects: Sequence[str], good: Sequence[str]) -> list[Finding]:
        """Returns what sets each suspect apart, as its ranks would see it."""
        setup, seconds = self.pair.setup, min(self.pair.timeout, MAX_SECONDS)
        surveyor = Surveyor(setup.launcher, setup.library, setup.env, seconds)
        return await examine_suspects(surveyor, suspects, good)

    async def run(
        self, runner: Runner, hosts: tuple[str, ...], round: int, worker: int
    ) -> FleetLaunch:
        name = " + ".join(hosts)
        try:
            outcome = await measure(runner, self.bench_on(hosts), name, worker)
        except SetUpError as error:
            ending, why = _not_started(error.log, error.problem, self.pair.setup.launcher)
            log = str(error.log)
            return FleetLaunch(hosts=hosts, round=round, ending=ending, reason=why, log=log)
        except UsageError as error:  # such as a GPU whose memory is taken, on this host alone
            return FleetLaunch(hosts=hosts, round=round, ending="fails", reason=str(error))
        ending, reason = _ending(outcome, self.pair.setup.launcher)
        for finding in outcome.result.findings if ending == "ran" else ():
            if finding.code in _DOUBTS - self._reported:
                self._reported.add(finding.code)
                runner.report(finding.about(name))
        first = next(iter(outcome.result.benchmarks), None)
        return FleetLaunch(
            hosts=hosts,
            ending=ending,
            busbw=busbw_of(first) if first and ending == "ran" else None,
            reason=reason,
            round=round,
            job=outcome.job,
            log=str(outcome.logs[0]) if outcome.logs else None,
        )


def prepare_benches(request: BenchRequest) -> HostBenches:
    hosts = tuple(host.name for host in request.launch.target_hosts())
    if not hosts and (request.launch.nodes or request.launch.partition):
        raise UsageError(
            "nodes must hold the same hosts for all its launches, so it obtains none itself: "
            "give --nodes and --partition to salloc, as in `salloc --nodes 8 ringcheck nodes`"
        )
    if not hosts:
        raise UsageError(
            "nodes needs hosts: give a --hostfile, run it in a Slurm allocation of several, "
            "or judge logs with --from"
        )
    cycles = 1 if request.bin_dir else _CYCLES  # older binaries cannot repeat
    request = replace(request, matrix=replace(request.matrix, cycles=cycles))
    inventory = detect_gpus(request.launch.full_env)
    fleet = prepare(request, inventory)
    setup = fleet.setup
    setup.launcher.insist_on_hosts("the allocation")
    shares = sorted({count for _, count in setup.placement.hosts})
    if len(shares) > 1 or len(setup.placement.hosts) < len(hosts):
        raise UsageError(
            f"{counted(setup.ranks, 'rank')} do not fall evenly on {counted(len(hosts), 'host')}, "
            "so their figures would not compare; check each kind of host apart, "
            "or give --ranks that they share equally"
        )
    processes, ranks = shares[0], setup.ranks // len(hosts)
    max_wait = math.ceil(min(request.timeout / 2, _MAX_WAIT_SECONDS))

    def shaped(bench: Bench, ranks: int, processes: int, overcommit: bool = False) -> Bench:
        own = replace(
            bench.setup,
            ranks=ranks,
            placement=Placement(processes),
            launcher=setup.launcher.side_by_side(max_wait, overcommit),
            remote=setup.remote,
        )
        size = request.matrix.max_bytes or own.default_max_bytes
        if own.share_gpu:
            size = min(size, own.default_max_bytes)
        matrix = replace(request.matrix, min_bytes=size, max_bytes=size)
        if matrix.empty_operations([size], ranks):
            raise UsageError(f"--size {size} leaves no data for each of {ranks} ranks; raise it")
        return replace(bench, setup=own, matrix=matrix)

    pair = shaped(fleet, 2 * ranks, 2 * processes)
    if ranks > 1:
        return HostBenches(hosts, shaped(fleet, ranks, processes), pair)
    # One rank would communicate with nobody, so two share the host's one GPU or slot.
    choice = replace(request.choice, ranks=2, share_gpu=setup.on_gpu)
    launch = replace(request.launch, hosts=(Host(hosts[0]),))
    doubled = prepare(replace(request, choice=choice, launch=launch), inventory)
    return HostBenches(hosts, shaped(doubled, 2, 2, overcommit=True), pair)


def busbw_of(benchmark: Benchmark) -> float | None:
    """Returns the bus bandwidth of its one size: the median over cycles, of both placements."""
    figures = [
        s.busbw for sizes in collect([benchmark]).values() for s in sizes.values() if s.busbw
    ]
    return fmean(figures) if figures and not benchmark.shared_gpu else None


def _ending(outcome: Outcome, launcher: Launcher) -> tuple[Ending, str | None]:
    reason = outcome.failure or outcome.why_empty
    if reason is None:
        return "ran", None
    if wrong := outcome.finding("wrong_values"):
        return "wrong_values", wrong.message
    if outcome.errors and outcome.errors[0].code == "hang":
        return "hangs", reason
    if any(benchmark.hosts for benchmark in outcome.result.benchmarks):
        return "fails", reason
    return _not_started(outcome.logs[0] if outcome.logs else None, reason, launcher)


def _not_started(log: Path | None, reason: str, launcher: Launcher) -> tuple[Ending, str | None]:
    if log and (refusal := launcher.read_refusal(log)):
        return "busy" if refusal.busy else "cannot_start", refusal.reason
    return "cannot_start", reason
