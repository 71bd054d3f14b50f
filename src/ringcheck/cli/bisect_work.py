"""The work after the `--` of `bisect`, read by the command that it names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from ringcheck.bench.plan import Bench
from ringcheck.bench.request import BenchRequest
from ringcheck.bisection.work.bench import BenchWork
from ringcheck.bisection.work.check import CheckWork
from ringcheck.bisection.work.suites import SuitesWork
from ringcheck.bisection.work.trial import Work
from ringcheck.check.request import CheckRequest
from ringcheck.cli.compare_options import AgainstFlags
from ringcheck.cli.options import RunFlags
from ringcheck.cli.publish_options import PublishFlags
from ringcheck.cli.settings import typed_options
from ringcheck.experiments.against.plan import AgainstPlan
from ringcheck.host.gpus.inventory import GpuInventory
from ringcheck.model.bench.comparison import Criteria
from ringcheck.model.digest import file_sha256
from ringcheck.model.errors import UsageError, unknown_name
from ringcheck.runner.plan import Plan
from ringcheck.suites.test.options import TestOptions

_OF_THE_WHOLE_RUN = {*RunFlags.__dataclass_fields__, *PublishFlags.__dataclass_fields__}
_OTHER_BASELINES = {"against", "baseline"}


@dataclass(frozen=True)
class NamedWork:
    work: Work
    library: Path | None  # by its flags, its settings or the run that it repeats
    typed_library: Path | None
    identity: object


def _bench(
    request: BenchRequest, inventory: GpuInventory, criteria: Criteria, blocks: AgainstFlags
) -> tuple[Work, Path | None]:
    def against(baseline: Bench, candidate: Bench, criteria: Criteria) -> Plan:
        return AgainstPlan(baseline, candidate, criteria, **vars(blocks))

    return BenchWork(request, inventory, criteria, against), request.launch.library


def _check(request: CheckRequest) -> tuple[Work, Path | None]:
    return CheckWork(request), request.launch.library


def _test(options: TestOptions) -> tuple[Work, Path | None]:
    work = SuitesWork(options)
    return work, work.library


_MAKERS: dict[str, Callable[..., tuple[Work, Path | None]]] = {
    "bench": _bench,
    "check": _check,
    "test": _test,
}


def read_work(context: typer.Context, words: Sequence[str], config: Path | None) -> NamedWork:
    """A command whose context has an object calls that with its request, and runs nothing."""
    words = words[1:] if words[:1] == ["ringcheck"] else words
    if not words:
        raise UsageError("give the work after --, like: -- bench all_reduce")
    name, *arguments = words
    if name not in _MAKERS:
        raise UsageError(f"after --: {unknown_name('work', name, _MAKERS)}")
    made: list[tuple[Work, Path | None]] = []
    root: Any = context.find_root()
    command = root.command.commands[name]
    with command.make_context(
        name,
        [*(["--config", str(config)] if config else []), *arguments],
        parent=root,
        obj=lambda *request: made.append(_MAKERS[name](*request)),
    ) as inner:
        typed = typed_options(inner)
        for parameter in (each for each in command.params if each.name in typed):
            if parameter.name in _OF_THE_WHOLE_RUN:
                raise UsageError(f"{parameter.opts[0]} is for the whole run; put it before --")
            if parameter.name in _OTHER_BASELINES:
                raise UsageError(f"the good end is the baseline; leave {parameter.opts[0]} out")
        command.invoke(inner)
    [(work, library)] = made
    if library and library.is_relative_to(Path.cwd()) and name == "test":  # which made it absolute
        library = library.relative_to(Path.cwd())
    named = (str(inner.params["config"]), *(word.partition("=")[2] or word for word in arguments))
    files = [file_sha256(Path(word)) for word in named if os.path.isfile(word)]  # noqa: PTH113
    identity = words, Path.cwd(), files
    return NamedWork(work, library, library if "library" in typed else None, identity)
