"""What the user asked to have tested, in a form that a run records and a later run repeats."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ringcheck.formats.profiles import MAX_RANKS
from ringcheck.launch.launchers import LauncherName
from ringcheck.library.inject.injection import Method
from ringcheck.model.errors import UsageError
from ringcheck.runner.slots import WORKER_CAPS


class Limits(Struct, frozen=True):
    timeout: float | None = None
    gpus: str | None = None
    ranks: tuple[int, ...] = ()

    def over(self, weaker: "Limits") -> "Limits":
        return Limits(
            self.timeout or weaker.timeout, self.gpus or weaker.gpus, self.ranks or weaker.ranks
        )


class Request(Struct, frozen=True, kw_only=True):
    """The suites. Paths count from `folder`."""

    folder: str
    config: str | None = None
    profile: str | None = None
    build_dir: str = "build"
    programs: tuple[tuple[str, str], ...] = ()  # framework and path, from flags
    python: str | None = None
    known_failures: str | None = None
    flags: Limits = Limits()  # these win over a profile's
    defaults: Limits = Limits()  # from the settings; a profile's win


class Settings(Struct, frozen=True, kw_only=True):
    """The `settings` in the record of a `test` run. Fields have the names of their options."""

    request: Request
    seed: int
    workers: int | None = None  # None until a plan has chosen
    jobs_per_gpu: int | None = None
    retries: int = 0
    shard: str = "1/1"
    library: str | None = None
    inject: Method = "auto"
    hostfile: str | None = None
    launcher: LauncherName | Literal["auto"] = "auto"
    launcher_args: str | None = None
    partition: str | None = None
    nodes: int | None = None
    grace: float | None = None
    env: dict[str, str | None] = {}  # None for a value that may be a secret


def parse_ranks(text: str | None) -> tuple[int, ...]:
    if text is None:
        return ()
    counts = [_count(word) or 0 for word in text.replace(",", " ").split()]
    if not (counts and all(0 < count <= MAX_RANKS for count in counts)):
        raise UsageError(
            f"--ranks takes numbers from 1 to {MAX_RANKS}, like 2 or 2,4, not {text!r}"
        )
    return tuple(dict.fromkeys(counts))


def parse_gpus(text: str, available: int, place: str) -> int:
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
