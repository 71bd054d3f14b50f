"""`ringcheck torch`: from its options to a plan."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import typer

from ringcheck.cli.execute import execute
from ringcheck.cli.options import parse_env, parse_names
from ringcheck.cli.torch import TorchFlags
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.model.errors import UsageError
from ringcheck.publish.delivery import DeliveryError
from ringcheck.publish.github import set_output
from ringcheck.report.joined_log import JoinedLog
from ringcheck.report.json import print_json
from ringcheck.report.plain import plain
from ringcheck.report.suites import SuitesView
from ringcheck.report.terminal import make_console
from ringcheck.report.torch_summary import SummaryFiles, render_summary
from ringcheck.runner.plan import Description, Plan, RecordingPlan
from ringcheck.runner.runner import Runner
from ringcheck.suites.programs import choose_python
from ringcheck.suites.torch.discovery import discover
from ringcheck.suites.torch.request import TorchRequest, prepare

_DISCOVERY_FORMAT = 1


def run(flags: TorchFlags) -> NoReturn:
    if flags.discover_only:
        _discover_only(_library(flags), flags.run.as_json)
    log = None if flags.run.dry_run else _start_log(flags.results_log.expanduser())
    env = parse_env(flags.env)
    gpus = detect_gpus({**os.environ, **env}).gpus
    facts: dict[str, str] = {"scope": flags.test_scope}
    description = Description("torch", facts, gpus, env)
    if log is None:
        listing = prepare(_request(flags, _library(flags), env), gpus, facts, _say)
        execute(listing, flags.run)
    try:
        if library := _library(flags):
            facts["library"] = str(library)  # as given, should it not be found
            library, folders = discover(library)
            facts["library"] = str(library)
            _set_outputs(folders)
        plan: Plan = replace(
            prepare(_request(flags, library, env), gpus, facts, _say), description=description
        )
    except (UsageError, OSError) as error:
        plan = RecordingPlan(description, partial(_refuse, str(error)))
    execute(plan, flags.run, log.attach, SuitesView("PyTorch c10d tests", render_summary).attach)


def _start_log(path: Path) -> JoinedLog:
    files = SummaryFiles(path.parent)
    log = JoinedLog(path, "--results-log", files.write)
    files.remove()
    return log


async def _refuse(reason: str, _runner: Runner) -> None:
    """A failed set-up is a run too, so that it is recorded and reported."""
    raise UsageError(reason)


def _library(flags: TorchFlags) -> Path | None:
    if flags.library and flags.artifact_dir:
        raise UsageError("--artifact-dir is the same as --library; give only one")
    return flags.library or flags.artifact_dir


def _request(flags: TorchFlags, library: Path | None, env: Mapping[str, str]) -> TorchRequest:
    return TorchRequest(
        scope=flags.test_scope,
        names=parse_names(flags.test or (), str, ["all"]),
        python=choose_python(flags.python),
        library=library,
        inject=flags.inject,
        sources=flags.pytorch_src,
        mirror=flags.pytorch_repo,
        ranks=flags.ranks,
        share_gpu=flags.share_gpu,
        gpus=flags.gpus,
        timeout=flags.timeout,
        retries=flags.retries,
        known_failures=flags.known_failures and flags.known_failures.expanduser(),
        env=env,
    )


def _discover_only(library: Path | None, as_json: bool) -> NoReturn:
    if library is None:
        raise UsageError("--discover-only needs --artifact-dir or --library")
    _, folders = discover(library)
    _set_outputs(folders)
    if as_json:
        print_json({"format": _DISCOVERY_FORMAT, "folders": folders})
    else:
        make_console().file.writelines(plain(f"{name}={path}\n") for name, path in folders.items())
    raise typer.Exit


def _set_outputs(folders: Mapping[str, str]) -> None:
    try:
        for name, folder in folders.items():
            set_output(name, folder)
    except DeliveryError as error:  # later steps cannot do without them
        raise UsageError(str(error)) from None


def _say(text: str) -> None:
    print(plain(text), file=sys.stderr)
