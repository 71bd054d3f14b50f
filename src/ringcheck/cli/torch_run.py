"""`ringcheck torch`: from its options to a plan, and the files that pipelines expect of it."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.segment import Segment, Segments

from ringcheck.cli.execute import describe_run, execute
from ringcheck.cli.options import parse_env, parse_names
from ringcheck.cli.suites_dry_run import dry_run
from ringcheck.cli.torch import TorchFlags
from ringcheck.host.gpus import detect_gpus
from ringcheck.model import events
from ringcheck.model.errors import UsageError
from ringcheck.model.ledger import Ledger, Listener
from ringcheck.model.result import RunResult
from ringcheck.publish.delivery import DeliveryError
from ringcheck.publish.github import set_output
from ringcheck.report.json import print_json
from ringcheck.report.junit import render_junit
from ringcheck.report.plain import plain
from ringcheck.report.progress import Progress
from ringcheck.report.suites import SuitesView
from ringcheck.report.terminal import make_console
from ringcheck.report.torch_summary import render_summary
from ringcheck.runner.runner import Runner
from ringcheck.suites.request import default_python
from ringcheck.suites.torch.plan import TorchPlan
from ringcheck.suites.torch.request import TorchRequest, discover, prepare

_SUMMARY, _XML = "pytorch_c10d_summary.txt", "pytorch_c10d_results.xml"
_DISCOVERY_FORMAT = 1
_SEED = 1  # a pipeline that goes red should not wonder about the order


def run(flags: TorchFlags) -> NoReturn:
    if flags.discover_only:
        _discover_only(_library(flags), flags.run.as_json)
    # First of all, so that no refusal leaves an earlier run's summary behind.
    session = None if flags.run.dry_run else _Session(flags.results_log.expanduser())
    env = parse_env(flags.env)
    gpus = detect_gpus({**os.environ, **env}).gpus
    facts: dict[str, str] = {"scope": flags.test_scope}
    if session is None:
        plan = prepare(_request(flags, _library(flags), env), gpus, facts, _say)
        dry_run(plan, describe_run("torch", gpus, env, facts), flags.run)
    try:
        if library := _library(flags):
            facts["library"] = str(library)
            library, folders = discover(library)
            facts["library"] = str(library)
            _set_outputs(folders)
        session.plan = prepare(_request(flags, library, env), gpus, facts, _say)
    except (UsageError, OSError) as error:
        session.plan = UsageError(str(error))  # the run records it, so that it is reported
    execute(session.run, describe_run("torch", gpus, env, facts), flags.run, session.attach)


def _library(flags: TorchFlags) -> Path | None:
    if flags.library and flags.artifact_dir:
        raise UsageError("--artifact-dir is the same as --library; give only one")
    return flags.library or flags.artifact_dir


def _request(flags: TorchFlags, library: Path | None, env: Mapping[str, str]) -> TorchRequest:
    python = flags.python or default_python()
    return TorchRequest(
        scope=flags.test_scope,
        names=parse_names(flags.test or (), str, ["all"]),
        python=str(Path(python).expanduser().absolute()) if "/" in python else python,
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
        seed=_SEED,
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


class _Session:
    """Runs the plan, and keeps the results log with the summary and the XML beside it."""

    plan: TorchPlan | UsageError
    _directory: Path

    def __init__(self, log: Path) -> None:
        self._log = log
        self._job_logs: dict[int, str] = {}
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_bytes(b"")
            for name in (_SUMMARY, _XML):  # an earlier run's must not pass for this one's
                log.with_name(name).unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(f"--results-log: cannot write {log}: {error.strerror}") from None

    async def run(self, runner: Runner) -> None:
        self._directory = runner.directory.path
        if isinstance(self.plan, UsageError):
            raise self.plan
        await self.plan(runner)

    def attach(self, console: Console, progress: Progress) -> Listener:
        view = SuitesView("PyTorch c10d tests").attach(console, progress)

        def listen(event: events.Event, ledger: Ledger) -> None:
            match event:
                case events.JobStarted(job=job, log=log):
                    self._job_logs[job] = log
                case events.JobEnded(job=job):
                    self._append(self._directory / self._job_logs[job])
                case events.RunEnded():
                    summary = self._conclude(ledger.result())
                    return progress.print_above(console, Segments([Segment(f"\n{summary}\n")]))
            return view(event, ledger)

        return listen

    def _conclude(self, result: RunResult) -> str:
        summary = render_summary(result)
        self._log.with_name(_SUMMARY).write_text(summary, encoding="utf-8")
        self._log.with_name(_XML).write_bytes(render_junit(result))
        self._append(self._log.with_name(_SUMMARY))
        return summary

    def _append(self, path: Path) -> None:
        with path.open("rb") as source, self._log.open("ab") as log:
            shutil.copyfileobj(source, log)
            log.write(b"\n")
