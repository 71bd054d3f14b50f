"""Compares launches that were measured earlier: run directories, logs and folders of logs."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.facts import log_facts, main_communicator, telling_facts
from ringcheck.analysis.rules import RULES
from ringcheck.explain.debug_logs import read_debug_logs
from ringcheck.explain.files import find_files, is_events_file, read_file
from ringcheck.formats.record import EVENTS_FILE, is_record, load_run
from ringcheck.model.bench.benchmarks import BASELINE, CANDIDATE, PROBE_SUFFIX, Benchmark, Choice
from ringcheck.model.bench.comparison import DEFAULT_MARGIN, Comparison, Criteria, Side
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.experiments.facts import Facts
from ringcheck.model.explain.debug_log import Communicator, DebugLog
from ringcheck.model.run.result import RunResult

_Path = str | os.PathLike[str]
_TABLE_COPIES = (".json", ".csv")
# After one of these in a log, a table beside it is not the whole story.
_FATAL = {"separate_jobs", *(rule.code for rule in RULES if rule.fatal)}
_OF_SPEED = ("below_floor", "expectation_failed")  # these leave a run's times valid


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


def load_side(name: str, paths: _Path | Iterable[_Path]) -> Side:
    """`RUN@VARIANT` picks one side of a run that has several."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    texts = list(dict.fromkeys(os.fspath(path) for path in listed))
    pile, others = _Pile(), []
    for text in texts:
        path, variant = _split_variant(text)
        if variant is not None:
            pile.add_run(path, variant)
        else:
            others.append(text)
    for file in _launch_files(find_files(others)):
        if is_events_file(Path(file)):
            pile.add_run(Path(file).parent, None)
        else:
            pile.add_file(file)
    if not pile.launches and not (pile.failures and name == CANDIDATE):
        why = next((f" ({said})" for said in (*pile.failures, *pile.notes)), "")
        raise UsageError(
            f"the {name} has no benchmark in {', '.join(texts) or 'no path'}{why}; "
            "give run directories, or the output of nccl-tests, rccl-tests or OSU"
        )
    return pile.side(name)


def refuse_to_replace(directory: Path, paths: Iterable[str]) -> None:
    """A new run in `directory` must not take the place of one that is being compared."""
    target = directory.resolve()
    for text in paths if is_record(directory / EVENTS_FILE) else ():
        path = _split_variant(text)[0].resolve()
        if target.is_relative_to(path) or path.is_relative_to(target):
            raise UsageError(
                f"--out would replace {directory}, a run that is being compared; name another"
            )


def _split_variant(text: str) -> tuple[Path, str | None]:
    run, _, variant = text.rpartition("@")
    if run and not Path(text).exists() and is_record(Path(run, EVENTS_FILE)):
        return Path(run), variant
    return Path(text), None


def _launch_files(names: Sequence[str]) -> Iterator[str]:
    """A run's record speaks for all files in its directory. Logs come before their JSON."""
    runs = {Path(name).parent for name in names if is_events_file(Path(name))}
    for name in sorted(names, key=lambda name: name.endswith(_TABLE_COPIES)):
        if is_events_file(Path(name)) or runs.isdisjoint(Path(name).parents):
            yield name


