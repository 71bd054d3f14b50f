"""Gathers the two sides of a comparison from runs and logs that were measured earlier."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.facts import log_facts, main_communicator, telling_facts
from ringcheck.explain.debug_logs import read_debug_logs
from ringcheck.model.bench.benchmarks import BASELINE, CANDIDATE, PROBE_SUFFIX, Benchmark, Choice
from ringcheck.model.bench.comparison import DEFAULT_MARGIN, Comparison, Criteria, Side
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.experiments.facts import Facts
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.explain.explained import ExplainedFile
from ringcheck.model.launch.machine import Library
from ringcheck.model.run.findings import first_error
from ringcheck.results.dead_logs import DeadLog, dead_log, ending_of
from ringcheck.results.find import Source, find_run
from ringcheck.results.layout import EVENTS_FILE, is_record
from ringcheck.results.read import StoredRun, read, read_all

_Path = str | os.PathLike[str]
_TABLE_COPIES = (".json", ".csv")
_OF_SPEED = ("below_floor", "expectation_failed")  # these leave a run's times valid
_UNFINISHED = ("not_run", "crashed", "timed_out")


def compare(
    baseline: _Path | Iterable[_Path],
    candidate: _Path | Iterable[_Path],
    *,
    margin: float = DEFAULT_MARGIN,
    tolerance: float | None = None,
    sensitivity: float | None = None,
) -> Comparison:
    """Judges the candidate's stored launches against the baseline's. 0.02 is 2%.

    Raises UsageError for a path that cannot be read, or a side without any benchmark.
    """
    for value in (margin, tolerance, sensitivity):
        if value is not None and not 0 <= value < math.inf:
            raise UsageError(f"{value} is not a fraction of 0 or more, like 0.05 for 5%")
    criteria = Criteria(margin=margin, tolerance=tolerance, sensitivity=sensitivity)
    return compare_sides(load_side(BASELINE, baseline), load_side(CANDIDATE, candidate), criteria)


@dataclass(frozen=True)
class SideSources:
    """What the names of one side stand for."""

    name: str
    texts: list[str]
    variants: list[tuple[StoredRun, str]]  # those named as `RUN@VARIANT`
    found: list[StoredRun | ExplainedFile]  # all the others


def load_side(name: str, paths: _Path | Iterable[_Path]) -> Side:
    return gather_launches(read_side(name, paths))


def read_side(name: str, paths: _Path | Iterable[_Path]) -> SideSources:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    texts = list(dict.fromkeys(os.fspath(path) for path in listed))
    variants, others = [], []
    for text in texts:
        source, variant = _split_variant(text)
        if source and variant is not None and isinstance(run := read(source), StoredRun):
            variants.append((run, variant))
        else:
            others.append(text)
    return SideSources(name, texts, variants, read_all(others, run_logs="none"))


def gather_launches(sources: SideSources) -> Side:
    name, texts, found = sources.name, sources.texts, sources.found
    launches = _Launches()
    for run, variant in sources.variants:
        launches.add_run(run, variant)
    endings = {ending_of(e.path) for e in found if isinstance(e, ExplainedFile) and e.benchmarks}
    for each in sorted(found, key=lambda each: each.path.endswith(_TABLE_COPIES)):
        if isinstance(each, StoredRun):
            launches.add_run(each, None)
        elif each.benchmarks:
            launches.add_file(each)
        else:
            launches.add_other_file(each, dead_log(each, endings))
    if not launches.tables and not (launches.failures and name == CANDIDATE):
        why = next(
            (f" ({said})" for said in (*launches.failures, *launches.doubts, *launches.notes)), ""
        )
        raise UsageError(
            f"the {name} has no benchmark in {', '.join(texts) or 'no path'}{why}; "
            "give run directories, or the output of nccl-tests, rccl-tests, OSU, IMB, NVSHMEM or "
            "rocSHMEM"
        )
    return launches.side(name)


def refuse_to_replace(directory: Path, paths: Iterable[str]) -> None:
    """Raises UsageError if a new run in `directory` would replace one that is being compared."""
    target = directory.resolve()
    for text in paths if is_record(directory / EVENTS_FILE) else ():
        run = _split_variant(text)[0]
        path = (Path(run.path).parent if run and run.place != "history" else Path(text)).resolve()
        if target.is_relative_to(path) or path.is_relative_to(target):
            raise UsageError(
                f"--out would replace {directory}, a run that is being compared; name another"
            )


def _split_variant(text: str) -> tuple[Source | None, str | None]:
    """The run that the text names, if any, and the variant after its `@`."""
    name, _, variant = text.rpartition("@")
    if name and not Path(text).exists() and (run := find_run(name)):
        return run, variant
    return find_run(text), None


@dataclass
class _Launches:
    """One side's launches, as they are found."""

    tables: list[Benchmark] = field(default_factory=list)
    facts: list[Facts] = field(default_factory=list)
    choices: dict[Choice, None] = field(default_factory=dict)
    libraries: dict[Library, None] = field(default_factory=dict)
    environments: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    seen: dict[object, str] = field(default_factory=dict)

    def add_other_file(self, explained: ExplainedFile, dead: DeadLog | None) -> None:
        if dead and dead.is_certain:
            self.failures.append(dead.why)
        elif dead:
            self.doubts.append(f"{dead.why}; if it is not the log of a launch, leave it out")
        else:
            self.passed_over.append(explained.path)
            self._add_setup(explained)

    def add_file(self, explained: ExplainedFile) -> None:
        launches, error = explained.benchmarks, first_error(explained.findings)
        if error and all(each.verdict == "ok" for each in launches):
            self.failures.append(f"{explained.path}: {error}")
            return
        path = Path(explained.path)
        if path.is_file():
            twin = path.with_suffix(""), tuple(len(each.rows) for each in launches)
            if path.suffix in _TABLE_COPIES and twin in self.seen:
                return  # one launch wrote both its table and this
            self.seen[twin] = explained.path
            if self._is_copy(file_sha256(path), explained.path):
                return
        self.tables += launches
        self._add_setup(explained)

    def _add_setup(self, explained: ExplainedFile) -> None:
        self._add_log(explained.debug_log, explained.communicators)
        if explained.debug_log and explained.communicators:  # else it could not list variables
            self.environments.append(explained.debug_log.variables)

    def add_run(self, run: StoredRun, variant: str | None) -> None:
        result, variant = run.result, _choose_variant(run, variant)
        if self._is_copy((result.run.id, result.run.started, variant), run.name):
            return
        names = (variant, f"{variant}{PROBE_SUFFIX}")
        own = [benchmark for benchmark in result.benchmarks if benchmark.variant in names]
        errors = [f for f in result.findings if f.severity == "error" and f.code not in _OF_SPEED]
        errors = [f for f in errors if variant is None or variant in (f.subjects or ())]
        measures = own or result.run.command == "bench"
        if errors and measures and all(each.verdict == "ok" for each in own):
            self.failures.append(f"{run.name}: {errors[0].message}")
            return
        unfinished = variant is None and any(case.status in _UNFINISHED for case in result.cases)
        if measures and (unfinished or result.verdict == "interrupted"):
            self.failures.append(f"{run.name} did not run to its end: {result.reason}")
        elif measures and (result.refused or not own):
            self.doubts.append(f"{run.name} did not measure all that it should: {result.reason}")
        elif not own:
            self.notes.append(f"{run.name} has no benchmark: {result.reason}")
        self.tables += (each for each in own if each.variant == variant or each.verdict != "ok")
        ids = {benchmark.job for benchmark in own}
        for job in (job for job in result.jobs if job.id in ids):
            self.libraries |= {each: None for rank in job.ranks for each in rank.libraries}
            if run.directory:
                log = run.directory / job.log
                self._add_log(*read_debug_logs([log, *log.parent.glob(f"{job.id:04}-*.d/*.log")]))
        per_variant = result.run.settings.get("variables") or {}
        self.environments.append(per_variant.get(variant, result.run.environment))

    def side(self, name: str) -> Side:
        variables = {
            key: " or ".join(dict.fromkeys(env.get(key, "unset") for env in self.environments))
            for key in dict.fromkeys(key for env in self.environments for key in env)
        }
        labels = dict.fromkeys(each.label for each in self.libraries)
        library = {"library": ", ".join(labels)} if labels else {}
        return Side(
            name=name,
            launches=tuple(self.tables),
            facts=library | telling_facts(self.facts),
            variables=variables if self.environments else None,
            choices=tuple(self.choices),
            builds=frozenset(each.digests for each in self.libraries if each.sha256),
            notes=tuple(self.notes),
            failures=tuple(self.failures),
            doubts=tuple(self.doubts),
            passed_over=tuple(self.passed_over),
        )

    def _add_log(self, log: DebugLog | None, communicators: Sequence[Communicator]) -> None:
        if log:
            self.facts.append(log_facts(log, main_communicator(communicators)))
            self.choices |= dict.fromkeys(log.choices)

    def _is_copy(self, identity: object, name: str) -> bool:
        """Whether it was seen before. Copies would pass for launches without any noise."""
        if identity is not None and identity in self.seen:
            self.notes.append(f"{name} is a copy of {self.seen[identity]}")
            return True
        self.seen[identity] = name
        return False


def _choose_variant(run: StoredRun, asked: str | None) -> str | None:
    variants = {each.variant: None for each in run.result.benchmarks}
    names = [name for name in variants if name and not name.endswith(PROBE_SUFFIX)]
    if asked is not None:
        if asked not in names:
            cure = unknown_name("variant", asked, names) if names else "it has no timed variants"
            raise UsageError(f"{run.name}: {cure}")
        return asked
    if None in variants or not variants:
        return None
    has_candidate = CANDIDATE in variants or CANDIDATE + PROBE_SUFFIX in variants
    if has_candidate and run.result.run.command != "experiment":
        return CANDIDATE
    raise UsageError(
        f"{run.name} holds several variants; pick one as {run.name}@NAME, from: {', '.join(names)}"
    )
