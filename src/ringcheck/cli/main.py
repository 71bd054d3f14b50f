"""The `ringcheck` command: its subcommands, and how errors become exit statuses."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from ringcheck.cli.bench import BenchCommand, bench
from ringcheck.cli.compare import CompareCommand, compare
from ringcheck.cli.doctor import doctor
from ringcheck.cli.experiment import experiment
from ringcheck.cli.explain import explain
from ringcheck.cli.history import history
from ringcheck.cli.nodes import nodes
from ringcheck.cli.publish import publish
from ringcheck.cli.publish_options import refuse_stray_urls
from ringcheck.cli.report import report
from ringcheck.cli.serve import serve
from ringcheck.cli.shmem import shmem
from ringcheck.cli.test import run_suites
from ringcheck.cli.torch import run_torch
from ringcheck.cli.tune import tune
from ringcheck.model.errors import UsageError
from ringcheck.publish.github import in_actions
from ringcheck.publish.log_guard import guard_output

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts twice as fast
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=BenchCommand, short_help="Measure collectives and check their values.")(bench)
app.command("test", short_help="Run gtest, Catch2, CTest and pytest suites.")(run_suites)
app.command(short_help="Run the Python tests of a SHMEM library.")(shmem)
app.command("torch", short_help="Run PyTorch's c10d tests on your build.")(run_torch)
app.command(short_help="Run variants of a benchmark side by side.")(experiment)
app.command(short_help="Find the best settings for each size.")(tune)
app.command(short_help="Find the bad hosts and links of a cluster.")(nodes)
app.command(cls=CompareCommand, short_help="Judge a candidate against a baseline.")(compare)
app.command(short_help="Read logs, tables and XML, and say what they show.")(explain)
app.command(short_help="Rebuild or merge the reports of runs.")(report)
app.command(short_help="Send a run to chat, mail or a results server.")(publish)
app.command(short_help="Host the history for CI runners and people.")(serve)
app.command(short_help="Show what this machine has, and what it lacks.")(doctor)
app.add_typer(history, name="history")


def _print_version(asked: bool) -> None:
    if asked:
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


def main() -> None:
    gc.set_threshold(50_000)  # imports and results make many objects and little garbage
    if in_actions():
        guard_output()
    try:
        try:
            refuse_stray_urls(sys.argv)
            app(prog_name="ringcheck")
        finally:
            gc.freeze()  # or the last collections delay the exit by 0.1 s
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        sys.exit(128 + signal.SIGPIPE)
    except (UsageError, OSError) as error:
        from ringcheck.model.verdict import EXIT_USAGE

        print(f"ringcheck: {_describe(error)}", file=sys.stderr)
        sys.exit(EXIT_USAGE)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