@dataclass
class _Pile:
    """One side's launches, as they are found."""

    launches: list[Benchmark] = field(default_factory=list)
    facts: list[Facts] = field(default_factory=list)
    choices: dict[Choice, None] = field(default_factory=dict)
    libraries: dict[str, None] = field(default_factory=dict)
    environments: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    seen: dict[object, str] = field(default_factory=dict)

    def add_file(self, name: str) -> None:
        explained = read_file(name)
        launches = [each for each in explained.benchmarks if each.variant in (None, CANDIDATE)]
        errors = [finding for finding in explained.findings if finding.severity == "error"]
        fatal = [error for error in errors if error.code in _FATAL]
        if fatal and explained.kind != "junit" and all(each.verdict == "ok" for each in launches):
            self.failures.append(f"{explained.path}: {errors[0].message}")
            return
        if errors and not launches:
            self.notes.append(f"{explained.path} has no table: {errors[0].message}")
        path = Path(name)
        if launches and path.is_file():
            twin = path.with_suffix(""), tuple(len(each.rows) for each in launches)
            if path.suffix in _TABLE_COPIES and twin in self.seen:
                return  # one launch wrote both its table and this
            self.seen[twin] = explained.path
            if self._is_copy(file_sha256(path), explained.path):
                return
        self.launches += launches
        self._add_log(explained.debug_log, explained.communicators)
        if explained.debug_log and explained.communicators:  # else it could not list variables
            self.environments.append(explained.debug_log.variables)

    def add_run(self, directory: Path, variant: str | None) -> None:
        result = load_run(directory)
        variant = _choose_variant(result, directory, variant)
        if self._is_copy((result.run.id, result.run.started, variant), str(directory)):
            return
        names = (variant, f"{variant}{PROBE_SUFFIX}")
        own = [benchmark for benchmark in result.benchmarks if benchmark.variant in names]
        errors = [f for f in result.findings if f.severity == "error" and f.code not in _OF_SPEED]
        errors = [f for f in errors if variant is None or f.message.startswith(f"{variant}: ")]
        measures = own or result.run.command == "bench"
        if errors and measures and all(each.verdict == "ok" for each in own):
            self.failures.append(f"{directory}: {errors[0].message}")
            return
        if not own:
            self.notes.append(f"{directory} has no benchmark: {result.reason}")
        self.launches += (each for each in own if each.variant == variant or each.verdict != "ok")
        if result.verdict == "interrupted":
            self.notes.append(f"the rest of {directory}, which was interrupted")
        ids = {benchmark.job for benchmark in own}
        for job in (job for job in result.jobs if job.id in ids):
            self.libraries |= {each.label: None for rank in job.ranks for each in rank.libraries}
            log = directory / job.log
            self._add_log(*read_debug_logs([log, *log.parent.glob(f"{job.id:04}-*.d/*.log")]))
        per_variant = result.run.settings.get("variables") or {}
        self.environments.append(per_variant.get(variant, result.run.environment))

    def side(self, name: str) -> Side:
        values: dict[str, dict[str, None]] = {key: {} for env in self.environments for key in env}
        for env in self.environments:
            for key, found in values.items():
                found[env.get(key, "unset")] = None
        variables = {key: " or ".join(found) for key, found in values.items()}
        library = {"library": ", ".join(self.libraries)} if self.libraries else {}
        return Side(
            name=name,
            launches=tuple(self.launches),
            facts=library | telling_facts(self.facts),
            variables=variables if self.environments else None,
            choices=tuple(self.choices),
            notes=tuple(self.notes),
            failures=tuple(self.failures),
        )

    def _add_log(self, log: DebugLog | None, communicators: Sequence[Communicator]) -> None:
        if log:
            self.facts.append(log_facts(log, main_communicator(communicators)))
            self.choices |= dict.fromkeys(log.choices)

    def _is_copy(self, identity: object, name: str) -> bool:
        """Copies would pass for launches without any noise."""
        if identity is not None and identity in self.seen:
            self.notes.append(f"{name} is a copy of {self.seen[identity]}")
            return True
        self.seen[identity] = name
        return False


def _choose_variant(result: RunResult, directory: Path, asked: str | None) -> str | None:
    variants = {each.variant: None for each in result.benchmarks}
    names = [name for name in variants if name and not name.endswith(PROBE_SUFFIX)]
    if asked is not None:
        if asked not in names:
            cure = unknown_name("variant", asked, names) if names else "it has no timed variants"
            raise UsageError(f"{directory}: {cure}")
        return asked
    if None in variants or not variants:
        return None
    if result.run.command != "experiment" and {CANDIDATE, CANDIDATE + PROBE_SUFFIX} & {*variants}:
        return CANDIDATE
    raise UsageError(
        f"{directory} holds several variants; pick one as {directory}@NAME, "
        f"from: {', '.join(names)}"
    )
