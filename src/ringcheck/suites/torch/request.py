"""From what the user asked for to a plan. Asks this machine's tools, so call it first."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ringcheck.formats.profiles import read_known_failures
from ringcheck.host.tools import path_list
from ringcheck.library.inject.injection import PYTHON_STARTUP, Injection, Method, prepare_injection
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.run.findings import Finding
from ringcheck.runner.slots import Slots
from ringcheck.suites.plan import FIXED_SEED
from ringcheck.suites.suite import Suite
from ringcheck.suites.torch.install import Install, find_install
from ringcheck.suites.torch.layout import builtin_env
from ringcheck.suites.torch.plan import TorchPlan
from ringcheck.suites.torch.scopes import (
    BUILTIN_FILE,
    SCOPES,
    SUITE_FOLDER,
    ScopeName,
    pytest_arguments,
)
from ringcheck.suites.torch.sources import TEST_FILE, find_sources


@dataclass(frozen=True, kw_only=True)
class TorchRequest:
    scope: ScopeName
    names: Sequence[str]
    python: str
    library: Path | None
    inject: Method
    sources: Path | None
    mirror: str | None
    ranks: int | None
    share_gpu: bool
    gpus: int | None  # for each test; None for all
    timeout: float | None
    retries: int
    known_failures: Path | None
    env: Mapping[str, str]


def prepare(
    request: TorchRequest, gpus: Sequence[Gpu], facts: dict[str, str], say: Callable[[str], None]
) -> TorchPlan:
    """Adds to `facts` as it learns them, so that they are there after a failure too."""
    scope, builtin = SCOPES[request.scope], request.scope == "builtin"
    if not builtin and (request.ranks or request.share_gpu):
        raise UsageError("PyTorch's tests place their own ranks; add --test-scope builtin")
    if request.gpus and request.gpus > len(gpus):
        raise UsageError(f"--gpus is {request.gpus}, but this machine shows {len(gpus)}; lower it")
    known = read_known_failures(request.known_failures) if request.known_failures else ()
    full_env = {**os.environ, **request.env}
    install = find_install(request.python, scope.modules, full_env)
    facts["torch"] = install.version
    injection = _injection(request, full_env)
    findings = _notes_on(install, gpus, injection)
    gpus = gpus if install.cuda or install.hip else ()
    each = request.gpus or len(gpus) if gpus else 0
    env = {**request.env, **_python_env(install, full_env)}
    if builtin:
        root, path = SUITE_FOLDER, BUILTIN_FILE
        layout, facts["ranks"] = builtin_env(
            request.ranks, each, request.share_gpu, injection, full_env
        )
        env |= layout
    else:
        sources = find_sources(install, request.sources, request.mirror, say)
        root, path = sources.folder, sources.folder / TEST_FILE
        facts["sources"] = sources.label
        findings += sources.findings
    suite = Suite(
        name=path.stem,
        framework="pytest",
        path=path,
        cwd=root,
        place=f"--test-scope {request.scope}",
        exclude=scope.exclude,
        args=pytest_arguments(root, builtin=builtin),
        env=env,
        gpus=each or None,
        timeout=request.timeout or scope.timeout,
        program=request.python,
        known_failures=known,
    )
    return TorchPlan(
        [suite],
        Slots(len(gpus) // each if each else 1, gpus, jobs_per_gpu=1),
        FIXED_SEED,
        retries=request.retries,
        injection=injection,
        names=request.names or scope.names,
        findings=findings,
        one_batch=builtin,
    )


def _injection(request: TorchRequest, env: Mapping[str, str]) -> Injection | None:
    if request.library is None:
        return None
    return prepare_injection(request.library, request.inject, env, pythons=[request.python])


def _python_env(install: Install, env: Mapping[str, str]) -> dict[str, str]:
    # The tests run in another folder, so the user's own entries must not be relative.
    own = list(map(str, path_list(env, "PYTHONPATH")))
    if install.has_profiler:
        return {"PYTHONPATH": ":".join([*own, str(SUITE_FOLDER)])}
    path = ":".join([str(PYTHON_STARTUP), *own, str(SUITE_FOLDER)])
    return {"PYTHONPATH": path, "RINGCHECK_STROBELIGHT_SHIM": "1"}


def _notes_on(install: Install, gpus: Sequence[Gpu], injection: Injection | None) -> list[Finding]:
    findings = []
    if injection and install.links_library and not gpus:
        findings.append(
            Finding.of(
                "library_unused",
                f"this machine shows no GPU, so no collective can run on {injection.path}",
                advice="see `ringcheck doctor`, or leave --library out to test PyTorch alone",
            )
        )
    if injection is None and not (gpus and (install.cuda or install.hip)):
        findings.append(
            Finding.of(
                "no_library", "PyTorch runs on the CPU here, so this tests no NCCL, RCCL or MPI"
            )
        )
    if gpus and not (install.cuda or install.hip):
        message = f"torch {install.version} is built for the CPU, so it cannot use the GPUs"
        findings.append(Finding.of("cpu_torch", message))
    if not install.has_profiler:
        message = "this torch lacks _strobelight.compile_time_profiler, so a shim stands in"
        findings.append(Finding.of("strobelight_shim", message))
    return findings
