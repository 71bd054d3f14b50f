"""What the user asked to have tested, in a form that a run records and a later run repeats."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct, structs

from ringcheck.formats.profiles import MOST_RANKS, SuiteEntry, read_known_failures, read_profile
from ringcheck.model.environment import is_recordable
from ringcheck.model.errors import UsageError
from ringcheck.suites.suite import DEFAULT_TIMEOUT, Suite


class Limits(Struct, frozen=True):
    timeout: float | None = None
    gpus: str | None = None
    ranks: tuple[int, ...] = ()


class Request(Struct, frozen=True, kw_only=True):
    """Paths are as typed, and count from `folder`."""

    folder: str
    config: str | None = None
    profile: str | None = None
    build_dir: str = "build"
    programs: tuple[tuple[str, str], ...] = ()  # framework and path, from flags
    python: str | None = None
    known_failures: str | None = None
    flags: Limits = Limits()  # these win over a profile's
    defaults: Limits = Limits()  # from the settings; a profile's win

    def overridden(
        self, flags: Limits, python: str | None, known_failures: str | None
    ) -> "Request":
        """With what is given now, for a repeat."""
        return structs.replace(
            self,
            flags=Limits(
                flags.timeout or self.flags.timeout,
                flags.gpus or self.flags.gpus,
                flags.ranks or self.flags.ranks,
            ),
            python=python or self.python,
            known_failures=known_failures or self.known_failures,
        )


def make_suites(request: Request, env: Mapping[str, str], gpu_count: int) -> list[Suite]:
    folder = Path(request.folder)
    known = read_known_failures(folder / request.known_failures) if request.known_failures else ()
    names: Counter[str] = Counter()
    suites = []
    for suite in _suites(request, gpu_count):
        names[suite.name] += 1
        suites.append(
            replace(
                suite,
                name=f"{suite.name} ({names[suite.name]})" if names[suite.name] > 1 else suite.name,
                env={**suite.env, **env},
                known_failures=(*suite.known_failures, *known),
            )
        )
    return suites


def _suites(request: Request, gpu_count: int) -> Iterator[Suite]:
    folder = Path(request.folder)
    if request.profile is not None and request.config is not None:
        config, build = folder / request.config, folder / Path(request.build_dir).expanduser()
        entries = read_profile(config, request.profile)
        if not build.is_dir() and any(e.framework != "pytest" for e in entries.values()):
            raise UsageError(f"there is no build directory {build}; name it after the profile")
        invocation = ("ringcheck", "test", request.profile, str(build), "--config", str(config))
        for place, entry in entries.items():
            base = config.parent if entry.framework == "pytest" else build
            for ranks in _rank_counts(request, entry):
                suite = _suite(request, entry, base, place, gpu_count, ranks)
                # A command line that is written down cannot show these variables' values.
                yield (
                    suite
                    if all(map(is_recordable, entry.env))
                    else replace(suite, invocation=invocation)
                )
    for framework, path in dict.fromkeys(request.programs):
        name = Path(os.path.abspath(folder / path)).name  # noqa: PTH100 (a link keeps its name)
        entry = SuiteEntry(str(folder / path), framework, name=name)
        for ranks in _rank_counts(request, entry):
            yield _suite(request, entry, folder, f"--{framework} {path}", gpu_count, ranks)


def _rank_counts(request: Request, entry: SuiteEntry) -> tuple[int, ...]:
    own = (entry.ranks,) if entry.ranks else ()
    return request.flags.ranks or own or request.defaults.ranks or (1,)


def _suite(
    request: Request, entry: SuiteEntry, base: Path, place: str, gpu_count: int, ranks: int
) -> Suite:
    for name in entry.env:
        if name.endswith("_VISIBLE_DEVICES"):
            raise UsageError(f"{place}.env: ringcheck sets {name} for each job; use the key 'gpus'")
    path, program = base / Path(entry.executable).expanduser(), ""
    if entry.framework == "ctest":
        # rocRoller names the ctest program, and means the build directory.
        program = "ctest"
        if path.name == "ctest" and not path.is_dir():
            path, program = base, _program(entry.executable, base)
    elif entry.framework == "pytest":
        chosen = _program(request.python, Path(request.folder)) if request.python else None
        program = chosen or (_program(entry.python, base) if entry.python else default_python())
    flags, defaults = request.flags, request.defaults
    gpus = flags.gpus or entry.gpus or defaults.gpus
    gpus_place = f"{place}.gpus" if entry.gpus and not flags.gpus else "--gpus"
    return Suite(
        name=name_on_ranks(entry.name or entry.executable, ranks),
        framework=entry.framework,
        path=path,
        cwd=base,
        place=place,
        include=_flatten(entry.include),
        exclude=_flatten(entry.exclude),
        args=entry.args,
        env=entry.env,
        gpus=_parse_gpus(gpus, gpu_count, gpus_place)
        if gpus is not None
        else min(ranks, gpu_count) or None,
        timeout=flags.timeout or entry.timeout or defaults.timeout or DEFAULT_TIMEOUT,
        program=program,
        known_failures=entry.known_failures,
        ranks=ranks,
    )


def name_on_ranks(name: str, ranks: int) -> str:
    return f"{name} on {ranks} ranks" if ranks > 1 else name


def parse_ranks(text: str | None) -> tuple[int, ...]:
    words = (text or "").replace(",", " ").split()
    valid = (
        w.isascii() and w.isdecimal() and len(w) < 9 and 0 < int(w) <= MOST_RANKS for w in words
    )
    if text is not None and not (words and all(valid)):
        raise UsageError(
            f"--ranks takes numbers from 1 to {MOST_RANKS}, like 2 or 2,4, not {text!r}"
        )
    return tuple(dict.fromkeys(map(int, words)))


def _flatten(items: tuple[str | tuple[str, ...], ...]) -> tuple[str, ...]:
    return tuple(word for item in items for word in ((item,) if isinstance(item, str) else item))


def _parse_gpus(text: str, available: int, place: str) -> int:
    if text.strip().lower() == "all":
        return max(available, 1)
    if not (text.isascii() and text.strip().isdecimal() and len(text) < 9):
        raise UsageError(f"{place}: {text!r} is neither a number of GPUs nor 'all'")
    return int(text)


def _program(name: str, base: Path) -> str:
    """A bare name is looked up on PATH."""
    return str(base / Path(name).expanduser()) if "/" in name else name


def default_python() -> str:
    """That of the active environment, or else the one of ours and PATH's that may have pytest."""
    if os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or not find_spec("pytest"):
        return shutil.which("python3") or sys.executable
    return sys.executable
