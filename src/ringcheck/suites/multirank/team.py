"""Chooses the launcher of each suite: that of the MPI which its tests will load."""

from collections.abc import Sequence
from dataclasses import replace

from ringcheck.host.mpi import guess_mpiexec, mpi4py_for
from ringcheck.library.find.linking import Linking, read_linking
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import Host, place
from ringcheck.model.units import counted
from ringcheck.runner.options import LaunchOptions, choose_launcher
from ringcheck.suites.frameworks.table import FRAMEWORKS, framework_named
from ringcheck.suites.suite import Suite, Team, World

DEFAULT_GRACE = 3.0


def with_teams(suites: Sequence[Suite], options: LaunchOptions, grace: float | None) -> list[Suite]:
    """Returns the suites with their launchers. It blocks, so call it before the plan runs."""
    named = options.named_launcher
    launched = options.leaves_this_host() or bool(named and not named.starts_each_rank)
    # Choosing asks the machine's tools, and a configuration may have hundreds of similar suites.
    chosen: dict[object, Suite] = {}

    def complete(suite: Suite) -> Suite:
        kind = framework_named(suite.framework)
        suite = replace(suite, skip=suite.skip or _lack_of_hosts(suite, options))
        if suite.skip or not (suite.ranks > 1 or (launched and kind.runs_on_ranks)):
            return suite
        program = kind.python_of(suite) or suite.path
        key = (kind, program, suite.ranks, suite.nodes, suite.launcher_args, *suite.env.items())
        if key not in chosen:
            chosen[key] = with_team(suite, options, grace)
        team, env = chosen[key].team, chosen[key].env
        return replace(suite, team=team, env=env, gpus=None if team and team.remote else suite.gpus)

    return list(map(complete, suites))


def _lack_of_hosts(suite: Suite, options: LaunchOptions) -> str | None:
    if suite.nodes is None:
        return None
    found = len(options.target_hosts()) or options.nodes or 1
    return f"needs {counted(suite.nodes, 'host')}; found {found}" if found < suite.nodes else None


def shared_hosts(options: LaunchOptions) -> tuple[Host, ...]:
    """Returns the hosts that jobs lease. Empty where all run here, or a scheduler chooses."""
    return options.target_hosts() if options.leaves_this_host() else ()


def with_team(
    suite: Suite, options: LaunchOptions, grace: float | None, linking: Linking | None = None
) -> Suite:
    """`linking` is that of the code which the tests will load, where the caller knows better."""
    kind = framework_named(suite.framework)
    if not kind.runs_on_ranks:
        *able, last = (name for name in FRAMEWORKS if framework_named(name).runs_on_ranks)
        raise UsageError(
            f"{suite.place}: only {', '.join(able)} and {last} suites can run on several ranks"
        )
    hosts, remote = options.target_hosts(), options.leaves_this_host()
    place(suite.ranks, hosts[: suite.nodes])  # refuses hosts with too few slots
    env, python = dict(suite.env), kind.python_of(suite)
    if not python:
        linking = read_linking(suite.path, suite.full_env)
    mpi, beside = (linking.mpi, linking.mpi_programs) if linking else (None, None)
    if python:
        found, matching = mpi4py_for(mpi or options.flavour, env, python)
        env |= matching
        if not mpi:
            mpi, beside = found.flavour, found.library and found.library.parent.parent / "bin"
    options = replace(
        options,
        env=env,
        launcher_args=(*suite.launcher_args, *options.launcher_args),
        nodes=options.nodes and (suite.nodes or options.nodes),
    )
    undecided = not (mpi or options.launcher or options.allocation())
    # Tests may use an MPI that does not show, or merely a launcher's variables.
    if guess := undecided and guess_mpiexec(options.full_env, python):
        mpi, beside = guess.flavour, guess.path.parent
    launcher = replace(choose_launcher(options, mpi, beside).side_by_side(), is_a_guess=undecided)
    world = World(libraries=tuple(linking.libraries)) if linking else World()
    team = Team(launcher, hosts[: suite.nodes], remote, grace or DEFAULT_GRACE, world)
    return replace(suite, team=team, env=env, gpus=None if remote else suite.gpus)
