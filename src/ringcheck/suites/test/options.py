"""The options of `ringcheck test`, and the part of them that a run records for a repeat."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import asdict, replace

from ringcheck.formats.profiles import INHERIT_GPUS, MAX_RANKS
from ringcheck.model.errors import UsageError
from ringcheck.model.run.batching import Batching, Order
from ringcheck.runner.options import LaunchSettings
from ringcheck.runner.slots import WORKER_CAPS
from ringcheck.suites.recorded_env import env_for_record


class Limits(Struct, frozen=True):
    """What both a flag and a suite of a profile can state."""

    timeout: float | None = None
    gpus: str | None = None
    ranks: tuple[int, ...] = ()
    order: Order | None = None
    batch: Batching | None = None
    repeat: int | None = None
    wrapper: str | None = None

    def over(self, weaker: "Limits") -> "Limits":
        stated = {name: value for name, value in asdict(self).items() if value not in (None, ())}
        return replace(weaker, **stated)


class Request(Struct, frozen=True, kw_only=True):
    """The suites. Paths count from `folder`."""

    folder: str
    config: str | None = None
    profile: str | None = None
    build_dir: str = "build"
    names_build_dir: bool = False  # it then wins over what RCCL's file says
    programs: tuple[tuple[str, str], ...] = ()  # each framework's flag, and its value
    labels: tuple[str, ...] = ()
    excluded_labels: tuple[str, ...] = ()
    system: str | None = None
    python: str | None = None
    known_failures: str | None = None
    flags: Limits = Limits()  # these win over a profile's
    defaults: Limits = Limits()  # from the settings; a profile's win


class Settings(LaunchSettings, frozen=True, kw_only=True):
    """The `settings` in the record of a `test` run. Fields have the names of their options."""

    request: Request
    # The plan chooses the seed, the workers and the shard where they are None.
    seed: int | None = None
    workers: int | None = None
    jobs_per_gpu: int | None = None
    retries: int = 0
    shard: str | None = None
    grace: float | None = None


class TestOptions(Settings, frozen=True, kw_only=True):
    filters: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    worker_caps: tuple[str, ...] = ()
    investigate: int = 0
    replay: Path | None = None
    rerun_failed: Path | None = None
    explicit: frozenset[str] = frozenset()  # the options that win over those of a repeated run

    def for_record(self) -> dict[str, Any]:
        settings = {name: to_builtins(getattr(self, name)) for name in Settings.__struct_fields__}
        return settings | {"env": env_for_record(self.env)}


def parse_ranks(text: str | None) -> tuple[int, ...]:
    if text is None:
        return ()
    counts = [_count(word) or 0 for word in text.replace(",", " ").split()]
    if not (counts and all(0 < count <= MAX_RANKS for count in counts)):
        raise UsageError(
            f"--ranks takes numbers from 1 to {MAX_RANKS}, like 2 or 2,4, not {text!r}"
        )
    return tuple(dict.fromkeys(counts))


def parse_gpus(text: str, available: int, place: str) -> int | None:
    if text.strip().lower() == INHERIT_GPUS:
        return None
    count = max(available, 1) if text.strip().lower() == "all" else _count(text)
    if count is None:
        raise UsageError(f"{place}: {text!r} is neither a number of GPUs nor 'all'")
    return count


def parse_worker_caps(assignments: Iterable[str]) -> dict[str, int]:
    caps = dict(WORKER_CAPS)
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        if not (name.strip() and (count := _count(text))):
            raise UsageError(f"--worker-cap takes ARCH=N, like gfx1201=4, not {assignment!r}")
        caps[name.strip().lower()] = count
    return caps


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,8}\s*", text) else None
