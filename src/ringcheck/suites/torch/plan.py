"""The plan of `ringcheck torch`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from ringcheck.formats.profiles import read_known_failures
from ringcheck.host.gpus.inventory import detect_gpus
from ringcheck.host.tools import path_list
from ringcheck.library.inject.injection import PYTHON_STARTUP, Injection, prepare_injection
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.run.findings import Finding
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description, Plan, Preview, RecordingPlan
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.suites.frameworks.base import Framework
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.programs import choose_python
from ringcheck.suites.selection import Shard, parse_shard
from ringcheck.suites.suite import Suite, Test
from ringcheck.suites.torch.files import TEST_FOLDER, find_files
from ringcheck.suites.torch.install import Install, discover, find_install
from ringcheck.suites.torch.layout import builtin_env
from ringcheck.suites.torch.names import ByName, defined_functions
from ringcheck.suites.torch.options import Failed, TorchOptions
from ringcheck.suites.torch.scopes import BUILTIN_FILE, SCOPES, SUITE_FOLDER
from ringcheck.suites.torch.sources import TEST_FILE, find_sources

# These make PyTorch's tests believe that they run in Meta's CI, where a skip counts as a pass.
_SKIPS_AS_PASSES = ("SANDCASTLE", "TW_JOB_USER")
_DID_NOT_RUN = ("skipped", "not_run")


@dataclass(frozen=True)
class TorchPlan(SuitesPlan):
    """Resolves the names of tests, and gives them a folder of their own to work in."""

    selection: ByName = field(default_factory=ByName)
    min_tests: int = 0
    findings: Sequence[Finding] = ()  # of the set-up

    async def select(self, runner: Runner) -> dict[Framework, list[Test]]:
        # Not the sources' folder: its torch/ would hide the installed one, and tests leave files.
        folders = (runner.directory.job_folder(number, "torch") for number in count())
        folder = next(path for path in folders if not path.exists())  # a plan may run many times
        (folder / "miopen").mkdir(parents=True)
        env = {"MIOPEN_USER_DB_PATH": str(folder / "miopen")}
        suites = [replace(suite, cwd=folder, env={**env, **suite.env}) for suite in self.suites]
        runner.report(*self.findings)
        selection = replace(self.selection, report=runner.report)
        return await SuitesPlan.select(replace(self, suites=suites, selection=selection), runner)

    async def preview(self, runner: Runner) -> Preview:
        preview = await super().preview(runner)
        if (count := len(preview.tests or ())) >= self.min_tests:
            return preview
        runner.report(self._too_few(count, "would run"))
        return replace(preview, verdict="failed")

    async def run(self, runner: Runner) -> None:
        await super().run(runner)
        count = sum(case.status not in _DID_NOT_RUN for case in runner.ledger.result().cases)
        if count < self.min_tests:
            runner.report(self._too_few(count, "ran"))

    def _too_few(self, count: int, verb: str) -> Finding:
        message = f"{counted(count, 'test')} {verb}, but --min-tests asks for {self.min_tests:,}"
        return Finding.of("too_few_tests", message)


def make_plan(
    options: TorchOptions, say: Callable[[str], None], announce: Callable[[dict[str, str]], None]
) -> Plan:
    """Returns the plan, or one that records why set-up failed. It may fetch sources, so it blocks.

    `announce` is given the library's folders as soon as they are known.
    """
    # Not from SHARD_INDEX: a job that sets it for other suites has always run these tests whole.
    launch, shard = options.launch_options(), parse_shard(options.shard, {})
    facts: dict[str, Any] = {
        "scope": options.scope,
        "shard": str(shard),
        "setup": options.for_record(),
    }
    inventory = detect_gpus(launch.full_env)
    description = Description("torch", facts, inventory.gpus, launch.env)
    try:
        if launch.library:
            facts["library"] = str(launch.library)  # as given, should it not be found
            library, folders = discover(launch.library)
            facts["library"] = str(library)
            if not options.dry_run:
                announce(folders)
        plan = _prepare(options, launch, shard, description, facts, say)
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
    launch: LaunchOptions,
    shard: Shard,
    description: Description,
    facts: dict[str, Any],
    say: Callable[[str], None],
) -> TorchPlan:
    """Returns the plan. Adds to `facts` as it learns them, so that a failure has them too."""
    python, gpus = choose_python(options.python), description.gpus
    scope, builtin = SCOPES[options.scope], options.scope == "builtin"
    _check(options, len(gpus))
    known = read_known_failures(Path(options.known_failures)) if options.known_failures else ()
    full_env = launch.full_env
    install = find_install(python, scope.modules, full_env)
    facts["torch"] = install.version
    injection = None
    if library := launch.library:
        injection = prepare_injection(library, launch.inject, full_env, pythons=[python])
    findings = _notes_on(install, gpus, injection)
    gpus = gpus if install.cuda or install.hip else ()
    each = options.gpus or len(gpus) if gpus else 0
    unset = dict.fromkeys(name for name in _SKIPS_AS_PASSES if name in full_env)
    env = {**unset, **launch.env, **_python_env(install, full_env)}
    if builtin:
        root, files = SUITE_FOLDER, {BUILTIN_FILE.stem: BUILTIN_FILE}
        layout, facts["ranks"] = builtin_env(
            options.ranks, each, options.share_gpu, injection, full_env
        )
        env |= layout
    else:
        folder = Path(options.pytorch_src) if options.pytorch_src else None
        needed = TEST_FOLDER if options.file else TEST_FILE
        sources = find_sources(install, folder, options.mirror, say, needed)
        root, facts["sources"] = sources.folder, sources.label
        files = find_files(root, options.file or [str(TEST_FILE)])
        facts["files"] = list(files)
        findings += sources.findings
    suite = Suite(
        name="",
        framework="pytest",
        path=root,
        cwd=root,
        place=f"--test-scope {options.scope}",
        exclude=scope.exclude,
        args=(*scope.arguments, f"--rootdir={root}"),
        env=env,
        gpus=each or None,
        timeout=options.timeout or scope.timeout,
        program=python,
        known_failures=known,
    )
    return TorchPlan(
        description,
        [replace(suite, name=name, path=path) for name, path in _needed(files, options).items()],
        Slots(len(gpus) // each if each else 1, gpus, jobs_per_gpu=1),
        retries=options.retries,
        injection=injection,
        selection=_selection(options, files.values(), shard),
        min_tests=options.min_tests or 0,
        findings=findings,
        one_batch=builtin,
    )


def _check(options: TorchOptions, gpus: int) -> None:
    if options.scope != "builtin" and (options.ranks or options.share_gpu):
        raise UsageError("PyTorch's tests place their own ranks; add --test-scope builtin")
    if options.scope == "builtin" and options.file:
        raise UsageError("give --file or --test-scope builtin, not both")
    if options.gpus and options.gpus > gpus:
        raise UsageError(f"--gpus is {options.gpus}, but this machine shows {gpus}; lower it")


def _needed(files: Mapping[str, Path], options: TorchOptions) -> Mapping[str, Path]:
    """A rerun lists only the files that had failures."""
    if options.failed is None:
        return files
    if absent := options.failed.keys() - files.keys():
        raise UsageError(
            f"that run has failures in {min(absent)}, which is not among the files given; "
            "name it too, or give neither --file nor --test-scope"
        )
    return {name: path for name, path in files.items() if name in options.failed}


def _selection(options: TorchOptions, files: Iterable[Path], shard: Shard) -> ByName:
    scope = SCOPES[options.scope]
    # A file that could not be imported has no failures by name, so the scope chooses again.
    by_scope = not options.names and (options.failed is None or _hid_tests(options.failed))
    return ByName(
        excludes=options.excludes,
        only=options.failed,
        shard=shard,
        names=scope.names if by_scope else options.names,
        optional=scope.optional_names if by_scope else (),
        functions=defined_functions(files),
    )


def _hid_tests(failed: Failed) -> bool:
    return any(ids is None or any("::" not in id for id in ids) for ids in failed.values())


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
