"""Fills in the fields that older results lack. Only here is a message read back as data."""

from collections.abc import Collection

from msgspec.structs import replace

from ringcheck.model.bench.benchmarks import PROBE_SUFFIX
from ringcheck.model.run.events import profile_in
from ringcheck.model.run.findings import Finding
from ringcheck.model.run.result import RunResult


def upgrade(result: RunResult) -> RunResult:
    if any(finding.subjects is None for finding in result.findings):
        names = {case.id for case in result.cases}
        for each in result.benchmarks:
            variant = each.variant and each.variant.removesuffix(PROBE_SUFFIX)
            names.update(filter(None, (variant, each.case, each.collective)))
        result = replace(result, findings=tuple(_with_subjects(f, names) for f in result.findings))
    if result.refused is None and result.verdict == "no_verdict" and "shard" in result.run.settings:
        idle = result.reason.startswith(("nothing ran", "nothing was tested: "))
        result = replace(result, refused=not idle)
    if result.run.profile is None and (profile := profile_in(result.run.settings)):
        result = replace(result, run=replace(result.run, profile=profile))
    return result


def _with_subjects(finding: Finding, names: Collection[str]) -> Finding:
    if finding.subjects is not None:
        return finding
    *leading, _ = finding.message.split(": ")
    count = next((at for at, part in enumerate(leading) if part not in names), len(leading))
    return replace(finding, subjects=tuple(leading[:count]))
