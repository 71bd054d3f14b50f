"""Turns a profile's entries and the frameworks' flags into suites."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ringcheck.formats.profiles import INHERIT_GPUS, SuiteEntry, read_known_failures, read_profile
from ringcheck.formats.rccl_ci.source import Labels, Translation
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.model.launch.environment import EnvChanges, is_recordable
from ringcheck.suites.frameworks.table import FRAMEWORKS, framework_named
from ringcheck.suites.programs import choose_python
from ringcheck.suites.suite import DEFAULT_TIMEOUT, Suite
from ringcheck.suites.test.options import Limits, Request, parse_gpus
from ringcheck.suites.wrapper import parse_wrapper

_CTEST_EXCLUDES = ("-LE", "--label-exclude")


def named_suites(
    request: Request, rccl: Translation | None, env: EnvChanges, gpu_count: int
) -> list[Suite]:
    """Returns the suites, with unique names and with what the options add to each."""
    if rccl:
        found = list(_of_rccl_file(request, rccl, gpu_count))
    elif request.profile is None and not request.programs:
        *flags, last = (f"--{name}" for name in FRAMEWORKS)
        raise UsageError(f"name a profile, or give {', '.join(flags)} or {last}")
    else:
        found = [*_of_profile(request, gpu_count), *_of_flags(request, gpu_count)]
        found = _with_labels(found, Labels(request.labels, request.excluded_labels))
    folder = Path(request.folder)
    known = read_known_failures(folder / request.known_failures) if request.known_failures else ()
    stated = tuple(f"--env={name}={value}" for name, value in env.items() if is_recordable(name))
    names: Counter[str] = Counter()
    suites = []
    for suite in found:
        names[suite.name] += 1
        suites.append(
            replace(
                suite,
                name=f"{suite.name} ({names[suite.name]})" if names[suite.name] > 1 else suite.name,
                env={**suite.env, **env},
                known_failures=(*suite.known_failures, *known),
                invocation=suite.invocation and (*suite.invocation, *stated),
            )
        )
    return suites


def _of_profile(request: Request, gpu_count: int) -> Iterator[Suite]:
    if request.profile is None:
        return
    if request.config is None:
        raise UsageError(
            f"there is no ringcheck.yaml here to look up the profile {request.profile!r}; "
            "name the file with --config"
        )
    folder = Path(request.folder)
    config, build = folder / request.config, folder / Path(request.build_dir).expanduser()
    words = (request.profile, str(build), "--config", str(config))
    entries = read_profile(config, request.profile)
    for place, entry in entries.items():
        _check_entry(entry, place)
    for place, entry in entries.items():
        base = config.parent if framework_named(entry.framework).in_python else build
        if not base.is_dir():
            raise UsageError(f"there is no build directory {build}; name it after the profile")
        for suite in _of_entry(request, entry, base, place, gpu_count):
            yield _with_invocation(suite, request, words)


def _of_rccl_file(request: Request, rccl: Translation, gpu_count: int) -> Iterator[Suite]:
    folder = Path(request.folder)
    for place, entry in rccl.entries.items():
        _check_entry(entry, place)
        words = (*rccl.arguments[place], "--config", str(folder / (request.config or "")))
        for suite in _of_entry(request, entry, folder, place, gpu_count):
            yield _with_invocation(suite, request, words)


def _with_invocation(suite: Suite, request: Request, words: Sequence[str]) -> Suite:
    """A command line that is written down cannot show the values of some variables."""
    if all(map(is_recordable, (*suite.env, *suite.rerun_env))):
        return suite
    ranks = (f"--ranks={suite.ranks}",) if request.flags.ranks else ()
    return replace(suite, invocation=("ringcheck", "test", *words, *ranks))


def _check_entry(entry: SuiteEntry, place: str) -> None:
    if entry.framework not in FRAMEWORKS:
        raise UsageError(
            f"{place}.framework: {unknown_name('framework', entry.framework, FRAMEWORKS)}"
        )
    cure = 'expected a list of patterns; put quotes around a tag, like ["[gpu]"]'
    if example := framework_named(entry.framework).selector_arguments:
        cure = f"{entry.framework} takes lists of arguments, like {example}"
    for key, items in (("include", entry.include), ("exclude", entry.exclude)):
        if any(isinstance(item, tuple) != bool(example) for item in items):
            raise UsageError(f"{place}.{key}: {cure}")
    for key, variables in (("env", entry.env), ("rerun_env", entry.rerun_env)):
        for name in variables:
            if not (name.isidentifier() and name.isascii()):
                raise UsageError(
                    f"{place}.{key}: {name!r} cannot be the name of a variable; write 'NAME: value'"
                )
            if name.endswith("_VISIBLE_DEVICES") and entry.gpus != INHERIT_GPUS:
                raise UsageError(
                    f"{place}.{key}: ringcheck sets {name} for each job; use the key 'gpus'"
                )


def _of_flags(request: Request, gpu_count: int) -> Iterator[Suite]:
    folder = Path(request.folder)
    found = {}
    for framework, text in request.programs:
        _check_entry(SuiteEntry(text, framework), text)  # a later release may have more frameworks
        found[framework, framework_named(framework).from_flag(text, folder)] = text
    for (framework, (executable, args, name)), text in found.items():
        entry = SuiteEntry(executable, framework, name=name, args=args)
        yield from _of_entry(request, entry, folder, f"--{framework} {text}", gpu_count)


def _of_entry(
    request: Request, entry: SuiteEntry, base: Path, place: str, gpu_count: int
) -> Iterator[Suite]:
    """Yields a suite for each count of ranks."""
    python = request.python or choose_python(entry.python, base)
    path, program = framework_named(entry.framework).locate(entry.executable, base, python)
    own_ranks = (entry.ranks,) if entry.ranks else ()
    own = Limits(
        entry.timeout, entry.gpus, own_ranks, entry.order, entry.batch, entry.repeat, entry.wrapper
    )
    limits = request.flags.over(own).over(request.defaults)
    gpus_place = f"{place}.gpus" if entry.gpus and not request.flags.gpus else "--gpus"
    wrapper_is_own = entry.wrapper is not None and request.flags.wrapper is None
    name = entry.name or entry.executable
    for ranks in limits.ranks or (1,):
        yield Suite(
            name=f"{name} on {ranks} ranks" if ranks > 1 else name,
            framework=entry.framework,
            path=path,
            cwd=base / (entry.cwd or ""),
            place=place,
            include=_flatten(entry.include),
            exclude=_flatten(entry.exclude),
            args=entry.args,
            env=entry.env,
            gpus=_gpus(limits.gpus, ranks, gpu_count, gpus_place),
            timeout=limits.timeout or DEFAULT_TIMEOUT,
            program=program,
            known_failures=entry.known_failures,
            ranks=ranks,
            order=limits.order or "shuffled",
            batch=limits.batch or "balanced",
            repeat=limits.repeat or 1,
            wrapper=parse_wrapper(
                limits.wrapper or "", base if wrapper_is_own else Path(request.folder)
            ),
            rerun_env=entry.rerun_env,
            launcher_args=entry.launcher_args,
            nodes=entry.nodes and min(entry.nodes, ranks),
            skip=entry.skip,
            optional=entry.optional,
        )


def _gpus(text: str | None, ranks: int, available: int, place: str) -> int | None:
    return (min(ranks, available) or None) if text is None else parse_gpus(text, available, place)


def _with_labels(suites: list[Suite], labels: Labels) -> list[Suite]:
    """Only CTest has labels. The other suites of a run stay whole."""
    if labels and not any(suite.framework == "ctest" for suite in suites):
        raise UsageError("labels choose among CTest's tests, and there are none; use --filter")
    wanted = tuple(word for label in labels.wanted for word in ("-L", label))
    return [
        replace(suite, include=suite.include + wanted, exclude=_excluding(suite.exclude, labels))
        if suite.framework == "ctest"
        else suite
        for suite in suites
    ]


def _excluding(args: tuple[str, ...], labels: Labels) -> tuple[str, ...]:
    """CTest leaves out only what matches every -LE, so the labels join each one that is there."""
    if not labels.unwanted:
        return args
    unwanted = "|".join(labels.unwanted)
    joined = tuple(
        f"{word}|{unwanted}" if before in _CTEST_EXCLUDES else word
        for before, word in zip(("", *args), args, strict=False)
    )
    return joined if joined != args else (*args, "-LE", unwanted)


def _flatten(items: tuple[str | tuple[str, ...], ...]) -> tuple[str, ...]:
    return tuple(word for item in items for word in ((item,) if isinstance(item, str) else item))
