"""The shell line with which a user runs a failed test again."""

from collections.abc import Sequence

from ringcheck.library.inject.injection import Injection
from ringcheck.model.launch.command import Command
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.wrapper import wrapped


def rerun_line(
    framework: Framework, injection: Injection | None, ids: Sequence[str], seed: int = 1
) -> str:
    """Several tests run in one process, in the order that they had with this seed."""
    suite, is_alone = framework.suite, len(ids) == 1
    if suite.invocation:
        named = (f"--library={injection.path}",) if injection else ()
        order = () if is_alone else (f"--order={suite.order}", "--batch=suite", f"--seed={seed}")
        filters = (f"--filter={id}" for id in ids)
        return Command((*suite.invocation, *named, *filters, *order)).shell_line()
    command = framework.rerun(ids[0]) if is_alone else framework.rerun_together(ids, seed)
    if framework.wraps_rerun:
        command = wrapped(command, suite.wrapper)
    library = injection.by_hand() if injection else {}
    env = {**suite.env, **suite.rerun_env, **command.env, **library}
    return suite.shell_line(Command(command.argv, env, command.cwd))
