"""Compares launches that were measured earlier: run directories, logs and folders of logs."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ringcheck.analysis.comparison import compare_sides
from ringcheck.analysis.facts import log_facts, main_communicator, telling_facts
from ringcheck.explain.debug_logs import read_debug_logs
from ringcheck.explain.files import find_files, read_file
from ringcheck.formats.record import EVENTS_FILE, is_record, load_run
from ringcheck.model.benchmarks import CANDIDATE, PROBE_SUFFIX, Benchmark
from ringcheck.model.comparison import DEFAULT_MARGIN, Comparison, Criteria, Side
from ringcheck.model.debug_log import Choice, Communicator, DebugLog
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.facts import Facts
from ringcheck.model.result import RunResult

_Path = str | os.PathLike[str]
_TABLE_COPIES = (".json", ".csv")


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
    return compare_sides(
        load_side("baseline", baseline), load_side("candidate", candidate), criteria
    )


def load_side(name: str, paths: _Path | Iterable[_Path]) -> Side:
    """`RUN@VARIANT` picks one side of a run that has several."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    texts = list(dict.fromkeys(os.fspath(path) for path in listed))
    pile, others = _Pile(), []
    for text in texts:
        run, _, variant = text.rpartition("@")
        if run and not Path(text).exists() and is_record(Path(run, EVENTS_FILE)):
            pile.add_run(Path(run), variant)
        else:
            others.append(text)
    for file in _launch_files(find_files(others)):
        if _is_run(file):
            pile.add_run(Path(file).parent, None)
        else:
            pile.add_file(file)
    if not pile.launches:
        why = f" ({pile.notes[0]})" if pile.notes else ""
        raise UsageError(
            f"the {name} has no benchmark in {', '.join(texts) or 'no path'}{why}; "
            "give run directories, or the output of nccl-tests, rccl-tests or OSU"
        )
    return pile.side(name)


def _is_run(name: str) -> bool:
    """By the name first: a look into a pipe would use up its first lines."""
    return Path(name).name == EVENTS_FILE and is_record(Path(name))


def _launch_files(names: Sequence[str]) -> Iterator[str]:
    """A run's record speaks for all files in its directory. Logs come before their JSON."""
    runs = {Path(name).parent for name in names if _is_run(name)}
    for name in sorted(names, key=lambda name: name.endswith(_TABLE_COPIES)):
        if _is_run(name) or runs.isdisjoint(Path(name).parents):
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
    seen: dict[object, str] = field(default_factory=dict)

    def add_file(self, name: str) -> None:
        explained = read_file(name)
        launches = [each for each in explained.benchmarks if each.variant in (None, CANDIDATE)]
        errors = [finding for finding in explained.findings if finding.severity == "error"]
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
