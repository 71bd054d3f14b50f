"""Runs the suites of one of RCCL's files, and previews them where nothing has been built."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ringcheck.formats import rccl_ci
from ringcheck.formats.hostfile import read_hostfile
from ringcheck.formats.rccl_ci.source import Choice, Labels, Source, Translation
from ringcheck.host.mpi import MpiFlavour, guess_mpiexec
from ringcheck.launch.launchers import Launcher, all_launchers
from ringcheck.library.find.linking import read_linking
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.environment import looks_secret
from ringcheck.model.launch.machine import Gpu
from ringcheck.model.launch.placement import Host, place
from ringcheck.model.run.findings import Finding
from ringcheck.runner.options import LaunchOptions
from ringcheck.runner.plan import Description, Preview
from ringcheck.runner.runner import Runner
from ringcheck.suites.frameworks.table import framework_named
from ringcheck.suites.plan import SuitesPlan
from ringcheck.suites.suite import Suite
from ringcheck.suites.test.options import Request
from ringcheck.suites.wrapper import wrapped


def translate(request: Request, launch: LaunchOptions, gpus: Sequence[Gpu]) -> Translation | None:
    """Returns None unless the configuration is one of RCCL's files."""
    folder = Path(request.folder)
    path, build = folder / (request.config or ""), folder / Path(request.build_dir).expanduser()
    # A repeated run does not need the settings that it once had.
    source = Source.of(path) if path.is_file() else Source(path, {})
    document = source.document
    choice = Choice(
        folder=folder,
        env=launch.full_env,
        gpus=tuple(gpus),
        name=request.profile,
        labels=Labels(request.labels, request.excluded_labels),
        system=request.system,
        launcher_is_mpirun=launch.launcher is None or launch.flavour is not None,
        count_hosts=partial(_count_hosts, launch),
        build_dir=build if request.names_build_dir else None,
    )
    if rccl_ci.is_test_runner(document):
        from ringcheck.formats.rccl_ci.runner import translate_test_runner

        _refuse_other_flags(request, path)
        return translate_test_runner(source, choice)
    if request.system:
        raise UsageError("--system is for a file of RCCL's test_runner; name one with --config")
    if rccl_ci.is_categories(document):
        from ringcheck.formats.rccl_ci.categories import translate_categories

        _refuse_other_flags(request, path, "gtest")
        gtest = framework_named("gtest")
        paths = dict.fromkeys(gtest.from_flag(text, folder)[0] for _, text in request.programs)
        return translate_categories(source, choice, list(paths))
    return None


def _refuse_other_flags(request: Request, path: Path, *allowed: str) -> None:
    for framework, _ in request.programs:
        if framework not in allowed:
            raise UsageError(f"--{framework} does not go with {path}; give it a run of its own")


def launch_of_ranks(
    rccl: Translation, suites: Sequence[Suite], launch: LaunchOptions
) -> LaunchOptions | None:
    """Returns how test_runner would start several ranks, or None if the user has chosen.

    It uses mpirun even under a scheduler, so its files have mpirun's arguments.
    """
    if launch.hosts or launch.launcher or not rccl.uses_mpirun:
        return None
    if not (on_ranks := [suite for suite in suites if suite.ranks > 1]):
        return launch
    launcher = _launcher_of(_mpi_of(on_ranks)).name if launch.allocation() else None
    hosts = _listed_hosts(launch, rccl.hostfile, rccl.prefers_allocation)
    return replace(launch, launcher=launcher, hosts=hosts)


def _listed_hosts(
    launch: LaunchOptions, hostfile: Path | None, prefers_allocation: bool
) -> tuple[Host, ...]:
    """Returns those of test_runner's host file, unless an allocation comes before it."""
    if not hostfile or (prefers_allocation and launch.allocation()):
        return ()
    return _without_slots(read_hostfile(hostfile))  # each entry says how many ranks fit


