"""`--dry-run` of `test`, `shmem` and `torch`."""

from typing import NoReturn

import typer

from ringcheck.cli.options import RunFlags
from ringcheck.model.run.events import RunInfo
from ringcheck.model.run.verdict import exit_status
from ringcheck.report.json import print_json
from ringcheck.report.plain import plain
from ringcheck.report.terminal import make_console
from ringcheck.suites.dry_run import list_plan
from ringcheck.suites.plan import SuitesPlan

_FORMAT = 1


def dry_run(plan: SuitesPlan, info: RunInfo, flags: RunFlags) -> NoReturn:
    found = list_plan(plan, info)
    make_console(stderr=True).file.writelines(plain(f"{note}\n") for note in found.notes)
    if flags.as_json:
        tests = [{"suite": suite, "id": id} for suite, id in found.tests]
        print_json({"format": _FORMAT, "tests": tests})
    else:
        make_console().file.writelines(plain(f"{suite}\t{id}\n") for suite, id in found.tests)
    raise typer.Exit(exit_status(found.verdict, signal=found.signal, allow_empty=flags.allow_empty))
