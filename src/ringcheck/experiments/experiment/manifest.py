"""manifest.txt: what an experiment ran on, and with which settings."""

from collections.abc import Iterator, Mapping, Sequence

from ringcheck.experiments.experiment.environment import conf_files_in_force
from ringcheck.experiments.experiment.folder import MANIFEST_TITLE
from ringcheck.experiments.variant import Variant
from ringcheck.model.launch.environment import changed_env
from ringcheck.model.run.events import RunInfo
from ringcheck.report.plain import plain


def render_manifest(run: RunInfo, variants: Sequence[Variant], removed: Sequence[str]) -> bytes:
    conf_files = conf_files_in_force(variants[0].log, changed_env(variants[0].bench.setup.env))
    entries = [
        ("run_id", run.id),
        ("started", run.started.isoformat()),
        ("command", run.command_line),
        ("ringcheck_version", run.ringcheck_version),
        ("host", run.machine.hostname),
        ("system", run.machine.system),
        ("cpu", run.machine.cpu_model),
        *([("rocm_version", run.machine.rocm_version)] if run.machine.rocm_version else []),
        ("gpus", [gpu.name or "unknown" for gpu in run.machine.gpus]),
        *_flattened({key: value for key, value in run.settings.items() if key != "variables"}),
        ("removed_variables", removed),
        *(
            (f"conf_file.{file.path}.{setting.name}", setting.value or "(not recorded)")
            for file in conf_files
            for setting in file.settings
        ),
        *(entry for variant in variants for entry in _variant_entries(variant, variants[0])),
    ]
    lines = (plain(f"{key}={_text(value)}").replace("\n", "\\n") for key, value in entries)
    return "\n".join([MANIFEST_TITLE, *lines, ""]).encode()


def _variant_entries(variant: Variant, baseline: Variant) -> Iterator[tuple[str, object]]:
    """Yields all entries of the baseline, and of other variants only those that differ."""
    identity, variables = (
        ({}, {}) if variant is baseline else (_identity(baseline), baseline.variables)
    )
    for key, value in _identity(variant).items():
        if value and value != identity.get(key):
            yield f"{variant.name}.{key}", value
    for name in (own := variant.variables) | variables:
        if own.get(name) != variables.get(name):
            yield f"{variant.name}.env.{name}", own.get(name, "(unset)")


def _identity(variant: Variant) -> dict[str, str | None]:
    versions = (each.library_version for each in variant.launches)
    version = variant.facts.get("version") or next(versions, None)
    return {"library": variant.library if variant.probed else None, "library_version": version}


def _flattened(settings: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        yield from _flattened(value) if isinstance(value, dict) else [(key, value)]


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
