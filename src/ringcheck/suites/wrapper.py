"""A debugger or a checker around the tests' own process, such as gdb or valgrind."""

import re
import shutil
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.placement import place
from ringcheck.process.child import StartError
from ringcheck.runner.job import Job
from ringcheck.runner.runner import Runner
from ringcheck.suites.programs import program_path, split_command
from ringcheck.suites.suite import Suite

Wrapper = tuple[str, ...]  # a program and its arguments; empty for none

_GDB_SCRIPT = str(Path(__file__).parents[1] / "ranks" / "crash.gdb")
_DEBUGGERS = ("gdb", "rocgdb", "cuda-gdb")
# Left to themselves, these exit with the program's status whatever they have found.
_ERROR_STATUS_FLAGS = {
    "valgrind": ("--error-exitcode=99",),
    "compute-sanitizer": ("--error-exitcode", "99"),
}
_FAILS = ("/bin/sh", "-c", "exit 1")
_SHELL_SIGNAL_BASE = 128
_STACK_LINE = re.compile(r"(\[rank \d+\] )?(.*)", re.S)


def parse_wrapper(text: str, base: Path = Path()) -> Wrapper:
    """Returns the words of a wrapper, with those that a known tool needs to give a verdict."""
    if not text.strip():
        return ()
    name, *args = split_command(text, "--wrapper")
    program, tool = program_path(name, base), Path(name).name
    if tool in _DEBUGGERS and {"--args", "-args"}.isdisjoint(args):
        return unattended(program, *args)
    if not any(arg.startswith("--error-exitcode") for arg in args):
        return program, *_ERROR_STATUS_FLAGS.get(tool, ()), *args
    return program, *args


def unattended(debugger: str, *args: str) -> Wrapper:
    """Returns the wrapper that runs a program to its end, and prints the stack of a crash."""
    return (
        *(debugger, *args, "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off"),
        *("-x", _GDB_SCRIPT, "-ex", "quit 126"),  # reached only if the script fails
        *("--args", "env"),  # so that the program may be a script, such as a shim of pyenv
    )


def require_wrapper(suite: Suite) -> None:
    """Refuses a wrapper that is not there, which would otherwise fail every test."""
    if not suite.wrapper or suite.skip or (suite.team and suite.team.remote):
        return
    if not shutil.which(suite.wrapper[0], path=suite.full_env.get("PATH")):
        raise UsageError(f"there is no wrapper {suite.wrapper[0]}; install it, or give its path")


async def refuse_if_it_hides_failure(suite: Suite, runner: Runner) -> None:
    """Tries the wrapper on a program that fails.

    Where an exit status is the evidence, a wrapper that never starts the program or that drops its
    status would pass every test.
    """
    command, team = Command((*suite.wrapper, *_FAILS), suite.env, suite.cwd), suite.team
    commands = team.launcher.wrap(command, place(1, team.hosts)) if team and team.remote else None
    with suppress(StartError):  # nor will the tests start
        async with runner.launch(Job("try the wrapper", commands or [command])) as launch:
            in_time = await launch.wait(suite.set_up_timeout)
        if in_time and launch.status == 0:
            tool = Path(suite.wrapper[0]).name
            cure = "it must run its arguments and pass on their exit status"
            cure = f"give just --wrapper {tool}" if tool in _DEBUGGERS else cure
            raise UsageError(
                f"the wrapper {tool} exits with 0 around a program that fails, "
                f"so {suite.name} could not fail; {cure}"
            )


def wrapped(command: Command, wrapper: Wrapper) -> Command:
    return replace(command, argv=(*wrapper, *command.argv)) if wrapper else command


def prints_stack(wrapper: Wrapper) -> bool:
    return _GDB_SCRIPT in wrapper


def own_status(status: int | None, wrapper: Wrapper) -> int | None:
    """Returns the exit status of the program, given that of its wrapper."""
    return from_shell_status(status) if status and prints_stack(wrapper) else status


def from_shell_status(status: int) -> int:
    """Returns a negative status for a signal, which a shell reports as 128 more than its number."""
    number = status - _SHELL_SIGNAL_BASE
    return -number if 0 < number < signal.NSIG else status


class StackReader:
    """Keeps the first stack that `crash.gdb` prints, on whichever rank."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._rank: str | None = None  # the prefix of its lines in the log
        self._is_whole = False

    def take_line(self, line: bytes) -> None:
        match = _STACK_LINE.fullmatch(line.decode(errors="replace"))
        assert match is not None
        rank, text = match[1] or "", match[2]
        if self._rank is None and text == "[ringcheck] stack of the crash":
            self._rank = rank
        elif rank == self._rank and not self._is_whole:
            self._is_whole = text == "[ringcheck] end of the stack"
            if text.startswith("#"):
                self.lines.append(rank + text)
