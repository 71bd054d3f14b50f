"""What the launches of both engines share: the job, its debug logs and their diagnosis."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ringcheck.bench.recorder import SUITE, Recorder
from ringcheck.bench.setup import EngineSetup
from ringcheck.explain.diagnose import diagnose
from ringcheck.model.launch.command import Command
from ringcheck.model.run.findings import Finding
from ringcheck.runner.hang_evidence import HangProbe
from ringcheck.runner.job import Job, Launch


def make_job(
    recorder: Recorder,
    setup: EngineSetup,
    command: Command,
    folder: Path,
    probe: HangProbe,
    *,
    name: str,
    cases: tuple[str, ...],
    reproduce: str | None = None,
) -> Job:
    variant = recorder.variant
    env = {**command.env, **(variant.env if variant else {}), **probe.env}
    if setup.engine != "mpi":
        env |= _debug_env(folder, {**os.environ, **env})
    return Job(
        name=f"{variant.name}: {name}" if variant else name,
        commands=setup.launcher.wrap(replace(command, env=env), setup.placement),
        suite=SUITE,
        cases=() if variant else cases,
        worker=variant.worker if variant else 0,
        reproduce=reproduce,
        injection=setup.injection,
    )


def read_logs(recorder: Recorder, launch: Launch, *, passed: bool) -> list[Finding]:
    """What the logs say. Ask before ending the launch, which would add complaints of its own."""
    debug_logs = sorted(launch.folder.glob("*.log")) if launch.folder else []
    logs = [launch.log_path, *debug_logs]
    recorder.outcome.logs += logs
    return diagnose(logs, passed=passed)


def _debug_env(folder: Path, env: Mapping[str, str | None]) -> dict[str, str]:
    """Debug lines would cut a table's rows in two, so each process gets a file of its own."""
    level = (env.get("NCCL_DEBUG") or "").upper()
    if not level:  # without it, a failure says only "run with NCCL_DEBUG=WARN"
        return {"NCCL_DEBUG": "WARN"}
    if env.get("NCCL_DEBUG_FILE") or level not in ("INFO", "TRACE"):
        return {}
    return {"NCCL_DEBUG_FILE": str(folder / "nccl.%h.%p.log")}
