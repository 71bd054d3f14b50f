"""The options and the plan of `ringcheck torch`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NoReturn

from ringcheck.formats.profiles import read_known_failures
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.host.tools import path_list
from ringcheck.library.inject.injection import PYTHON_STARTUP, Injection, prepare_injection
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.run.findings import Finding
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description, Plan, RecordingPlan
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.suite import Suite, Test
from ringcheck.suites.torch.install import Install, discover, find_install
from ringcheck.suites.torch.layout import builtin_env
from ringcheck.suites.torch.names import defined_functions, resolve
from ringcheck.suites.torch.scopes import BUILTIN_FILE, SCOPES, SUITE_FOLDER, ScopeName
from ringcheck.suites.torch.sources import TEST_FILE, find_sources

# These make PyTorch's tests believe that they run in Meta's CI, where a skip counts as a pass.
_SKIPS_AS_PASSES = ("SANDCASTLE", "TW_JOB_USER")


@dataclass(frozen=True, kw_only=True)
class TorchOptions:
    scope: ScopeName
    names: Sequence[str]
    python: str
    launch: LaunchOptions  # the library and the variables; the tests start their own ranks
    sources: Path | None = None
    mirror: str | None = None
    ranks: int | None = None
    share_gpu: bool = False
    gpus: int | None = None  # for each test; None for all
    timeout: float | None = None
    retries: int = 0
    known_failures: Path | None = None
    dry_run: bool = False  # then a failed set-up has no run to be recorded in


@dataclass(frozen=True)
class TorchPlan(SuitesPlan):
    """Resolves the names of tests, and gives them a folder of their own to work in."""

    names: Sequence[str] = ()  # empty for every test
    findings: Sequence[Finding] = ()  # of the set-up

    async def select(self, runner: Runner) -> dict[Framework, list[Test]]:
        # Not the sources' folder: its torch/ would hide the installed one, and tests leave files.
        folders = (runner.directory.job_folder(number, "torch") for number in count())
        folder = next(path for path in folders if not path.exists())  # a plan may run many times
        (folder / "miopen").mkdir(parents=True)
        env = {"MIOPEN_USER_DB_PATH": str(folder / "miopen")}
        suites = [replace(suite, cwd=folder, env={**env, **suite.env}) for suite in self.suites]
        runner.report(*self.findings)
        selected = await SuitesPlan.select(replace(self, suites=suites), runner)
        for framework, tests in selected.items() if self.names else ():
            functions = defined_functions(framework.suite.path)
            selected[framework], unknown = resolve(self.names, tests, functions)
            runner.report(*unknown)
        return selected


def make_plan(
    options: TorchOptions, say: Callable[[str], None], announce: Callable[[dict[str, str]], None]
) -> Plan:
    """Returns the plan, or one that records why set-up failed. It may fetch sources, so it blocks.

    `announce` is given the library's folders as soon as they are known.
    """
    launch, facts = options.launch, dict[str, str](scope=options.scope)
    inventory = detect_gpus(launch.full_env)
    description = Description("torch", facts, inventory.gpus, launch.env)
    try:
        if launch.library:
            facts["library"] = str(launch.library)  # as given, should it not be found
            library, folders = discover(launch.library)
            facts["library"] = str(library)
            if not options.dry_run:
                announce(folders)
        plan = _prepare(options, description, facts, say)
        counts_gpus = not (options.gpus or options.ranks or options.share_gpu)
        return replace(plan, findings=[*inventory.findings(whole=counts_gpus), *plan.findings])
    except (UsageError, OSError) as error:
        if options.dry_run:
            raise
        return RecordingPlan(description, partial(_refuse, str(error)))


async def _refuse(reason: str, runner: Runner) -> NoReturn:
    raise UsageError(reason)


def _prepare(
    options: TorchOptions,
    description: Description,
    facts: dict[str, str],
    say: Callable[[str], None],
) -> TorchPlan:
    """Returns the plan. Adds to `facts` as it learns them, so that a failure has them too."""
    launch, gpus = options.launch, description.gpus
    scope, builtin = SCOPES[options.scope], options.scope == "builtin"
    if not builtin and (options.ranks or options.share_gpu):
        raise UsageError("PyTorch's tests place their own ranks; add --test-scope builtin")
    if options.gpus and options.gpus > len(gpus):
        raise UsageError(f"--gpus is {options.gpus}, but this machine shows {len(gpus)}; lower it")
    known = read_known_failures(options.known_failures) if options.known_failures else ()
    full_env = launch.full_env
    install = find_install(options.python, scope.modules, full_env)
    facts["torch"] = install.version
    injection = None
    if library := launch.library:
        injection = prepare_injection(library, launch.inject, full_env, pythons=[options.python])
    findings = _notes_on(install, gpus, injection)
    gpus = gpus if install.cuda or install.hip else ()
    each = options.gpus or len(gpus) if gpus else 0
    unset = dict.fromkeys(name for name in _SKIPS_AS_PASSES if name in full_env)
    env = {**unset, **launch.env, **_python_env(install, full_env)}
    if builtin:
        root, path = SUITE_FOLDER, BUILTIN_FILE
        layout, facts["ranks"] = builtin_env(
            options.ranks, each, options.share_gpu, injection, full_env
        )
        env |= layout
    else:
        sources = find_sources(install, options.sources, options.mirror, say)
        root, path = sources.folder, sources.folder / TEST_FILE
        facts["sources"] = sources.label
        findings += sources.findings
    suite = Suite(
        name=path.stem,
        framework="pytest",
        path=path,
        cwd=root,
        place=f"--test-scope {options.scope}",
        exclude=scope.exclude,
        args=(*scope.arguments, f"--rootdir={root}"),
        env=env,
        gpus=each or None,
        timeout=options.timeout or scope.timeout,
        program=options.python,
        known_failures=known,
    )
    return TorchPlan(
        description,
        [suite],
        Slots(len(gpus) // each if each else 1, gpus, jobs_per_gpu=1),
        retries=options.retries,
        injection=injection,
        names=options.names or scope.names,
        findings=findings,
        one_batch=builtin,
    )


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
        message = f"this machine shows no GPU, so no collective can run on {injection.path}"
        advice = "see `ringcheck doctor`, or leave --library out to test PyTorch alone"
        findings.append(Finding.of("library_unused", message, advice=advice))
    if injection is None and not (gpus and (install.cuda or install.hip)):
        message = "PyTorch runs on the CPU here, so this tests no NCCL, RCCL or MPI"
        findings.append(Finding.of("no_library", message))
    if gpus and not (install.cuda or install.hip):
        message = f"torch {install.version} is built for the CPU, so it cannot use the GPUs"
        findings.append(Finding.of("cpu_torch", message))
    if not install.has_profiler:
        message = "this torch lacks _strobelight.compile_time_profiler, so a shim stands in"
        findings.append(Finding.of("strobelight_shim", message))
    return findings
