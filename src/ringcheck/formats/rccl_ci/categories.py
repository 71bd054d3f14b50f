"""test_categories.yaml, from which ROCm's libraries make a CTest test for each category."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from ringcheck.formats.rccl_ci.source import (
    NO_TIME_LIMIT,
    Choice,
    Source,
    Translation,
    in_one_process,
    split_gtest_filter,
)
from ringcheck.model.errors import unknown_name

_DEFAULT_LABEL = "quick"
_EVERY_CATEGORY = "*"
_DEFAULT_TIMEOUT = 300.0

_Patterns = tuple[str | tuple[str, ...], ...]  # an alias makes a list within a list
_Amount = Annotated[float, Meta(ge=0, le=NO_TIME_LIMIT)]


class _File(Struct):
    test_categories: dict[str, Any] = {}
    execution_settings: Any = None
    exclude_gpu: dict[str, Any] = {}


class _Category(Struct):
    description: Any = None
    test_patterns: _Patterns = ()
    exclude: _Patterns = ()
    exclude_linux: _Patterns = ()
    exclude_windows: Any = None
    labels: tuple[str, ...] = ()
    env_variables: tuple[str, ...] = ()


class _Execution(Struct):
    category_timeouts: dict[str, _Amount] = {}
    timeout_multiplier: _Amount = 1
    environment: dict[str, str] = {}


class _GpuExclusion(Struct):
    description: Any = None
    test_patterns: _Patterns = ()
    labels: tuple[str, ...] = ()  # among them, the categories that it is for


def translate_categories(source: Source, choice: Choice, executables: Sequence[str]) -> Translation:
    file = source.read(source.document, _File)
    execution = source.read(file.execution_settings, _Execution, "execution_settings")
    categories = {
        name: source.read(data, _Category, f"test_categories.{name}")
        for name, data in file.test_categories.items()
    }
    chosen_name, chosen = _choose(source, categories, choice)
    if not executables:
        raise source.error("", "it does not name the executable; give that with --gtest")
    exclusions = list(_exclusions_for(_architecture(choice), source, file))
    for_gpu = [pattern for each in exclusions for pattern in _flatten(each.test_patterns)]
    entries = {}
    arguments: dict[str, tuple[str, ...]] = {}
    for name in chosen:
        category, key = categories[name], f"test_categories.{name}"
        wanted = _flatten(category.test_patterns)
        unwanted = _flatten(category.exclude + category.exclude_linux)
        if any(name in each.labels for each in exclusions):
            unwanted += dict.fromkeys(for_gpu)
        _warn_of_inner_dash(source, key, wanted, unwanted)
        seconds = execution.category_timeouts.get(name, _DEFAULT_TIMEOUT)
        for executable in executables:
            place = source.place(f"{key} for {executable}" if len(executables) > 1 else key)
            arguments[place] = (name, "--gtest", executable)
            entries[place] = in_one_process(
                executable,
                "gtest",
                name=f"{Path(executable).name}/{name}",
                env=execution.environment | dict(_variables(source, key, category)),
                timeout=min(seconds * execution.timeout_multiplier, NO_TIME_LIMIT) or NO_TIME_LIMIT,
                **split_gtest_filter("-".join(map(":".join, filter(None, (wanted, unwanted))))),
            )
    return Translation(chosen_name, entries, arguments, source.warnings)


def _choose(
    source: Source, categories: dict[str, _Category], choice: Choice
) -> tuple[str, list[str]]:
    """Returns the name in force, and the categories with that label, or else the one so named."""
    by_default = _EVERY_CATEGORY if choice.labels.wanted else _DEFAULT_LABEL
    name = choice.name or choice.env.get("TEST_TYPE", "").strip().lower() or by_default
    labels = {label: None for category in categories.values() for label in category.labels}
    if name not in (*labels, *categories, _EVERY_CATEGORY):
        known = labels or categories
        problem = unknown_name("label", name, [*labels, *categories] if choice.name else known)
        raise source.error("" if choice.name else "for $TEST_TYPE", problem)
    vetoes = {f"{name}_exclude", f"{name}_therock_ci_exclude"}
    chosen = [
        own_name
        for own_name, category in categories.items()
        if (name in category.labels if name in labels else name in (own_name, _EVERY_CATEGORY))
        and category.test_patterns
        and vetoes.isdisjoint(category.labels)
        and choice.labels.admit(category.labels)
    ]
    if not chosen:
        raise source.error("", f"no category with tests fits; the labels are: {', '.join(labels)}")
    return name, chosen


def _architecture(choice: Choice) -> str:
    stated = choice.env.get("AMDGPU_FAMILIES", "")
    names = " ".join([stated, *(gpu.architecture or "" for gpu in choice.gpus)])
    return found[0] if (found := re.search(r"gfx[0-9a-zA-Z]+", names)) else ""


def _exclusions_for(architecture: str, source: Source, file: _File) -> Iterator[_GpuExclusion]:
    for name, data in file.exclude_gpu.items():
        exclusion = source.read(data, _GpuExclusion, f"exclude_gpu.{name}")
        match = re.fullmatch(r"exclude_gpu_(gfx[0-9a-z]+)(X*)(?:_linux|(_windows))?", name)
        if match is None:
            source.warn("exclude_gpu", f"unknown key {name!r}; write it like exclude_gpu_gfx11X")
        elif not match[3] and re.fullmatch(match[1] + (".*" if match[2] else ""), architecture):
            yield exclusion


def _warn_of_inner_dash(source: Source, key: str, wanted: list[str], unwanted: list[str]) -> None:
    """The patterns are joined into one filter, in which only the first dash counts."""
    first = next((index for index, pattern in enumerate(wanted) if "-" in pattern), None)
    if first is not None and (wanted[first + 1 :] or unwanted):
        source.warn(
            f"{key}.test_patterns",
            f"all that follows the dash in {wanted[first]!r} is one list of tests to leave out, "
            "as it is under CTest; move those to 'exclude'",
        )


def _variables(source: Source, key: str, category: _Category) -> Iterator[tuple[str, str]]:
    for assignment in category.env_variables:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise source.error(f"{key}.env_variables", f"write {assignment!r} as NAME=VALUE")
        yield name.strip(), value


def _flatten(patterns: _Patterns) -> list[str]:
    return [each for item in patterns for each in ([item] if isinstance(item, str) else item)]
