"""`ringcheck bisect`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ringcheck.cli.groups import with_groups
from ringcheck.cli.options import RunFlags
from ringcheck.cli.settings import Config, typed_options
from ringcheck.cli.trailing_words import TrailingWordsCommand, trailing_words
from ringcheck.model.errors import UsageError
from ringcheck.model.run.changes import BISECT_BRANCH

if TYPE_CHECKING:
    from ringcheck.bisection.builds.commits import Commits


class BisectCommand(TrailingWordsCommand):
    """Keeps what follows `--` apart from the builds."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- bench|check|test [ARGS]..."]


@with_groups
def bisect(
    *,
    context: typer.Context,
    builds: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="BUILD",
            help="Ready builds in place of commits: the good one first, the bad one last.",
        ),
    ] = None,
    good: Annotated[
        str | None, typer.Option(metavar="REV", help="A commit that passes, or is still fast.")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="REV", help="A later, bad commit.  [default: HEAD]")
    ] = None,
    build: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="A shell command that builds a fresh checkout."),
    ] = None,
    library: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_DIR",
            help="Where each build has the library.  [default: the command's]",
        ),
    ] = None,
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder of a git checkout to build in.  [default: .]"),
    ] = None,
    run: RunFlags,
    config: Config = None,
) -> None:
    """Find the commit that made a bench, check or test slower, or made it fail.

    It builds in private copies and keeps them, so the same command resumes a search that was cut
    off. The status is 0 once the first bad commit is confirmed, and 3 if a range is left.
    """
    from ringcheck.bisection.builds.ready import ReadyBuilds
    from ringcheck.bisection.plan import BisectPlan
    from ringcheck.cli.bisect_work import read_work
    from ringcheck.cli.execute import execute
    from ringcheck.report.bisection import StepLines

    typed = typed_options(context)
    work = read_work(context, trailing_words(context), config if "config" in typed else None)
    needs_library = work.work.needs_library
    if builds:
        if clash := typed & {"good", "bad", "build", "repo"}:
            raise UsageError(f"--{min(clash)} is for commits, and {builds[0]} names a ready build")
        within = library if "library" in typed else work.typed_library
        ready = ReadyBuilds(builds, within, needs_library=needs_library)
        plan = BisectPlan(ready, work.work, work.identity)
    else:
        library = work.typed_library if "library" not in typed and work.typed_library else library
        library = library or work.library
        if library is None and needs_library:
            raise UsageError("give --library: the file or folder in which each build has it")
        commits = _find_commits(repo or Path(), good, bad or "HEAD", build, library)
        plan = BisectPlan(commits, work.work, work.identity, commits.notes)
        run = replace(run, commit=run.commit or commits.bad.id)
    execute(plan, replace(run, branch=run.branch or BISECT_BRANCH), StepLines)


def _find_commits(
    repo: Path, good: str | None, bad: str, build: str | None, library: Path | None
) -> "Commits":
    import asyncio

    from ringcheck.bisection.builds.commits import find_commits

    if not good:
        raise UsageError("give --good and --build, or a list of ready builds")
    if not (build and build.strip()):
        raise UsageError('give --build: the command that builds a fresh checkout, like "make -j"')
    library = library and Path(os.path.expanduser(library))  # noqa: PTH111 (never raises)
    return asyncio.run(find_commits(repo.expanduser(), good, bad, build, library))
