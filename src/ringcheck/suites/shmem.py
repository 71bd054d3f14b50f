"""The Python tests of a SHMEM library, as a suite on several ranks."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ringcheck.host.tools import NoAnswerError, ask, probe
from ringcheck.library.find.linking import Linking, read_linking
from ringcheck.library.find.named import resolve_shmem
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.run import events
from ringcheck.model.run.cases import Case
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.runner import Runner
from ringcheck.runner.slots import Slots
from ringcheck.suites.multirank.team import shared_hosts, with_team
from ringcheck.suites.plan import FIXED_SEED, SuitesPlan, injection_for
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
_BY_NUMA = {"openmpi": "--map-by", "mpich": "-bind-to"}
_INSTALL_SECONDS = 3600
_MAX_FILES_EXAMINED = 8


@dataclass(frozen=True)
class ShmemRequest:
    source: Path
    kind: Kind
    module: str
    python: str
    ranks: int
    timeout: float
    grace: float | None
    launch: LaunchOptions


def suite_name(kind: Kind, ranks: int) -> str:
    return f"python_{kind}_n{ranks}"


def make_suite(request: ShmemRequest) -> Suite:
    """Without its launcher yet."""
    path, here = request.source / _TESTS[request.kind], Path.cwd()
    if not path.exists():
        raise UsageError(
            f"there is no {path}; name the bindings' source directory, which has tests/"
        )
    if not all(part.isidentifier() for part in request.module.split(".")):
        raise UsageError(f"--module takes a name to import, like nvshmem, not {request.module!r}")
    env = {
        "ROCSHMEM_HEAP_SIZE": str(_HEAP_BYTES),
        "ROCSHMEM_USE_TORCH_INIT": "0",
        "WORLD_SIZE": str(request.ranks),
        **{name: os.environ.get(name) or value for name, value in _UNLESS_SET.items()},
        # Stated, since Open MPI would put its own folder before an inherited one.
        **{name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
        **request.launch.env,
    }
    return Suite(
        name=suite_name(request.kind, request.ranks),
        framework="pytest",
        path=path,
        # In the source directory, the unbuilt package would hide the installed one.
        cwd=here / "tests" if here.samefile(request.source) else here,
        place=str(path),
        env=env,
        timeout=request.timeout,
        program=request.python,
        ranks=request.ranks,
    )


def make_plan(suite: Suite, request: ShmemRequest) -> SuitesPlan:
    suites, launch = [_with_launcher(suite, request)], request.launch
    library = launch.library and resolve_shmem(launch.library)
    injection = injection_for(suites, library, launch.inject) if library else None
    return SuitesPlan(suites, Slots(1, hosts=shared_hosts(launch)), FIXED_SEED, injection=injection)


def command_line(plan: SuitesPlan) -> str:
    """Runs the plan's tests without ringcheck."""
    (suite,) = plan.suites
    return suite.shell_line(Command((suite.program, "-m", "pytest", str(suite.path)), suite.env))


async def skip(suite: Suite, reason: str, runner: Runner) -> None:
    """The plan where the tests cannot run."""
    case = Case(id=suite.name, suite=suite.name, status="skipped", reason=reason)
    runner.emit(events.CasesPlanned(suite=suite.name, ids=(case.id,)))
    runner.emit(events.CaseEnded(case=case))


def gpu_shortage(request: ShmemRequest, found: int) -> str | None:
    """`found` counts this machine's GPUs. Only the ranks can count those of others."""
    if found >= request.ranks or request.launch.hosts or request.launch.leaves_this_host():
        return None
    return (
        f"it needs {counted(request.ranks, 'GPU')}, and this machine has {found}; "
        "give a host file, or set NUM_GPUS if the library needs none"
    )


def install(request: ShmemRequest) -> None:
    arguments = ("-m", "pip", "install", "--no-input", str(request.source))
    try:
        ask(Path(request.python), *arguments, env=request.launch.full_env, timeout=_INSTALL_SECONDS)
    except NoAnswerError as error:
        raise UsageError(
            f"--install: {error}; run `{request.python} -m pip install {request.source}` for more"
        ) from None


def _with_launcher(suite: Suite, request: ShmemRequest) -> Suite:
    linking = _linking(request, suite)
    is_openshmem = bool(linking.find(r"liboshmem\..*"))
    if is_openshmem:
        unset = {k: v for k, v in _OPENSHMEM_UNLESS_SET.items() if k not in suite.full_env}
        suite = replace(suite, env={**suite.env, **unset})
    suite = with_team(suite, request.launch, request.grace, linking)
    assert suite.team is not None
    launcher = suite.team.launcher
    if option := _BY_NUMA.get(launcher.name):
        by_numa = launcher.unless_given(option, "numa", aliases=("--map-by",))
        launcher = replace(launcher, args=(*by_numa, *launcher.args))
    oshrun = Path(launcher.program).parent / "oshrun"
    if is_openshmem and launcher.name == "openmpi" and oshrun.exists():
        launcher = replace(launcher, program=str(oshrun))
    return replace(suite, team=replace(suite.team, launcher=launcher))


def _linking(request: ShmemRequest, suite: Suite) -> Linking:
    try:
        answer = probe("module_files", request.module, env=suite.full_env, python=request.python)
    except NoAnswerError as error:
        raise UsageError(f"{error}; choose another --python") from None
    if not answer:
        raise UsageError(
            f"{request.python} has no module {request.module}; add --install to install it from "
            f"{request.source}, or choose another --python or --module"
        )
    files = answer["native"][:_MAX_FILES_EXAMINED]
    linkings = (read_linking(Path(file), suite.full_env) for file in files)
    return next((linking for linking in linkings if linking.mpi), Linking({}))
