"""The options and the plan of `ringcheck shmem`: a SHMEM library's Python tests."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from ringcheck.host.gpus.inventory import GpuInventory, detect_gpus
from ringcheck.host.tools import NoAnswerError, ask, probe
from ringcheck.library.find.linking import Linking, read_linking
from ringcheck.library.find.named import resolve_shmem
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import with_defaults
from ringcheck.model.run.cases import Case
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description, Plan, RecordingPlan
from ringcheck.runner.slots import Slots
from ringcheck.suites.listing import record_whole_suite
from ringcheck.suites.multirank.team import shared_hosts, with_team
from ringcheck.suites.plan import SuitesPlan, injection_for
from ringcheck.suites.suite import Suite

Kind = Literal["all", "basic", "collective", "raw"]

_TESTS: dict[Kind, str] = {
    "all": "tests",
    "basic": "tests/test_basic.py",
    "collective": "tests/test_collective.py",
    "raw": "tests/test_smoke.py",
}
_HEAP_BYTES = 512 << 20
_UNLESS_SET = {"UCX_ROCM_IPC_SIGPOOL_MAX_ELEMS": "16384"}
# With its patcher, Open MPI 4's OpenSHMEM crashes as it shuts down.
_OPENSHMEM_UNLESS_SET = {"OMPI_MCA_memory": "^patcher"}
_INSTALL_SECONDS = 3600
_MAX_FILES_EXAMINED = 8


@dataclass(frozen=True)
class ShmemOptions:
    source: Path
    kind: Kind
    module: str
    python: str
    ranks: int
    timeout: float
    grace: float | None
    launch: LaunchOptions
    install: bool = False
    dry_run: bool = False  # install nothing, and list the tests even without the GPUs


def suite_name(kind: Kind, ranks: int) -> str:
    return f"python_{kind}_n{ranks}"


def make_plan(options: ShmemOptions, say: Callable[[str], None]) -> Plan:
    """Returns the plan. It asks this machine's tools and may install the bindings, so it blocks."""
    suite, launch = _suite(options), options.launch
    inventory = detect_gpus(launch.full_env)
    settings = {"kind": options.kind, "module": options.module, "ranks": options.ranks}
    description = Description("shmem", settings, inventory.gpus, launch.env)
    if not options.dry_run and (shortage := _gpu_shortage(options, inventory)):
        case = Case(id=suite.name, suite=suite.name, status="skipped", reason=shortage)
        return RecordingPlan(description, partial(record_whole_suite, case))
    if options.install and not options.dry_run:
        say(f"installing {options.source}")
        _install(options)
    suites = [_with_launcher(suite, options)]
    launch = replace(launch, library=launch.library and resolve_shmem(launch.library))
    slots = Slots(1, hosts=shared_hosts(launch))
    here = GpuInventory() if launch.leaves_this_host() else inventory
    return SuitesPlan(
        description, suites, slots, injection=injection_for(suites, launch), inventory=here
    )


def command_line(plan: Plan) -> str | None:
    """Returns the line that runs the plan's tests without ringcheck, if it runs any."""
    if not isinstance(plan, SuitesPlan):
        return None
    (suite,) = plan.suites
    return suite.shell_line(Command((suite.program, "-m", "pytest", str(suite.path)), suite.env))


def _suite(options: ShmemOptions) -> Suite:
    path, here = options.source / _TESTS[options.kind], Path.cwd()
    if not path.exists():
        raise UsageError(
            f"there is no {path}; name the bindings' source directory, which has tests/"
        )
    if not all(part.isidentifier() for part in options.module.split(".")):
        raise UsageError(f"--module takes a name to import, like nvshmem, not {options.module!r}")
    env = {
        "ROCSHMEM_HEAP_SIZE": str(_HEAP_BYTES),
        "ROCSHMEM_USE_TORCH_INIT": "0",
        "WORLD_SIZE": str(options.ranks),
        **{name: os.environ.get(name) or value for name, value in _UNLESS_SET.items()},
        # Stated, since Open MPI would put its own folder before an inherited one.
        **{name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
        **options.launch.env,
    }
    return Suite(
        name=suite_name(options.kind, options.ranks),
        framework="pytest",
        path=path,
        # In the source directory, the unbuilt package would hide the installed one.
        cwd=here / "tests" if here.samefile(options.source) else here,
        place=str(path),
        env=env,
        timeout=options.timeout,
        program=options.python,
        ranks=options.ranks,
    )


def _gpu_shortage(options: ShmemOptions, inventory: GpuInventory) -> str | None:
    """Says why this machine's GPUs are too few. Only the ranks can count those of other hosts."""
    found = len(inventory.gpus)
    if found >= options.ranks or options.launch.hosts or options.launch.leaves_this_host():
        return None
    return (
        f"it needs {counted(options.ranks, 'GPU')}, and this machine has {found}"
        f"{inventory.why_fewer}; give a host file, or set NUM_GPUS if the library needs none"
    )


def _install(options: ShmemOptions) -> None:
    arguments = ("-m", "pip", "install", "--no-input", str(options.source))
    try:
        ask(Path(options.python), *arguments, env=options.launch.full_env, timeout=_INSTALL_SECONDS)
    except NoAnswerError as error:
        raise UsageError(
            f"--install: {error}; run `{options.python} -m pip install {options.source}` for more"
        ) from None


def _with_launcher(suite: Suite, options: ShmemOptions) -> Suite:
    linking = _linking(options, suite)
    is_openshmem = bool(linking.find(r"liboshmem\..*"))
    if is_openshmem:
        suite = replace(suite, env=with_defaults(suite.env, _OPENSHMEM_UNLESS_SET))
    suite = with_team(suite, options.launch, options.grace, linking)
    assert suite.team is not None
    launcher = suite.team.launcher.for_shmem(is_openshmem)
    return replace(suite, team=replace(suite.team, launcher=launcher))


def _linking(options: ShmemOptions, suite: Suite) -> Linking:
    try:
        answer = probe("module_files", options.module, env=suite.full_env, python=options.python)
    except NoAnswerError as error:
        raise UsageError(f"{error}; choose another --python") from None
    if not answer:
        raise UsageError(
            f"{options.python} has no module {options.module}; add --install to install it from "
            f"{options.source}, or choose another --python or --module"
        )
    files = answer["native"][:_MAX_FILES_EXAMINED]
    linkings = (read_linking(Path(file), suite.full_env) for file in files)
    return next((linking for linking in linkings if linking.mpi), Linking({}))
