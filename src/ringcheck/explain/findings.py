"""One list of findings from the several that a file gives."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from ringcheck.analysis.run_findings import FIRST_CODES, run_findings
from ringcheck.model.explain.invocations import Invocation
from ringcheck.model.run.findings import Evidence, Finding, worst_first

MAX_PER_CODE = 20

# These hold for a file as a whole, however many benchmarks it has.
_ONCE = ("separate_jobs", "single_rank", "not_checked", "shared_gpu", "cpu_time", "sizes_reduced")
# These only say that something went wrong, so they yield to a finding that says what.
VAGUE_CODES = ("program_failed", "init_unfinished")
# Symptoms send the reader to look for a rank, so they yield to a finding that names it.
_SYMPTOMS = ("peer_lost", "connect_failed", "collective_timeout", "rank_absent")


def merge_findings(
    path: str, invocations: Iterable[Invocation] = (), found: Iterable[Finding] = ()
) -> tuple[Finding, ...]:
    """Those of the benchmarks and those `found` otherwise, the likely root cause first."""
    counts: Counter[str] = Counter()

    def admit(finding: Finding) -> bool:
        counts[finding.code] += 1
        return counts[finding.code] <= (1 if finding.code in _ONCE else MAX_PER_CODE)

    of_tables = [f for each in invocations for f in run_findings(each, path) if admit(f)]
    others = list(filter(admit, found))
    if any(map(_is_witnessed_death, others)):
        others = [
            finding if _is_witnessed_death(finding) else _beside_a_death(finding)
            for finding in others
            if finding.code not in _SYMPTOMS
        ]
    diagnosed = any(f.severity == "error" and f.code not in VAGUE_CODES for f in others)
    first = [finding for finding in of_tables if finding.code in FIRST_CODES]
    last = [
        f for f in of_tables if f not in first and not (diagnosed and f.code == "program_failed")
    ]
    if diagnosed or first:
        others = [finding for finding in others if finding.code not in VAGUE_CODES]
    told = {(finding.code, finding.evidence) for finding in others}
    last = [finding for finding in last if (finding.code, finding.evidence) not in told]
    notes = [
        Finding.of(
            "not_all_listed",
            f"{count - MAX_PER_CODE:,} more findings of the code {code} are not listed",
            evidence=Evidence(path),
        )
        for code, count in counts.items()
        if count > MAX_PER_CODE and code not in _ONCE
    ]
    return tuple(worst_first(first + others + last + notes))


def _is_witnessed_death(finding: Finding) -> bool:
    """A death that is only read in a log may be the end of a rank that met a symptom."""
    read = finding.evidence and finding.evidence.line
    return finding.code == "rank_died" and bool(finding.ranks) and not read


def _beside_a_death(finding: Finding) -> Finding:
    """The launcher's word on the same death adds its signal, and is no second error."""
    return replace(finding, severity="note") if finding.code == "rank_died" else finding


def damage_finding(what: str, evidence: Evidence) -> Finding:
    return Finding.of(
        "unreadable_file",
        what,
        advice="copy the file again; if it is whole, its writer was killed before it finished",
        evidence=evidence,
    )