def _count_hosts(launch: LaunchOptions, hostfile: Path | None, prefers_allocation: bool) -> int:
    is_chosen = launch.hosts or launch.launcher
    listed = () if is_chosen else _listed_hosts(launch, hostfile, prefers_allocation)
    return len(listed or launch.target_hosts()) or launch.nodes or 1


def _mpi_of(suites: Sequence[Suite]) -> MpiFlavour:
    """Returns the MPI that their programs link, else the one on their PATH."""
    for suite in {suite.path: suite for suite in suites if not suite.skip}.values():
        if (linking := read_linking(suite.path, suite.full_env)) and linking.mpi:
            return linking.mpi
    found = guess_mpiexec(suites[0].full_env, None)
    return found.flavour if found else "openmpi"


def _without_slots(hosts: Sequence[Host]) -> tuple[Host, ...]:
    return tuple(Host(host.name) for host in hosts)


@dataclass(frozen=True)
class RcclPlan:
    plan: SuitesPlan
    suites: Sequence[Suite]
    launch: LaunchOptions
    warnings: Sequence[str]  # about the file

    def describe(self) -> Description:
        return self.plan.describe()

    async def run(self, runner: Runner) -> None:
        for warning in self.warnings:
            runner.report(Finding.of("config_warning", warning))
        await self.plan.run(runner)

    async def preview(self, runner: Runner) -> Preview:
        """Shows each command, and the tests of those programs that can list them here."""
        listed = Preview()

        async def list_tests(nested: Runner) -> None:
            nonlocal listed
            listed = await self.plan.preview(nested)

        result = await runner.run_nested(list_tests, "preview")
        stale = (finding.message for finding in result.findings if finding.code == "config_warning")
        paths = {suite.name: suite.path for suite in self.suites}
        # Hundreds of entries may share one binary.
        reasons = dict.fromkeys(
            f"cannot list the tests of {paths[case.suite]}: it does not exist"
            if case.suite in paths and not os.path.lexists(paths[case.suite])
            else case.reason or case.id
            for case in result.cases
        )
        notes = [*reasons, *listed.notes, *(f"warning: {w}" for w in (*self.warnings, *stale))]
        lines = [f"{suite.name}\t$ {self._command_line(suite)}" for suite in self.suites]
        return Preview(lines, listed.tests, notes)

    def _command_line(self, suite: Suite) -> str:
        """Returns the command without what ringcheck adds to follow its tests."""
        command = wrapped(Command(_plain_argv(suite), suite.env, suite.cwd), suite.wrapper)
        if suite.team:
            commands = suite.team.launcher.wrap(command, place(suite.ranks, suite.team.hosts))
        elif suite.ranks > 1:  # it is skipped, so no launcher has been looked for
            args = (*suite.launcher_args, *self.launch.launcher_args)
            usual = replace(_launcher_of("openmpi"), program="mpirun", args=args)
            hosts = _without_slots(self.launch.target_hosts()[: suite.nodes])
            commands = usual.wrap(command, place(suite.ranks, hosts))
        else:
            commands = (command,)
        return " & ".join(map(_with_values, commands))


def _with_values(command: Command) -> str:
    """This line is not recorded, so it hides only those values that look like secrets."""
    shown = {
        k: value for k, value in command.env.items() if value is not None and not looks_secret(k)
    }
    hidden = {name: value for name, value in command.env.items() if name not in shown}
    assignments = ("env", *(f"{name}={value}" for name, value in shown.items())) if shown else ()
    return Command((*assignments, *command.argv), hidden, command.cwd).shell_line()


def _plain_argv(suite: Suite) -> tuple[str, ...]:
    if framework_named(suite.framework).in_python:
        return suite.program, "-m", "pytest", *suite.args, str(suite.path)
    parts = [":".join(suite.include), *suite.exclude]
    selection = [f"--gtest_filter={'-'.join(parts)}"] if any(parts) else []
    return str(suite.path), *selection, *suite.args


def _launcher_of(mpi: MpiFlavour) -> Launcher:
    return next(each for each in all_launchers() if each.mpi == mpi)
