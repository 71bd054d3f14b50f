"""The `ringcheck` command, and how errors become exit statuses."""

import gc
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Annotated, NoReturn

import typer

from ringcheck.cli.commands import CommandGroup
from ringcheck.cli.completion import mend_bash_words
from ringcheck.cli.earlier_output import EarlierOutput
from ringcheck.cli.publish_options import refuse_stray_urls
from ringcheck.cli.streams import Stream, open_missing_streams
from ringcheck.host.os_errors import describe_os_error
from ringcheck.model.errors import UsageError
from ringcheck.publish.github import in_actions
from ringcheck.publish.log_guard import guard_output

app = typer.Typer(
    cls=CommandGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts twice as fast
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:  # as during completion
        from importlib.metadata import version

        print(f"ringcheck {version('ringcheck')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Is this build of NCCL, RCCL or MPI correct and as fast as before? If not, why?

    Exit status: 0 passed, 1 failed, 2 bad usage or input, 3 no verdict, 128+N ended by signal N.
    """


def main() -> NoReturn:
    gc.set_threshold(50_000)  # imports and results make many objects and little garbage
    open_missing_streams()
    mend_bash_words()
    if in_actions():
        guard_output()
    with redirect_stdout(Stream(sys.stdout)) as stdout, redirect_stderr(Stream(sys.stderr)):
        status = _run_without_stale_output()
        gc.freeze()  # or the last collections delay the exit by 0.1 s
        stdout.flush()
        match stdout.failures:
            case [BrokenPipeError(), *_]:  # the reader chose to leave, as `head` does
                _say("standard output was closed early, so the rest was not printed")
            case [error, *_]:
                error.filename = "standard output"
                status = _refuse(describe_os_error(error))
    sys.exit(status)


def _run_without_stale_output() -> int | str | None:
    earlier = EarlierOutput(sys.argv[1:])
    status: int | str | None = 1  # of a crash
    try:
        status = _run()
    finally:
        for line in earlier.set_aside() if status else ():
            _say(line)
    return status


def _run() -> int | str | None:
    try:
        refuse_stray_urls(sys.argv)
        app(prog_name="ringcheck")
    except SystemExit as ended:
        return ended.code
    except UsageError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(describe_os_error(error))
    except RuntimeError as error:
        if str(error) != "Could not determine home directory.":  # of Path.expanduser
            raise
        path = next((word for word in sys.argv if re.match(r"(--.*=)?~", word)), "a path with ~")
        return _refuse(f"{path}: there is no such home directory; give the whole path")
    return 0


def _refuse(message: str) -> int:
    from ringcheck.model.run.verdict import EXIT_USAGE

    _say(message)
    return EXIT_USAGE


def _say(message: str) -> None:
    from ringcheck.report.plain import plain  # messages quote users' files

    sys.stdout.flush()  # so that it comes last where both streams go to one place
    print(f"ringcheck: {plain(message)}", file=sys.stderr, flush=True)
