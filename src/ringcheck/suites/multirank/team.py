"""Chooses the launcher of each suite: that of the MPI which its tests will load."""

from collections.abc import Sequence
from dataclasses import replace

from ringcheck.host.mpi import guess_mpiexec, mpi4py_for
from ringcheck.library.find.linking import Linking, read_linking
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import Host, place
from ringcheck.runner.options import LaunchOptions, choose_launcher
from ringcheck.suites.frameworks.table import FRAMEWORKS, framework_named
from ringcheck.suites.suite import Suite, Team, World

DEFAULT_GRACE = 3.0


def with_teams(suites: Sequence[Suite], options: LaunchOptions, grace: float | None) -> list[Suite]:
    """Returns the suites with their launchers. It blocks, so call it before the plan runs."""
    named = options.named_launcher
    launched = options.leaves_this_host() or bool(named and not named.starts_each_rank)
    return [
        with_team(suite, options, grace)
        if suite.ranks > 1 or (launched and framework_named(suite.framework).runs_on_ranks)
        else suite
        for suite in suites
    ]


def shared_hosts(options: LaunchOptions) -> tuple[Host, ...]:
    """Returns the hosts that jobs lease. Empty where all run here, or a scheduler chooses."""
    return options.target_hosts() if options.leaves_this_host() else ()


def with_team(
    suite: Suite, options: LaunchOptions, grace: float | None, linking: Linking | None = None
) -> Suite:
    """`linking` is that of the code which the tests will load, where the caller knows better."""
    kind = framework_named(suite.framework)
    if not kind.runs_on_ranks:
        able = " and ".join(name for name in FRAMEWORKS if framework_named(name).runs_on_ranks)
        raise UsageError(f"{suite.place}: only {able} suites can run on several ranks")
    place(suite.ranks, options.target_hosts())  # refuses hosts with too few slots
    env = dict(suite.env)
    if not kind.in_python:
        linking = read_linking(suite.path, suite.full_env)
    mpi, beside = (linking.mpi, linking.mpi_programs) if linking else (None, None)
    if kind.in_python:
        found, matching = mpi4py_for(mpi or options.flavour, env, suite.program)
        env |= matching
        if not mpi:
            mpi, beside = found.flavour, found.library and found.library.parent.parent / "bin"
    options = replace(options, env=env)
    undecided = not (mpi or options.launcher or options.allocation())
    # Tests may use an MPI that does not show, or merely a launcher's variables.
    if guess := undecided and guess_mpiexec(
        options.full_env, suite.program if kind.in_python else None
    ):
        mpi, beside = guess.flavour, guess.path.parent
    launcher = replace(choose_launcher(options, mpi, beside).side_by_side(), is_a_guess=undecided)
    remote = options.leaves_this_host()
    world = World(libraries=tuple(linking.libraries)) if linking else World()
    team = Team(launcher, options.target_hosts(), remote, grace or DEFAULT_GRACE, world)
    return replace(suite, team=team, env=env, gpus=None if remote else suite.gpus)
