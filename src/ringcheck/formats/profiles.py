"""Reads known failures, and the profiles of ringcheck.yaml or rocRoller's test-profiles.yaml."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.run.batching import MAX_REPEATS, Batching, Order
from ringcheck.model.run.findings import Finding

MAX_RANKS = 4096
INHERIT_GPUS = "inherit"  # as `gpus`, it leaves the variables that choose GPUs alone

_Text = Annotated[str, Meta(min_length=1)]


class KnownFailure(Struct, frozen=True, forbid_unknown_fields=True):
    test: _Text  # a glob
    reason: _Text
    expires: date | None = None  # the last day on which it is excused

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires < date.today()

    def expiry_finding(self) -> Finding:
        message = f"the known failure {self.test} expired on {self.expires}"
        advice = "remove the entry, or give it a later date"
        return Finding.of("known_failure_expired", message, advice=advice)


class KnownName(KnownFailure, frozen=True):
    """One whose `test` is no glob but an exact name, with or without its class and its file."""


class SuiteEntry(Struct, frozen=True, forbid_unknown_fields=True):
    executable: _Text
    framework: str
    name: _Text | None = None
    include: tuple[str | tuple[str, ...], ...] = ()  # patterns, or lists of arguments
    exclude: tuple[str | tuple[str, ...], ...] = ()
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    ranks: Annotated[int, Meta(ge=1, le=MAX_RANKS)] | None = None
    gpus: str | None = None
    timeout: Annotated[float, Meta(gt=0, lt=1e9)] | None = None
    python: _Text | None = None
    known_failures: tuple[KnownFailure, ...] = ()
    cwd: _Text | None = None
    nodes: Annotated[int, Meta(ge=1, le=MAX_RANKS)] | None = None
    launcher_args: tuple[str, ...] = ()
    rerun_env: dict[str, str] = {}
    order: Order | None = None
    batch: Batching | None = None
    repeat: Annotated[int, Meta(ge=1, le=MAX_REPEATS)] | None = None
    wrapper: str | None = None
    optional: bool = False
    skip: _Text | None = None


class _Profile(Struct, forbid_unknown_fields=True):
    tests: Annotated[list[SuiteEntry], Meta(min_length=1)]
    description: str | None = None


class _KnownFailures(Struct, forbid_unknown_fields=True):
    known_failures: tuple[KnownFailure, ...] = ()


class _RcclKnownFailures(Struct):
    tests: dict[str, str]  # each one's category
    categories: dict[str, str] = {}  # each one's reason


def read_profile(path: Path, name: str) -> dict[str, SuiteEntry]:
    """Returns the suites of one profile, each under its place in the file."""
    from ringcheck.formats.fields import convert
    from ringcheck.formats.yaml_file import read_yaml  # slow, and most runs need none

    profiles = convert(read_yaml(path).get("profiles") or {}, dict[str, Any], path, "profiles")
    if not profiles:
        raise UsageError(f"{path} has no 'profiles' section; add one, or choose another --config")
    if name not in profiles:
        raise UsageError(f"{path}: {unknown_name('profile', name, profiles)}")
    entries = {}
    profile = convert(profiles[name] or {}, _Profile, path, f"profiles.{name}")
    for index, entry in enumerate(profile.tests):
        place = f"{path}: profiles.{name}.tests[{index}]"
        entries[place] = replace(entry, framework=entry.framework.strip().lower())
    return entries


def read_known_failures(path: Path) -> tuple[KnownFailure, ...]:
    """Reads our own form, or that of RCCL's known_failures.json."""
    from ringcheck.formats.fields import convert
    from ringcheck.formats.yaml_file import read_with_repeats

    document, repeats = read_with_repeats(path)
    if "tests" not in document:
        if repeats:
            raise UsageError(repeats[0])
        return convert(document, _KnownFailures, path).known_failures
    remarks_aside = {key: value for key, value in document.items() if not key.startswith("_")}
    rccl = convert(remarks_aside, _RcclKnownFailures, path)
    return tuple(
        KnownName(name, rccl.categories.get(category) or category or "no reason is given")
        for name, category in rccl.tests.items()
    )
