"""What the launches of both engines share: the job, its debug logs and their diagnosis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ringcheck.bench.recorder import SUITE
from ringcheck.bench.setup import EngineSetup
from ringcheck.explain.diagnose import diagnose
from ringcheck.host.limits.ulimits import ulimits_in_force
from ringcheck.library.inject.mpi_names import write_aliases
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import changed_env
from ringcheck.model.run.findings import Finding
from ringcheck.runner.job import Job, Launch
from ringcheck.runner.reach import Reach


def make_job(
    setup: EngineSetup,
    command: Command,
    folder: Path,
    name: str,
    cases: tuple[str, ...],
    reproduce: str | None = None,
    needs: Sequence[Path] = (),
) -> Job:
    """`needs` is what each host must have, beside the library."""
    needs = (*needs, *filter(None, [setup.library]))
    env = dict(command.env)
    if setup.library and setup.needs_aliases:
        env |= write_aliases(setup.library, folder, env)
    if setup.on_gpu:
        env |= _debug_env(folder, changed_env(env))
    return Job(
        name=name,
        commands=setup.launcher.wrap(replace(command, env=env), setup.placement),
        suite=SUITE,
        cases=cases,
        reproduce=reproduce,
        injection=setup.injection,
        reach=Reach(setup.launcher, setup.placement, needs) if setup.remote else None,
        launcher=setup.launcher.name,
    )


def read_logs(launch: Launch, *, passed: bool) -> list[Finding]:
    """Returns what the logs say. Ask before ending the launch, which adds its own complaints."""
    debug_logs = sorted(launch.folder.glob("*.log")) if launch.folder else []
    findings = diagnose([launch.log_path, *debug_logs], passed=passed)
    # A rank that meets one of these dies as it would of a leak or a spin, so neither is certain.
    if not passed and (limits := ulimits_in_force()):
        message = f"a limit may have ended the launch: {'; '.join(limits.values())}"
        findings.append(Finding.of("under_ulimit", message))
    return findings


def _debug_env(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Returns variables that keep debug lines, which would cut a table's rows, in files."""
    level = (env.get("NCCL_DEBUG") or "").upper()
    if not level:  # without it, a failure says only "run with NCCL_DEBUG=WARN"
        return {"NCCL_DEBUG": "WARN"}
    if env.get("NCCL_DEBUG_FILE") or level not in ("INFO", "TRACE"):
        return {}
    return {"NCCL_DEBUG_FILE": str(folder / "nccl.%h.%p.log")}
